"""Reads settings from a YAML file and `CRDGATE_` variables. A wrong or unknown one is refused by name."""

import dataclasses
import difflib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from crdgate.backend.forges import FORGE_TYPES
from crdgate.backend.membership import find_fault
from crdgate.backend.settings import (
    ENFORCE,
    MODES,
    ROLES,
    ClusterSettings,
    FetchSettings,
    ForgeSettings,
    LimitSettings,
    LoginSettings,
    RetentionSettings,
    RoleSettings,
    Settings,
)
from crdgate.errors import CouldNotRun
from crdgate.limits import MOST_NESTING

PREFIX = "CRDGATE_"
SECRETS = {"database_url", "broker_url", "signing_key", "token", "webhook_secret", "private_key", "client_secret"}
CLI_VARIABLES = {
    "CRDGATE_CONFIG",
    "CRDGATE_DEBUG",
    "CRDGATE_HOOK_SECRET",
    "CRDGATE_MIRRORS",
    "CRDGATE_TOKEN",
}
# Kubernetes gives each pod such variables for every Service whose name starts with "crdgate".
SERVICE_LINK = re.compile(r".*_SERVICE_(HOST|PORT)\w*=.*|.*_PORT_\d+_(TCP|UDP|SCTP)\w*=.*|.*_PORT=(tcp|udp|sctp)://.*")
URL_SCHEMES = {
    "public_url": ("http", "https"),
    "database_url": ("postgresql", "postgres", "postgresql+psycopg", "sqlite"),
    "broker_url": ("redis", "rediss"),
}
MIN_KEY_LENGTH = 32
MAX_SESSION_HOURS = 24 * 365

Key = tuple[str, ...]


def load_settings(file: Path | None, environ: Mapping[str, str] = os.environ, **flags: object) -> Settings:
    """Flags win over variables, and variables over the file."""
    reader = _Reader(file)
    for name, value in sorted(environ.items()):
        if name.startswith(PREFIX) and name not in CLI_VARIABLES and not SERVICE_LINK.fullmatch(f"{name}={value}"):
            reader.override(tuple(name.removeprefix(PREFIX).lower().split("__")), value, name)
    for name, flag in flags.items():
        if flag is not None:
            reader.override((name,), str(flag), f"--{name}")
    return reader.settings()


def _read_file(file: Path) -> dict[str, Any]:
    try:
        data = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise CouldNotRun(f"cannot read the settings in {file}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The parser's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise CouldNotRun(f"{file} is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(data, dict | None):
        raise CouldNotRun(f"{file} must hold a mapping of settings")
    return data or {}


class _Reader:
    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.data = _read_file(file) if file else {}
        self.origins: dict[Key, str] = {}

    def override(self, key: Key, value: str, origin: str) -> None:
        section = self.data
        path: Key = ()
        for step in key[:-1]:
            # A variable's name can hold neither a hyphen nor the case of a forge's name.
            step = next((name for name in section if str(name).lower().replace("-", "_") == step), step)
            path += (step,)
            if section.get(step) is None:
                section[step] = {}
                self.origins[path] = origin
            section = self.mapping(path, section[step])
        last = key[-1]
        twin = last.removesuffix("_file") if last.endswith("_file") else f"{last}_file"
        if (*path, twin) not in self.origins:
            section.pop(twin, None)
        section[last] = value
        self.origins[(*path, last)] = origin

    def refuse(self, key: Key, why: str) -> CouldNotRun:
        origin = self.origins.get(key, self.file)
        return CouldNotRun(f"setting {'.'.join(key)}{f' ({origin})' if origin else ''} {why}")

    def settings(self) -> Settings:
        values = self.section((), self.data, Settings)
        values["limits"] = LimitSettings(**self.section(("limits",), values.get("limits", {}), LimitSettings))
        values["fetch"] = self.fetch(values.get("fetch", {}))
        values["login"] = self.login(values.get("login", {}))
        values["retention"] = RetentionSettings(
            **self.section(("retention",), values.get("retention", {}), RetentionSettings)
        )
        values["clusters"] = {
            str(name): ClusterSettings(**self.section(("clusters", str(name)), data, ClusterSettings))
            for name, data in self.mapping(("clusters",), values.get("clusters", {})).items()
        }
        if values.get("log_format", "json") not in ("json", "text"):
            raise self.refuse(("log_format",), "must be json or text")
        forges = self.mapping(("forges",), values.get("forges", {}))
        values["forges"] = {str(name): self.forge(str(name), data) for name, data in forges.items()}
        for name, schemes in URL_SCHEMES.items():
            if values.get(name):
                self.check_url((name,), values[name], schemes)
        values["policies"] = tuple(str(Path(path).expanduser().absolute()) for path in values.get("policies", ()))
        if any(level not in ("error", "warning") for level in values.get("rules", {}).values()):
            raise self.refuse(("rules",), "must give each rule error or warning")
        settings = Settings(**values)
        if fault := find_fault(settings):
            raise self.refuse(*fault)
        if settings.port > 65535:
            raise self.refuse(("port",), "must be at most 65535")
        if settings.limits.nesting > MOST_NESTING:
            raise self.refuse(("limits", "nesting"), f"must be at most {MOST_NESTING}")
        if not settings.host:
            raise self.refuse(("host",), "must not be empty")
        if 0 < len(settings.signing_key) < MIN_KEY_LENGTH:
            raise self.refuse(("signing_key",), f"must have at least {MIN_KEY_LENGTH} characters")
        return dataclasses.replace(settings, data_dir=settings.data_dir.absolute())

    def fetch(self, data: object) -> FetchSettings:
        fetch = FetchSettings(**self.section(("fetch",), data, FetchSettings))
        if any(not host or "/" in host or "@" in host for host in fetch.allowed_hosts):
            raise self.refuse(("fetch", "allowed_hosts"), "must list hosts, such as github.com, and not URLs")
        if fetch.catalog and "://" not in fetch.catalog:
            folder = Path(fetch.catalog).expanduser().absolute()
            return dataclasses.replace(fetch, catalog=str(folder))
        return fetch

    def login(self, data: object) -> LoginSettings:
        values = self.section(("login",), data, LoginSettings)
        if values.keys() - {"session_hours"}:
            for required in ("issuer", "client_id", "roles"):
                if not values.get(required):
                    raise self.refuse(("login", required), "is required for a login")
            self.check_url(("login", "issuer"), values["issuer"], ("https", "http"))
        if values.get("session_hours", 0) > MAX_SESSION_HOURS:
            raise self.refuse(("login", "session_hours"), f"must be at most {MAX_SESSION_HOURS}")
        roles = self.mapping(("login", "roles"), values.get("roles", {}))
        values["roles"] = {str(name): self.role(("login", "roles", str(name)), each) for name, each in roles.items()}
        return LoginSettings(**values)

    def role(self, key: Key, data: object) -> RoleSettings:
        given = self.mapping(key, data)
        if isinstance(groups := given.get("groups"), str):  # a group's name may hold spaces
            given = given | {"groups": [each.strip() for each in groups.split(",") if each.strip()]}
        values = self.section(key, given, RoleSettings)
        for required in ("role", "groups", "repositories"):
            if not values.get(required):
                raise self.refuse((*key, required), "is required")
        if values["role"] not in ROLES:
            raise self.refuse((*key, "role"), f"must be one of: {', '.join(ROLES)}")
        return RoleSettings(**values)

    def forge(self, name: str, data: object) -> ForgeSettings:
        key = ("forges", name)
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name):
            raise self.refuse(key, "needs a name of letters, digits, hyphens and underscores")
        values = self.section(key, data, ForgeSettings, without={"name"})
        for required in ("type", "url", "webhook_secret", "repositories"):
            if not values.get(required) and not (required == "webhook_secret" and values.get("poll_seconds")):
                raise self.refuse((*key, required), "is required")
        if values["type"] not in FORGE_TYPES:
            raise self.refuse((*key, "type"), f"must be one of: {', '.join(sorted(FORGE_TYPES))}")
        if values.get("mode", ENFORCE) not in MODES:
            raise self.refuse((*key, "mode"), f"must be one of: {', '.join(MODES)}")
        if FORGE_TYPES[values["type"]].posts_statuses:
            self.check_url((*key, "url"), values["url"], ("http", "https"))
            if not (values.get("token") or values.get("app_id")):
                raise self.refuse((*key, "token"), "is required to post statuses")
        return ForgeSettings(name=name, **values)

    def mapping(self, key: Key, data: object) -> dict[str, Any]:
        if not isinstance(data, dict):
            raise self.refuse(key, "must be a mapping")
        return data

    def section(self, key: Key, data: object, model: type, without: Collection[str] = ()) -> dict[str, Any]:
        types = {field.name: field.type for field in dataclasses.fields(model) if field.name not in without}
        given = self.mapping(key, data)
        values = {}
        for name, value in given.items():
            here, secret = (*key, str(name)), str(name).removesuffix("_file")
            if name in types:
                if value is not None:
                    values[name] = self.convert(here, value, types[name])
            elif secret in SECRETS and secret in types:
                if secret in given:
                    raise self.refuse(here, f"cannot be set together with {secret}")
                values[secret] = self.read_secret(here, self.convert(here, value, Path))
            else:
                near = difflib.get_close_matches(str(name), types, 1)
                raise self.refuse(here, "is not known" + (f"; did you mean {near[0]}?" if near else ""))
        return values

    def convert(self, key: Key, value: Any, wanted: object) -> Any:
        if wanted is int:
            if not re.fullmatch(r"[1-9][0-9]{0,17}", str(value)):
                raise self.refuse(key, "must be a whole number above 0")
            return int(value)
        if wanted in (str, Path):
            if not isinstance(value, str):
                raise self.refuse(key, "must be text; put it in quotes")
            return Path(value).expanduser() if wanted is Path else value
        if wanted == tuple[str, ...]:
            items = value.replace(",", " ").split() if isinstance(value, str) else value
            if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
                raise self.refuse(key, "must be a list of text")
            return tuple(items)
        if wanted == dict[str, str]:
            if isinstance(value, str):
                value = dict(pair.partition("=")[::2] for pair in value.replace(",", " ").split())
            if not isinstance(value, dict) or not all(
                isinstance(text, str) and text for text in (*value, *value.values())
            ):
                raise self.refuse(key, "must map text to text; in a variable, as FROM=TO,FROM=TO")
        return value

    def read_secret(self, key: Key, file: Path) -> str:
        try:
            secret = file.read_text(encoding="utf-8-sig").strip()
        except OSError as error:
            raise self.refuse(key, f"names {file}, which cannot be read: {error.strerror}") from None
        except UnicodeError:
            raise self.refuse(key, f"names {file}, which is not UTF-8 text") from None
        if not secret:
            raise self.refuse(key, f"names {file}, which is empty")
        return secret

    def check_url(self, key: Key, url: str, schemes: tuple[str, ...]) -> None:
        try:
            parts = urlsplit(url)
            valid = parts.scheme in schemes and parts.port != 0 and (parts.hostname or key == ("database_url",))
        except ValueError:
            valid = False
        if not valid:
            raise self.refuse(key, f"must be a URL that starts with {' or '.join(f'{s}://' for s in schemes)}")
