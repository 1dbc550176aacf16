"""The fleet status: all repositories, and a page for each."""

from crdgate.backend.auth.tokens import READ_RUNS
from crdgate_service.dashboard.fleet import overview, repository
from crdgate_service.routing import Section

section = Section("fleet")
section.view("/fleet", READ_RUNS, "fleet/overview.html", page="/")(overview.fleet)
section.view("/repositories/<int:repository_id>", READ_RUNS, "fleet/repository.html")(repository.repository)
