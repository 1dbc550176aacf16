"""An app that is pinned to a tag of the repository itself is read through the mirror, with no host allowed."""

from tests.render.test_revisions import application, config_map


def test_the_bump_of_a_tag_is_checked_at_that_tag(story, tmp_path):
    def pinned(tag):
        return {"argo/app.yaml": application(tag, url=str(tmp_path / "app.git"))}

    first = story.push({"keep.yaml": config_map("keep")})
    for tag, name in {"v1.0.0": "one", "v1.1.0": "two", "v2.0.0": "Not_A_Name"}.items():
        story.repo.git("checkout", "-q", "--detach", first)
        story.repo.commit({"apps/a.yaml": config_map(name)})
        story.repo.git("tag", "-a", "-m", tag, tag)
        story.repo.push(tag)
    base = story.push(pinned("v1.0.0"))
    errors = {}
    for number, tag in enumerate(("v1.1.0", "v2.0.0", "v3.0.0"), 1):
        story.pull(bump := story.commit(pinned(tag), f"bump-{number}", base), number=number)
        findings = story.view(bump)["result"]["findings"]
        errors[tag] = [finding["rule"] for finding in findings if finding["severity"] == "error"]
    assert errors == {"v1.1.0": [], "v2.0.0": ["admission.metadata"], "v3.0.0": ["coverage.unchecked-upgrade"]}
