import dataclasses
import time

import pytest

from crdgate.backend import outbox, runs
from crdgate.backend.forges import ForgeError
from crdgate.backend.outcome import Outcome
from crdgate.backend.store.models import Message, now
from tests.service.helpers import make_due, queue_run, rows


class StandInForge:
    """Raises its `faults` one by one, and then takes statuses."""

    def __init__(self):
        self.faults, self.taken = [], []

    def post_status(self, repository, sha, status):
        if self.faults:
            raise self.faults.pop(0)
        self.taken.append((sha[0], status.state))


@pytest.fixture
def forge(backend):
    """The outbox holds a pending and a final status for commit aaa."""
    queue_run(backend)
    runs.settle(backend, runs.claim_next(backend), Outcome("failure", "Failed"))
    backend.forges["main"] = StandInForge()
    return backend.forges["main"]


def send_all(backend):
    while outbox.send_next(backend):
        pass


def test_a_status_that_waits_holds_up_its_own_commit_only(backend, forge):
    queue_run(backend, "b" * 40)
    forge.faults = [ForgeError("429", retry_after=600)]
    send_all(backend)
    assert forge.taken == [("b", "pending")]
    assert (rows(backend, Message)[0].due_at - now()).total_seconds() > 500
    make_due(backend, Message)
    send_all(backend)
    assert forge.taken[1:] == [("a", "pending"), ("a", "failure")]


def test_pauses_double_up_to_five_minutes(backend, forge):
    forge.faults, pauses = [ForgeError("500")] * 9 + [KeyError("a bug")], []
    while forge.faults:
        make_due(backend, Message)
        moment = now()
        outbox.send_next(backend)
        pauses.append((rows(backend, Message)[0].due_at - moment).total_seconds())
    assert all(least <= pause for least, pause in zip([1, 2, 4, 8, 16, 32, 64, 128, 256, 300], pauses, strict=True))
    assert pauses[-1] < 512


def test_a_permanent_refusal_is_recorded_and_the_next_status_goes_out(backend, forge):
    forge.faults = [ForgeError("422", permanent=True)]
    send_all(backend)
    assert [(each.state, each.last_error) for each in rows(backend, Message)] == [("failed", "422"), ("sent", None)]


def test_a_status_whose_sender_died_is_sent_after_the_lease(backend, forge):
    forge.faults = [SystemExit()]
    with pytest.raises(SystemExit):
        outbox.send_next(backend)
    assert not outbox.send_next(backend)
    make_due(backend, Message)
    send_all(backend)
    assert forge.taken == [("a", "pending"), ("a", "failure")]


def test_no_second_sender_overtakes_one_that_is_slower_than_the_lease(backend, forge):
    backend.settings, overtaken = dataclasses.replace(backend.settings, lease_seconds=1), []

    def slow(*_):
        del forge.post_status
        time.sleep(1.2)
        overtaken.append(outbox.send_next(backend))

    forge.post_status = slow
    outbox.send_next(backend)
    assert overtaken == [False]
