"""What the forges sent, and what could not be sent to them."""

from crdgate.backend.auth.tokens import READ_RUNS, WRITE_RUNS
from crdgate_service.dashboard.deliveries import outbox, webhooks
from crdgate_service.routing import Section

section = Section("deliveries")
section.shows("/deliveries", READ_RUNS, "deliveries/webhooks.html")(webhooks.list_webhooks)
section.shows("/deliveries/outbox", READ_RUNS, "deliveries/outbox.html")(outbox.list_outbox)
section.does("/deliveries/outbox/<int:message_id>/retry", WRITE_RUNS, "message.retry")(outbox.retry_message)
