"""What each team pushes. A repository starts as its folder in repositories/, and every verdict is checked."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from demo import HERE, ROOT
from demo.gate import Gate
from demo.repository import Repository

CRDS = {
    "queue-operator-1.4": HERE / "crds/queue-operator-1.4",
    "queue-operator-1.6": HERE / "crds/queue-operator-1.6",
    "cache-operator-0.9": HERE / "crds/cache-operator-0.9",
    "database-operator-1.0": ROOT / "examples/crds/1.0",
}
SECRET_VALUE = "made-up-and-never-shown!"


def platform_clusters(repository: Repository, gate: Gate) -> None:
    """Clean. Staging is ahead of production, and a release is tagged."""
    _start(repository, "queue-operator-1.4", "cache-operator-0.9")
    repository.push("Describe the production and staging clusters", "success")
    _vendor(repository, "queue-operator-1.6")
    repository.edit(".crdgate.yaml", "queue-operator-1.4", "queue-operator-1.6")
    repository.push("Try the queue operator 1.6 in staging", "success")
    repository.edit("production/audit-events.yaml", "retentionHours: 168", "retentionHours: 720")
    repository.push("Keep audit events for 30 days", "success")
    repository.tag("v1.8.0")


def shop_orders(repository: Repository, gate: Gate) -> None:
    """A policy pack, two running exemptions, a sync that is allowed, and a branch that fails."""
    _start(repository, "queue-operator-1.4", "queue-operator-1.6", "cache-operator-0.9")
    repository.edit(".crdgate.yaml", "IN_5_DAYS", _day(5))
    repository.edit(".crdgate.yaml", "IN_120_DAYS", _day(120))
    first = repository.push("Move the order queues into git", "success")
    repository.edit("production/queues.yaml", "replicas: 3", "replicas: 4")
    repository.push("Add a broker for the winter sale", "failure")
    repository.edit("production/queues.yaml", "replicas: 4", "replicas: 5")
    mended = repository.push("Keep an odd number of brokers", "success")
    gate.ask(repository, mended, deployed=first, expect="allow")

    repository.edit("production/queues.yaml", "  tls:\n    secretName: order-events-tls\n", "")
    repository.edit("production/cart.yaml", "evictionPolicy", "evictionPolcy")
    repository.push("Cut the checkout's latency", "failure", branch="faster-checkout")


def payments_ledger(repository: Repository, gate: Gate) -> None:
    """Red now, with a faulty Secret among the causes. The gate blocks its sync."""
    _start(repository, "queue-operator-1.4", "database-operator-1.0")
    repository.push("Add the ledger and its settlement queue", "success")
    repository.edit("production/database.yaml", "size: 500Gi", "size: 800Gi")
    deployed = repository.push("Grow the ledger's volumes", "success")
    repository.edit("production/database.yaml", "retentionDays: 365", "retensionDays: 2555")
    repository.push("Keep backups for seven years", "failure")
    repository.edit("production/settlements.yaml", "maxAttempts: 5", "maxAttempts: 50")
    repository.write(
        "production/bank-login.yaml",
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: bank-login\n  namespace: payments\n"
        f"data:\n  password: {SECRET_VALUE}\n",
    )
    broken = repository.push("Retry settlements with the new bank", "failure")
    gate.ask(repository, broken, deployed, expect="block")


def data_pipelines(repository: Repository, gate: Gate) -> None:
    """Warnings only: a deprecated version, a kind with no schema, and an exemption that has expired."""
    _start(repository, "queue-operator-1.4", "queue-operator-1.6")
    repository.edit(".crdgate.yaml", "12_DAYS_AGO", _day(-12))
    repository.push("Add the ingest queues and the nightly jobs", "success")
    repository.edit("production/queues.yaml", "/v1beta1", "/v1")
    repository.push("Move clickstream to v1", "success")
    repository.edit("production/pipelines.yaml", "0 2 * * *", "30 1 * * *")
    repository.push("Start the revenue report earlier", "success")


def search_indexer(repository: Repository, gate: Gate) -> None:
    """Clean again, after a blocked sync that was overridden."""
    _start(repository, "queue-operator-1.4", "cache-operator-0.9")
    deployed = repository.push("Add the indexer", "success")
    repository.edit("production/results.yaml", "  memory: 4Gi\n", "  memory: 16Gi\n  warmUp: true\n")
    hotfix = repository.push("Give the result cache more memory", "failure")
    gate.ask(repository, hotfix, deployed, expect="block")
    gate.override(repository, hotfix, "Search is timing out and needs the memory now. Losing warmUp does no harm.")
    gate.ask(repository, hotfix, deployed, expect="allow")
    repository.edit("production/results.yaml", "  warmUp: true\n", "")
    repository.push("Drop a setting that the operator does not have", "success")


def identity_accounts(repository: Repository, gate: Gate) -> None:
    """Always clean, and uses no queue."""
    _start(repository, "cache-operator-0.9", "database-operator-1.0")
    repository.push("Add the accounts database and the session cache", "success")
    repository.edit("production/accounts.yaml", "TLSv1.2", "TLSv1.3")
    repository.push("Require TLS 1.3", "success")
    repository.edit("production/sessions.yaml", "memory: 1Gi", "memory: 2Gi")
    repository.push("Make room for longer sessions", "success")


HISTORIES: dict[str, Callable[[Repository, Gate], None]] = {
    "payments/ledger": payments_ledger,
    "shop/orders": shop_orders,
    "search/indexer": search_indexer,
    "platform/clusters": platform_clusters,
    "data/pipelines": data_pipelines,
    "identity/accounts": identity_accounts,
}


def _start(repository: Repository, *operators: str) -> None:
    repository.copy(HERE / "repositories" / repository.name)
    for operator in operators:
        _vendor(repository, operator)


def _vendor(repository: Repository, operator: str) -> None:
    repository.copy(CRDS[operator], f"vendor/{operator}")


def _day(days_from_today: int) -> str:
    return (datetime.now(UTC).date() + timedelta(days=days_from_today)).isoformat()
