import json
import logging
import os
from datetime import timedelta

import pytest
from sqlalchemy import update

from crdgate.backend.db.models import SENT, Message, ReceivedDelivery, Run, now
from crdgate.backend.logs import JsonLines
from crdgate.backend.runs import retention
from crdgate_service.app import create_app
from tests.support.service import GOOD, rows
from tests.support.story import EAST, MAIL, WEST, Story


@pytest.fixture(params=["sqlite", "postgresql"])
def story(request, tmp_path):
    story = Story(tmp_path, database_url=request.getfixturevalue("postgres_url") if request.param != "sqlite" else "")
    yield story
    story.backend.store.disconnect()


def age(story, days):
    with story.backend.store.write() as session:
        session.execute(update(Run).values(finished_at=now() - timedelta(days=days)))
        session.execute(update(ReceivedDelivery).values(received_at=now() - timedelta(days=days)))
        session.execute(update(Message).values(state=SENT))


def test_old_runs_go_but_a_red_branch_keeps_its_baseline(story):
    _, baseline, _, tip = (story.push(files) for files in (WEST, MAIL, EAST, {"a.md": "a"}))
    age(story, 89)
    assert retention.remove_old_runs(story.backend) == 0
    age(story, 91)
    assert retention.remove_old_runs(story.backend) == 2
    assert ([run.sha for run in rows(story.backend, Run)], rows(story.backend, ReceivedDelivery)) == (
        [baseline, tip],
        [],
    )
    assert story.status(story.push({"b.md": "b"})) == "failure"


def test_an_unused_mirror_goes_and_comes_back_when_needed(tmp_path):
    story = Story(tmp_path)
    story.push(GOOD)
    (mirror,) = (tmp_path / "data/mirrors").glob("*.git")
    retention.remove_unused_files(story.backend)
    assert mirror.exists()
    os.utime(f"{mirror}.lock", (0, 0))
    retention.remove_unused_files(story.backend)
    assert not mirror.exists()
    assert story.status(story.push(MAIL)) == "success"


def test_metrics_tell_of_recent_runs(tmp_path):
    story = Story(tmp_path)
    story.push(GOOD)
    text = create_app(story.backend).test_client().get("/metrics").text
    assert 'crdgate_recent_runs{state="success"} 1.0' in text
    assert 'crdgate_recent_run_seconds{percentile="95",phase="checking"}' in text


def test_a_log_line_is_one_json_object_with_the_runs_id(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "crdgate"):
        Story(tmp_path).push(GOOD)
        logging.getLogger("crdgate").info("two\nlines")
    lines = [JsonLines().format(record) for record in caplog.records]
    assert not any("\n" in line for line in lines)
    assert [entry["run"] for entry in map(json.loads, lines) if "success" in entry["message"]] == [1]
