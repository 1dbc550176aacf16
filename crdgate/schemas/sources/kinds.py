"""Group, version and kind, as a manifest gives them: untrusted text that ends up in paths and URLs."""

import re

ApiKind = tuple[str, str, str]  # group, version, kind

_LABEL = "[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?"
_GROUP = re.compile(rf"{_LABEL}(?:\.{_LABEL})+")
_VERSION = re.compile(_LABEL)
_KIND = re.compile("[A-Za-z][-A-Za-z0-9]{0,62}")


def is_well_formed(wanted: ApiKind) -> bool:
    """Whether a CRD could have these names. Such names are also safe as parts of a path."""
    group, version, kind = wanted
    return len(group) <= 253 and all((_GROUP.fullmatch(group), _VERSION.fullmatch(version), _KIND.fullmatch(kind)))


def plural(kind: str) -> str:
    """The resource name that code generators give a kind."""
    name = kind.lower()
    if re.search("[^aeiou]y$", name):
        return name[:-1] + "ies"
    return name + ("es" if name.endswith(("s", "x", "ch", "sh")) else "s")
