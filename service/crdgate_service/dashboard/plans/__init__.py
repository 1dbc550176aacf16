"""The upgrade planner: what would this upgrade break?"""

from crdgate.backend.auth.tokens import READ_RUNS, WRITE_PLANS
from crdgate_service.dashboard.plans import overview, start
from crdgate_service.routing import Section

section = Section("plans")
section.shows("/plans", READ_RUNS, "plans/listing.html")(start.plan_list)
section.does("/plans", WRITE_PLANS, "plan.create", start.form_again)(start.create_plan)
section.shows("/plans/<int:plan_id>", READ_RUNS, "plans/overview.html")(overview.plan)
section.shows("/plans/<int:plan_id>/rollout", READ_RUNS, "plans/rollout.html")(overview.plan_rollout)
section.shows("/plans/<int:plan_id>/changes/<change_id>", READ_RUNS, "plans/change.html")(overview.plan_change)
section.shows("/plans/<int:plan_id>/repositories/<int:repository_id>", READ_RUNS, "plans/repository.html")(
    overview.plan_repository
)
section.shows("/plans/<int:plan_id>/repositories/<int:repository_id>/patch", READ_RUNS)(overview.plan_patch)
