import json

from tests.support import WorkRepo, free_port, run_crdgate
from tests.support.deployment import Deployment
from tests.support.service import MISSPELT, SECRET


def test_an_old_repository_is_added_without_starting_red(tmp_path, gitea):
    name = gitea.create_repo()
    work = WorkRepo(tmp_path / "work", gitea.remote(name))
    old = work.commit(MISSPELT)
    work.push()
    with Deployment(tmp_path, gitea) as deployment:
        deployment.start_all()

        def crdgate(*words):
            return run_crdgate(*words, "--config", "settings.yaml", cwd=tmp_path)

        declined = crdgate("repo", "add", name, "--no-accept")
        assert (declined.returncode, "regoin" in declined.stdout) == (1, True), declined.stderr
        assert f"crdgate accept {name} --config " in declined.stdout
        assert crdgate("repo", "add", name, "--accept").returncode == 0
        assert len(gitea.api("GET", f"/repos/{name}/hooks")) == 1
        gitea.wait_for_status(name, old, "success")

        later = work.commit({"notes.md": "The webhook brings this one."})
        work.push()
        gitea.wait_for_status(name, later, "success")

        doctor = crdgate("doctor")
        assert doctor.returncode == 0, doctor.stdout
        assert f"signed in as {gitea.user}" in doctor.stdout
        assert f"can read {name}" in doctor.stdout
        assert "no forge lists other/apps" in crdgate("repo", "add", "other/apps").stderr
    lines = (tmp_path / "serve.log").read_text().splitlines()
    assert any("run" in entry for entry in list(map(json.loads, lines)))


def test_the_doctor_names_each_fault_with_its_remedy_and_no_secret(tmp_path, gitea):
    forge = {
        "type": "gitea",
        "url": gitea.url,
        "token": "wrong-token",
        "webhook_secret": SECRET,
        "repositories": ["ci/*"],
    }
    settings = {"broker_url": f"redis://:hunter2@127.0.0.1:{free_port()}/0", "forges": {"main": forge}}
    (tmp_path / "settings.yaml").write_text(json.dumps(settings))
    doctor = run_crdgate("doctor", "--config", "settings.yaml", cwd=tmp_path)
    failed = [line.split(":")[0].split(None, 1)[1] for line in doctor.stdout.splitlines() if line.startswith("failed")]
    assert (doctor.returncode, failed) == (1, ["broker", "forge main"])
    assert "Check broker_url" in doctor.stdout
    assert not any(secret in doctor.stdout + doctor.stderr for secret in ("hunter2", "wrong-token"))


def test_the_doctor_names_a_wrong_setting(tmp_path):
    (tmp_path / "settings.yaml").write_text("prot: 80")
    doctor = run_crdgate("doctor", "--config", "settings.yaml", cwd=tmp_path)
    assert (doctor.returncode, "did you mean port?" in doctor.stdout) == (1, True)
