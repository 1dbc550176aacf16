"""The service's settings. `settings_reader` fills them from a file and the environment."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from crdgate.core.limits import DEFAULT_LIMITS, Limits

ENFORCE, REPORT = MODES = ("enforce", "report")
VIEWER, ADMIN = ROLES = ("viewer", "admin")


@dataclass(frozen=True)
class ForgeSettings:
    name: str
    type: str
    url: str
    token: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)
    repositories: tuple[str, ...] = ()
    mode: str = ENFORCE
    api_url: str = ""  # where it is not the one that `url` implies
    app_id: str = ""  # a GitHub App's, in place of `token`
    private_key: str = field(default="", repr=False)
    ca_file: str = ""  # a private certificate authority, for the API and for git
    ssh_url: str = ""  # fetch over SSH from below this address
    ssh_key_file: str = ""
    ssh_known_hosts_file: str = ""
    poll_seconds: int = 0  # 0: rely on webhooks

    @property
    def ignores_case(self) -> bool:
        """A plain git remote's names are paths on a disk."""
        return self.type != "git"

    def lists(self, repository: str) -> bool:
        """Forges ignore case in names, so the patterns do too."""
        return any(fnmatchcase(repository.lower(), pattern.lower()) for pattern in self.repositories)


@dataclass(frozen=True)
class LimitSettings:
    file_bytes: int = DEFAULT_LIMITS.file_bytes
    nesting: int = DEFAULT_LIMITS.nesting
    nodes: int = DEFAULT_LIMITS.nodes
    webhook_bytes: int = 25 * 1024**2
    snapshot_bytes: int = 32 * 1024**2
    repository_bytes: int = 2 * 1024**3
    render_seconds: int = int(DEFAULT_LIMITS.render_seconds)
    run_seconds: int = 600
    run_attempts: int = 3
    outage_seconds: int = 600

    def for_engine(self) -> Limits:
        return Limits(
            file_bytes=self.file_bytes, nesting=self.nesting, nodes=self.nodes, render_seconds=self.render_seconds
        )


@dataclass(frozen=True)
class FetchSettings:
    allowed_hosts: tuple[str, ...] = ()
    mirrors: dict[str, str] = field(default_factory=dict, repr=False)  # an address may hold a password
    catalog: str = field(default="", repr=False)


@dataclass(frozen=True)
class ClusterSettings:
    members: tuple[str, ...] = ()  # [FORGE:]REPOSITORY[#TARGET]
    destinations: tuple[str, ...] = ()  # its names and server URLs in Argo CD


@dataclass(frozen=True)
class RetentionSettings:
    run_days: int = 90
    mirror_days: int = 30
    audit_days: int = 400


@dataclass(frozen=True)
class RoleSettings:
    role: str
    groups: tuple[str, ...]
    repositories: tuple[str, ...]


@dataclass(frozen=True)
class LoginSettings:
    issuer: str = ""  # without it there is no login, and `serve` prints a sign-in link
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    ca_file: str = ""
    scopes: tuple[str, ...] = ("openid", "profile", "email", "groups")
    groups_claim: str = "groups"
    session_hours: int = 12
    roles: dict[str, RoleSettings] = field(default_factory=dict)


@dataclass(frozen=True)
class Settings:
    public_url: str = ""  # without it, links lead to the address that `serve` listens on
    host: str = "127.0.0.1"
    port: int = 8080
    data_dir: Path = Path("data")
    database_url: str = field(default="", repr=False)
    broker_url: str = field(default="", repr=False)
    signing_key: str = field(default="", repr=False)
    concurrency: int = 2
    lease_seconds: int = 30
    limits: LimitSettings = LimitSettings()
    fetch: FetchSettings = field(default_factory=FetchSettings)
    policies: tuple[str, ...] = ()  # the organisation's files and folders
    rules: dict[str, str] = field(default_factory=dict)  # the organisation's severities
    clusters: dict[str, ClusterSettings] = field(default_factory=dict)
    retention: RetentionSettings = RetentionSettings()
    login: LoginSettings = field(default_factory=LoginSettings)
    log_format: str = ""  # json or text; by default text at a terminal, and JSON elsewhere
    forges: dict[str, ForgeSettings] = field(default_factory=dict)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def base_url(self) -> str:
        return self.public_url.rstrip("/") or f"http://{self.address}"
