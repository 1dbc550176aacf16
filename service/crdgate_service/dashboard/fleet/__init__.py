"""Where the repositories stand: all of them, and each one."""

from crdgate.backend.auth.tokens import READ_RUNS
from crdgate_service.dashboard.fleet import overview, repository
from crdgate_service.routing import Section

section = Section("fleet")
section.shows("/fleet", READ_RUNS, "fleet/overview.html", page="/")(overview.fleet)
section.shows("/repositories/<int:repository_id>", READ_RUNS, "fleet/repository.html")(repository.repository)
