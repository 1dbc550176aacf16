"""Reads settings from a YAML file and `CRDGATE_` variables. A wrong or unknown one is refused by name.

pydantic's models are derived here from the dataclasses in `settings`, so that a checking process never loads pydantic.
"""

import difflib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from pathlib import Path
from types import GenericAlias
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

import pydantic
import yaml
from pydantic import Field, StrictStr
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from crdgate.backend.forges import FORGE_TYPES
from crdgate.backend.membership import find_fault
from crdgate.backend.settings import MODES, ROLES, LoginSettings, Settings
from crdgate.core.errors import CouldNotRun
from crdgate.core.limits import MOST_NESTING

PREFIX = "CRDGATE_"
SECRETS = {"database_url", "broker_url", "signing_key", "token", "webhook_secret", "private_key", "client_secret"}
CLI_VARIABLES = {"CRDGATE_CONFIG", "CRDGATE_DEBUG", "CRDGATE_HOOK_SECRET", "CRDGATE_MIRRORS", "CRDGATE_TOKEN"}
# Kubernetes gives each pod such variables for every Service whose name starts with "crdgate".
SERVICE_LINK = re.compile(r".*_SERVICE_(HOST|PORT)\w*=.*|.*_PORT_\d+_(TCP|UDP|SCTP)\w*=.*|.*_PORT=(tcp|udp|sctp)://.*")
_QUOTE_IT = "must be text; put it in quotes"


class _Wrong(ValueError):
    """Takes why, and then the steps to the setting at fault. It never quotes a secret."""


def load_settings(file: Path | None, environ: Mapping[str, str] = os.environ, **flags: object) -> Settings:
    """Flags win over variables, and variables over the file."""
    ours = sorted(name for name in environ if name.startswith(PREFIX) and name not in CLI_VARIABLES)
    ours = [name for name in ours if not SERVICE_LINK.fullmatch(f"{name}={environ[name]}")]
    source = EnvSettingsSource(_Variables)
    source.env_vars = {name.lower(): environ[name] for name in ours}
    # The source passes over a variable that it does not know, but a misspelt one must be refused.
    given: dict[str, Any] = {name.removeprefix(PREFIX).lower().partition("__")[0]: {} for name in ours} | source()
    flags = {name: flag for name, flag in flags.items() if flag is not None}
    try:
        return _validate(_overlay(_read_file(file) if file else {}, given | flags))
    except _Wrong as wrong:
        why, *key = wrong.args
    variable = re.compile(re.escape(_as_variable(PREFIX + "__".join(key))) + "(_file|__.*)?")
    origin = f"--{key[0]}" if key[0] in flags else next((n for n in ours if variable.fullmatch(n.lower())), file)
    raise CouldNotRun(f"setting {'.'.join(key)}{f' ({origin})' if origin else ''} {why}")


def _read_file(file: Path) -> dict[str, Any]:
    try:
        data = yaml.safe_load(file.read_bytes())
    except OSError as error:
        raise CouldNotRun(f"cannot read the settings in {file}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own text quotes the line, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        raise CouldNotRun(f"{file} is not valid YAML" + (f", at line {mark.line + 1}" if mark else "")) from None
    if not isinstance(data, dict | None):
        raise CouldNotRun(f"{file} must hold a mapping of settings")
    return data or {}


def _overlay(below: Any, above: Any) -> Any:
    """A deep merge, in which a secret also replaces its `_file`, and the other way round."""
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    replaced = {each for name in SECRETS if above.keys() & (both := {name, f"{name}_file"}) for each in both}
    merged = {name: value for name, value in below.items() if name not in replaced}
    for name, value in above.items():
        spelt = next((each for each in below if _as_variable(str(each)) == name), name)
        merged[spelt] = _overlay(below.get(spelt), value)
    return merged


def _as_variable(name: str) -> str:
    """A variable's name can hold neither a hyphen nor the case of a forge's name."""
    return name.lower().replace("-", "_")


def _validate(data: dict[str, Any]) -> Settings:
    try:
        values = _Model.model_validate(data).model_dump(exclude_unset=True)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        why, *key = first["ctx"]["error"].args if first["type"] == "value_error" else ["must be a mapping"]
        raise _Wrong(why, *map(str, (*first["loc"], *key))) from None
    values["forges"] = {name: forge | {"name": name} for name, forge in values.get("forges", {}).items()}
    values["data_dir"] = _absolute(values.get("data_dir", Settings.data_dir))
    values["policies"] = list(map(_absolute, values.get("policies", ())))
    settings = pydantic.TypeAdapter(Settings).validate_python(values)

    if settings.login != LoginSettings(session_hours=settings.login.session_hours):
        for required in ("issuer", "client_id", "roles"):
            if not getattr(settings.login, required):
                raise _Wrong("is required for a login", "login", required)
    for name, forge in settings.forges.items():
        posts = FORGE_TYPES[forge.type].posts_statuses
        for holds, why, *key in (
            (re.fullmatch(r"(?a)[^\W_][\w-]{0,62}", name), "needs a name of letters, digits, hyphens and underscores"),
            (forge.webhook_secret or forge.poll_seconds, "is required", "webhook_secret"),
            (forge.repositories, "is required", "repositories"),
            (
                not posts or _is_url(forge.url, "http", "https"),
                "must be a URL that starts with http:// or https://",
                "url",
            ),
            (not posts or forge.token or forge.app_id, "is required to post statuses", "token"),
        ):
            if not holds:
                raise _Wrong(why, "forges", name, *key)
    if fault := find_fault(settings):
        raise _Wrong(fault[1], *fault[0])
    return settings


class _Section(pydantic.BaseModel):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _prepare(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        values = {}
        for name, value in given.items():
            if name not in cls.model_fields:
                near = difflib.get_close_matches(str(name), cls.model_fields, 1)
                raise _Wrong("is not known" + (f"; did you mean {near[0]}?" if near else ""), name)
            if (secret := name.removesuffix("_file")) != name and secret in SECRETS:
                if secret in given:
                    raise _Wrong(f"cannot be set together with {secret}", name)
                values[secret] = _read_secret(name, value)
            elif value is not None:
                values[name] = value
        for name, field in cls.model_fields.items():
            if field.is_required() and not values.get(name):
                raise _Wrong("is required", name)
        return values


def _read_secret(name: str, file: object) -> str:
    if not isinstance(file, str):
        raise _Wrong(_QUOTE_IT, name)
    try:
        if secret := Path(_absolute(file)).read_text(encoding="utf-8-sig").strip():
            return secret
        why = "is empty"
    except (OSError, ValueError) as error:
        why = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else "is not UTF-8 text"
    raise _Wrong(f"names {file}, which {why}", name)


def _absolute(path: str) -> str:
    return str(Path(os.path.expanduser(path)).absolute())


def _is_url(url: str, *schemes: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and parts.port != 0 and bool(parts.hostname or "sqlite" in schemes)
    except ValueError:
        return False


def _typed(kind: Any, why: str, from_text: Callable[[str], object] = str) -> Any:
    """pydantic's `kind`, with our words for whatever is wrong. A variable gives everything as text."""

    def validate(value: object, check: Callable[[object], object]) -> object:
        try:
            return check(from_text(value) if isinstance(value, str) else value)
        except ValueError:
            raise _Wrong(why) from None

    return Annotated[kind, pydantic.WrapValidator(validate)]


def _number(most: int | None = None) -> Any:
    why = "must be a whole number above 0" + (f" and at most {most}" if most else "")
    return _typed(Annotated[int, Field(strict=True, gt=0, le=most or 10**18)], why, int)


def _one_of(*choices: str) -> Any:
    return _typed(Literal[choices], f"must be one of: {', '.join(choices)}")


def _url(*schemes: str) -> Any:
    why = f"must be a URL that starts with {' or '.join(f'{each}://' for each in schemes)}"
    return _typed(StrictStr, why, lambda url: url if not url or _is_url(url, *schemes) else None)


def _words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _between_commas(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def _pairs(text: str) -> dict[str, str]:
    return dict(pair.partition("=")[::2] for pair in _words(text))


def _model(section: Any) -> type[_Section]:
    made: dict[str, Any] = {f"{each.name}_file": (str, None) for each in fields(section) if each.name in SECRETS}
    for field in fields(section):
        if not (kind := _TYPES.get(field.name, _TYPES.get(field.type))):
            named = get_args(field.type)
            kind = GenericAlias(dict, (_Name, _model(named[1]))) if named else _model(field.type)
        made[field.name] = (kind, ... if field.default is field.default_factory is MISSING else None)
    made.pop("name", None)  # a forge's is its key
    return pydantic.create_model(section.__name__, __base__=_Section, **made)


_Name = Annotated[str, pydantic.BeforeValidator(str)]  # YAML reads some as numbers
_Filled = Annotated[StrictStr, Field(min_length=1)]
_Host = Annotated[StrictStr, Field(pattern="^[^/@]+$")]
# How a setting is read: by its name, or else by its type. Any other is a section, or sections by name.
_TYPES: dict[object, Any] = {
    int: _number(),
    str: _typed(StrictStr, _QUOTE_IT),
    Path: _typed(StrictStr, _QUOTE_IT),
    tuple[str, ...]: _typed(list[StrictStr], "must be a list of text", _words),
    "host": _typed(_Filled, "must be text, and not empty"),
    "port": _number(65535),
    "public_url": _url("http", "https"),
    "database_url": _url("postgresql", "postgres", "postgresql+psycopg", "sqlite"),
    "broker_url": _url("redis", "rediss"),
    "signing_key": _typed(
        Annotated[StrictStr, Field(pattern="(?s)^$|.{32}")], "must be text of at least 32 characters"
    ),
    "log_format": _one_of("json", "text"),
    "rules": _typed(dict[_Filled, Literal["error", "warning"]], "must give each rule error or warning", _pairs),
    "nesting": _number(MOST_NESTING),
    "allowed_hosts": _typed(list[_Host], "must list hosts, such as github.com, and not URLs", _words),
    "mirrors": _typed(dict[_Filled, _Filled], "must map text to text; in a variable, as FROM=TO,FROM=TO", _pairs),
    "catalog": _typed(StrictStr, _QUOTE_IT, lambda text: _absolute(text) if text and "://" not in text else text),
    "issuer": _url("https", "http"),
    "session_hours": _number(24 * 365),
    "role": _one_of(*ROLES),
    "groups": _typed(list[StrictStr], "must be a list of text", _between_commas),  # a name may hold spaces
    "type": _one_of(*sorted(FORGE_TYPES)),
    "mode": _one_of(*MODES),
}
_Model = _model(Settings)
_CONFIG = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", enable_decoding=False)
_Variables: Any = pydantic.create_model("Variables", __base__=(_Model, BaseSettings), __config__=_CONFIG)
