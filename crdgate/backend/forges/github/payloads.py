"""GitHub's webhooks, read into events."""

from crdgate.backend.forges.base import STATUS_NAME, Headers, header
from crdgate.backend.forges.events import (
    BRANCHES,
    QUEUE_BRANCH,
    Deletion,
    Delivery,
    Event,
    MergeGroup,
    Payload,
    PullRequest,
    Push,
    Rerun,
    branch_event,
    delivery_id,
    json_of,
    label_or,
    why_ignored,
)

PULL_REQUEST_ACTIONS = frozenset({"opened", "reopened", "synchronize", "closed"})


def read_delivery(headers: Headers, body: bytes) -> Delivery:
    identity = delivery_id(header(headers, "X-GitHub-Delivery"), body)
    name = label_or(header(headers, "X-GitHub-Event"), "unnamed")
    if name == "ping":
        return Delivery(identity, name, ignored="the webhook works")
    if name not in READERS:
        return Delivery(identity, name, ignored=f"{name} events are not checked")
    payload = Payload.parse(json_of(body))
    repository = payload.repository("repository.full_name")
    return Delivery.of(identity, name, repository, READERS[name](repository, payload))


def pull_request(repository: str, payload: Payload, prefix: str = "") -> PullRequest:
    """From the API's list, or from below `prefix` in a webhook. A fork's head has a ref in the destination too."""
    number, is_open = payload.number(f"{prefix}number"), payload.text(f"{prefix}state") == "open"
    return PullRequest(
        repository,
        number,
        f"refs/pull/{number}/head",
        payload.sha(f"{prefix}head.sha") if is_open else None,
        payload.ref(f"{prefix}base.ref", BRANCHES),
        payload.time(f"{prefix}updated_at"),
        payload.optional_branch(f"{prefix}base.repo.default_branch"),
    )


def _read_push(repository: str, payload: Payload) -> Event | str:
    if reason := why_ignored(payload.text("ref")):
        return reason
    ref, default_branch = payload.ref("ref"), payload.optional_branch("repository.default_branch")
    event = branch_event(repository, ref, payload.sha("after"), default_branch)
    # A queue's commit is announced as a push too, and both must ask for the same run.
    if isinstance(event, Push) and (queued := QUEUE_BRANCH.fullmatch(ref)):
        return MergeGroup(repository, ref, event.sha, BRANCHES + queued["base"], default_branch)
    return event


def _read_pull_request(repository: str, payload: Payload) -> Event | str:
    action = payload.text("action")
    if action in PULL_REQUEST_ACTIONS or (action == "edited" and payload.get("changes.base")):
        return pull_request(repository, payload, "pull_request.")
    return "the pull request's commits and destination are unchanged"


def _read_merge_group(repository: str, payload: Payload) -> Event | str:
    action, ref = payload.text("action"), _branch(payload, "merge_group.head_ref")
    if action == "destroyed":
        return Deletion(repository, ref)
    if action != "checks_requested":
        return "no check was asked for"
    sha, destination = payload.sha("merge_group.head_sha"), _branch(payload, "merge_group.base_ref")
    return MergeGroup(repository, ref, sha, destination, payload.optional_branch("repository.default_branch"))


def _read_check_run(repository: str, payload: Payload) -> Event | str:
    if payload.text("action") != "rerequested" or payload.get("check_run.name") != STATUS_NAME:
        return "no re-run of crdgate was asked for"
    return Rerun(repository, payload.sha("check_run.head_sha"))


def _read_check_suite(repository: str, payload: Payload) -> Event | str:
    """The button that re-runs all checks."""
    if payload.text("action") != "rerequested":
        return "no re-run of crdgate was asked for"
    return Rerun(repository, payload.sha("check_suite.head_sha"))


def _branch(payload: Payload, path: str) -> str:
    return payload.ref(path, "" if payload.text(path).startswith(BRANCHES) else BRANCHES)


# Each gives an event, or the reason to ignore the delivery.
READERS = {
    "push": _read_push,
    "pull_request": _read_pull_request,
    "merge_group": _read_merge_group,
    "check_run": _read_check_run,
    "check_suite": _read_check_suite,
}
