"""Tells the references that kustomize would download from paths, and what each would download."""

import re
from dataclasses import dataclass
from urllib.parse import parse_qs

_WEB = re.compile(r"https?:", re.IGNORECASE)
_GIT_HOST = re.compile(
    r"(?P<forced>git::)?(?:(?P<url>(?:https?|ssh)://[^/]*/)|(?P<scp>[a-z][\w-]*@[^/:]+)[:/]|github\.com[:/])",
    re.IGNORECASE,
)
_REPOSITORY_END = re.compile(r"_git/[^/]+|(?=//)|\.git(?=/|$)")
_FILE = re.compile(r"\.(?:ya?ml|json)$|/releases/(?:latest/)?download/|/raw/", re.IGNORECASE)
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"([?&](?!ref=|version=)[^=&]*=)[^&]*")


@dataclass(frozen=True)
class GitReference:
    url: str
    folder: str
    ref: str
    certain: bool  # False where the same URL may serve a file, which kustomize tries first


def is_web(reference: str) -> bool:
    return bool(_WEB.match(reference))


def git_reference(reference: str) -> GitReference | None:
    address, _, query = reference.partition("?")
    host = _GIT_HOST.match(address)
    if host is None or (is_web(reference) and _FILE.search(address)):
        return None
    prefix = host["url"] or (f"{host['scp']}:" if host["scp"] else "https://github.com/")
    path = address[host.end() :]
    if end := _REPOSITORY_END.search(path):
        cut = path.index("//") if "//" in path and "_git/" not in path else end.end()
    else:
        cut = len("/".join(path.split("/")[:2]))
    options = parse_qs(query)
    ref = (options.get("ref") or options.get("version") or [""])[0]
    certain = bool(end) or not is_web(reference) or prefix.lower() == "https://github.com/"
    return GitReference(prefix + path[:cut], path[cut:].strip("/"), ref or "HEAD", certain)


def without_credentials(reference: str) -> str:
    return _QUERY.sub(r"\1***", _CREDENTIALS.sub("", reference))
