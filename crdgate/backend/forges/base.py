"""What the service needs from a forge."""

from __future__ import annotations

import base64
import hashlib
import hmac
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol

from crdgate.backend.forges.events import Delivery, PullRequest

if TYPE_CHECKING:
    from crdgate.backend.settings import ForgeSettings

State = Literal["pending", "success", "failure", "error"]

STATUS_NAME = "crdgate"


class Headers(Protocol):
    """A dict, or a web framework's headers."""

    def items(self) -> Iterable[tuple[str, str]]: ...


class ForgeError(Exception):
    """A call to a forge failed. Trying again cannot help if `permanent`; else wait `retry_after` seconds, if given.

    In an `outage` the forge takes no calls at all, so others should wait too.
    """

    def __init__(
        self, message: str, permanent: bool = False, retry_after: float | None = None, outage: bool = False
    ) -> None:
        super().__init__(message)
        self.message = message
        self.permanent = permanent
        self.retry_after = retry_after
        self.outage = outage


@dataclass(frozen=True, slots=True)
class Status:
    state: State
    description: str
    url: str
    ref: str | None = None  # of the run that decides it
    number: int | None = None  # that run's pull request
    report: dict[str, Any] | None = None  # its JSON report, for a forge that annotates lines


@dataclass(frozen=True, slots=True)
class Remote:
    """Where git fetches a repository from. The token travels in a header, never in the URL."""

    url: str
    user: str = "crdgate"
    token: str = field(default="", repr=False)

    @property
    def credentials(self) -> str:
        return base64.b64encode(f"{self.user}:{self.token}".encode()).decode()

    def git_config(self) -> dict[str, str]:
        """Settings that must reach git through its environment, since arguments show in process lists."""
        if not (self.token and self.url.startswith(("http://", "https://"))):
            return {}
        return {f"http.{self.url}.extraHeader": f"Authorization: Basic {self.credentials}"}

    def redact(self, text: str) -> str:
        return text.replace(self.credentials, "***").replace(self.token, "***") if self.token else text


class Forge(ABC):
    """Every call to the forge raises `ForgeError`. A plain git remote has no API, and keeps the defaults."""

    posts_statuses: ClassVar[bool] = True
    comment_bytes: ClassVar[int] = 65_000
    renders_html: ClassVar[bool] = True  # in comments

    def __init__(self, settings: ForgeSettings) -> None:
        self.settings = settings

    @abstractmethod
    def verify(self, headers: Headers, body: bytes) -> bool:
        """Whether the sender knows the webhook secret. Never true while no secret is set."""

    @abstractmethod
    def read_delivery(self, headers: Headers, body: bytes) -> Delivery:
        """What a verified webhook says. Raises `BadDelivery`."""

    @abstractmethod
    def remote(self, repository: str) -> Remote:
        """Built from the settings alone: a payload never chooses where the token goes."""

    @abstractmethod
    def post_status(self, repository: str, sha: str, status: Status) -> None:
        """Raises `ForgeError`."""

    def file_url(self, repository: str, sha: str, file: str, line: int | None = None) -> str | None:
        """The forge's page for a line of a file, if it has such pages."""
        return None

    def put_comment(self, repository: str, number: int, text: str | None) -> None:
        """Keeps crdgate's one comment on a pull request, found by marker and author. None removes it."""
        return

    def open_pull_requests(self, repository: str) -> list[PullRequest]:
        return []

    def add_webhook(self, repository: str, url: str) -> bool:
        """Registers the webhook, or mends the one with this URL. False where the forge has none to register."""
        return False

    def whoami(self) -> str | None:
        """The account or App that the credentials belong to, as a test of them."""
        return None


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name.lower()), "")


def sign(secret: str, content: bytes) -> str:
    return hmac.new(secret.encode(), content, hashlib.sha256).hexdigest()


def is_signed(secret: str, content: bytes, signature: str) -> bool:
    return bool(secret) and signature.isascii() and hmac.compare_digest(sign(secret, content), signature)
