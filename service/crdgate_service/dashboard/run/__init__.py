"""A run: its page, its downloads, and what can be done with it."""

from crdgate.backend.auth.tokens import WRITE_RUNS
from crdgate_service.dashboard.run import actions, page, reading
from crdgate_service.dashboard.run.signed import RunSection

section = RunSection("run")
section.opens("/runs/<int:run_id>", reading.get_run, page.show)
section.opens("/runs/<int:run_id>/findings", reading.list_run_findings)
section.opens("/runs/<int:run_id>/report", reading.download_run_report)
section.opens("/runs/<int:run_id>/patch", reading.download_run_patch)
section.does("/runs/<int:run_id>/rerun", WRITE_RUNS, "run.rerun")(actions.rerun)
section.does("/runs/<int:run_id>/accept", WRITE_RUNS, "run.accept")(actions.accept_run)
