"""The gate's runs, answers and overrides."""

from crdgate.backend.auth.tokens import OVERRIDE_GATE, READ_RUNS
from crdgate.backend.presync import OVERRIDE_ACTION
from crdgate_service.dashboard.gate import decisions, run
from crdgate_service.routing import Section

section = Section("gate_pages")
section.before_request(run.open_by_link)
section.shows("/decisions", READ_RUNS, "gate/decisions.html")(decisions.list_decisions)
section.shows("/decisions/overrides", READ_RUNS, "gate/overrides.html")(decisions.list_overrides)
section.shows("/gate/<int:run_id>/summary", READ_RUNS, "gate/run.html", page="/gate/<int:run_id>")(run.show_gate_run)
section.does("/gate/<int:run_id>/override", OVERRIDE_GATE, OVERRIDE_ACTION)(run.override_gate_run)
