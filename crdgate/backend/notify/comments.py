"""crdgate's one comment on a pull request. It exists only while the change has new findings."""

from typing import Any

from sqlalchemy.orm import Session

from crdgate.backend.db.models import ERROR, FAILURE, Head, Message, Run, pull_of
from crdgate.backend.runs import reports
from crdgate.backend.settings import REPORT
from crdgate.core.findings import Result
from crdgate.report import markdown
from crdgate.report.escaping import code, prose

COMMENT = "comment"


def publish(session: Session, head: Head) -> None:
    """Puts the comment in the outbox, if it has changed. Call this under the repository's lock."""
    run = head.run
    if not (head.open and run.number and run.finished_at):
        return
    pull = pull_of(session, head)
    if run.state == ERROR and pull.commented_run == run.id:
        return
    # The status reports an error. The comment does so only if it would otherwise show an older commit's findings.
    wanted = pull.commented_run is not None if run.state == ERROR else _brings_findings(session, run)
    if wanted or pull.commented_run is not None:
        pull.commented_run = run.id if wanted else None
        about = {"repository_id": run.repository_id, "run_id": run.id, "subject": head.ref}
        session.add(Message(kind=COMMENT, body={"shown": wanted}, **about))


def text(run: Run, report: dict[str, Any] | None, link: str, limit: int) -> str:
    footer = f"Commit {code(run.sha[:12])} · [The full report]({link})"
    if report is None:
        return f"## crdgate: no verdict\n\n**Not checked:** {prose(run.description[:1000])}\n\n{footer}"
    if run.mode == REPORT:
        footer = f"Report only: nothing here blocks the merge. {footer}"
    return markdown.comment(Result.from_json(report), footer, limit)


def _brings_findings(session: Session, run: Run) -> bool:
    if run.state == FAILURE:
        return True
    report = reports.load(session, run.id)
    return report is not None and any(finding["new"] and not finding.get("exempt") for finding in report["findings"])
