"""The hosts of a download, as `host:port`: those that its URL shows, and those that it meets on its way."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

SSH = "ssh://"  # marks a host that no entry in `allowed_hosts` can allow

# Narrower than any client's parser, so that none of them can see another host in the same text.
_WEB_URL = re.compile(
    r"https?://(?:[\w.~%!$&'()*+,;=:-]*@)?(?P<host>[\w.-]+|\[[0-9a-f:.]+\])(?::(?P<port>[0-9]{1,5}))?(?:[/?#].*)?",
    re.ASCII | re.IGNORECASE,
)
_SSH_URL = re.compile(r"ssh://(?:[^/]*@)?([\w.-]+)[:/].*|[\w.-]+@([\w.-]+)[:/].*", re.ASCII)
_LOOPBACK = re.compile(r"(localhost|127(\.[0-9]+){3}|\[::1\])(:[0-9]+)?")
_DOCKER_HUB = ("docker.io", "index.docker.io")
# Token servers and redirects that are known beforehand, so that they need not be refused one by one.
_LEADS_TO = {
    r"https://github\.com/[^/]+/[^/]+/releases/(latest/)?download/": ("release-assets.githubusercontent.com",),
    r"https://ghcr\.io/": ("pkg-containers.githubusercontent.com",),
    r"https://registry-1\.docker\.io/": ("auth.docker.io", "production.cloudflare.docker.com"),
}

_recorded: ContextVar[set[str]] = ContextVar("hosts")


def host_and_port(url: str) -> str | None:
    """`host:port`, if this is an HTTP or HTTPS URL."""
    match = _WEB_URL.fullmatch(url)
    if not match:
        return None
    return f"{match['host'].lower()}:{match['port'] or (443 if url.lower().startswith('https') else 80)}"


def registry_origin(scheme: str, host: str) -> str:
    """Where a registry's API is."""
    if scheme == "oci":
        scheme = "http" if _LOOPBACK.fullmatch(host) else "https"
    return f"{scheme}://{'registry-1.docker.io' if host in _DOCKER_HUB else host}"


def expected_hosts(url: str) -> set[str]:
    """What is known without a request. The caller has applied the mirrors."""
    if url.startswith("oci://"):
        url = registry_origin("oci", url.split("/")[2]) + "/"
    if address := host_and_port(url):
        return {address} | {f"{host}:443" for start in _LEADS_TO if re.match(start, url) for host in _LEADS_TO[start]}
    ssh = _SSH_URL.fullmatch(url)
    return {SSH + (ssh[1] or ssh[2]).lower()} if ssh else set()


def record(hosts: Iterable[str]) -> None:
    _recorded.get(set()).update(hosts)


@contextmanager
def recording(hosts: set[str]) -> Iterator[set[str]]:
    """Adds to `hosts` what this thread records. An outer recording gets them too."""
    token = _recorded.set(hosts)
    try:
        yield hosts
    finally:
        _recorded.reset(token)
        record(hosts)
