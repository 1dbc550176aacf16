"""Finds credentials in text, by their shape or by the name that they stand under.

It parses nothing, so that one set of rules holds for YAML, JSON, a file inside a string, a comment, a document with a
syntax error, and the few lines of a stored frame.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from crdgate.core.words import nearest

Span = tuple[int, int]

# Names, as lower-case words with a space before each.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|token|apikey|credential)s?$|(?:password|passwd|passphrase) "
    r"| (?:(?:db|smtp|admin|root|user)?pass|pwd|pw|creds|dsn|auth|authorization|htpasswd|pat|salt|connection string)$"
    r"| (?:api|access|account|admin|app|auth|client|encryption|hmac|jwt|licen[sc]e|master|private|routing|secret"
    r"|service|session|shared|signing|ssh|tls) ?keys?(?: base)?$"
)
_SECRET_VARIABLE = re.compile(r" (?:secret|token|pass) |. key$")  # only in UPPER_CASE: `topologyKey` is none
_ENCODING = re.compile(r"(?: (?:value|data|b|base|hash|plain|text|json|pem))+$")
_REFERENCE = re.compile(
    r" (?:existing|automount|external|use|pull|proxy pass|public) |^ proxy pass$"
    r"| (?:tls|ca|cert|certificate|credentials?|password|token|config|env|ssl|from) secrets?$|(?:password|token) key$"
    r"| secrets$| (?:names?|namespace|refs?|from|file|path|dir|url|uri|endpoint|id|arn|env|var|selector|header|field"
    r"|type|kind|mode|method|policy|provider|enabled|required|length|ttl|seconds|expiry|user|username|encryption)$"
)
_NAME_KEYS = ("name", "key", "path")  # `path` as in a JSON patch
_SECRET_PARAMETERS = ("key", "code", "sig", "signature", "jwt", "hmac", "sas")
_REVISION_PARAMETERS = ("ref", "version", "rev", "sha", "commit", "digest", "tag")

# Looking for a word is many times quicker than a pattern, and most text has none.
_NAME_HINTS = ("pass", "pw", "secret", "token", "key", "cred", "dsn", "auth", "salt", "pat", "connection")
_SHAPE_HINTS = ("Bearer", "Basic", "PRIVATE", "slack", "@tcp", " -u ", "--user", "gh", "_pat_", "glpat", "xox", "eyJ")
_USER = re.compile(r"://(?!git@)([^/\s\"]*|[^/\s:@\[]*+:(?![0-9]*/)[^\s@]{0,200})@")  # a password may hold a slash
_PARAMETER = re.compile(r"[?&]([\w.-]++)=([^\s&#\"'`]*[^\s&#\"'`.,:)\]}\\])")
_RANDOM = re.compile(r"(?=.*[0-9])[\w%+=]{20,}")
_SHAPES = re.compile(
    r"(?:Bearer|Basic) +(?=[a-z]*[A-Z0-9])(?![A-Z][a-z]+\b)([\w.~+/=-]{6,})"
    r"|PRIVATE KEY-----((?:[\s\w+/=\\:,]|-(?!-))+)"
    r"|hooks\.slack\.com/services/([\w/]+)"
    r"|:([^\s:@]{1,200})@tcp\("
    r"| (?:-u |--user[ =])[\"']?[\w.-]++:(?![0-9]+\b)([^\s\"']+)"
    r"|\b(gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abp]-[\w-]{10,}|eyJ[\w-]{8,999}\.eyJ[\w.-]+)"
)
_KEY = re.compile(r"""(?:(?<![\w.\\-])|(?<=\\n))(?P<quote>\\?["']|)(?P<name>[\w.-]++)(?P=quote)[ \t]*+(?P<sign>[:=])""")
_QUOTED_FIELD = re.compile(r'(?<![\w.-])([\w.-]++) (?:is|was) "((?:[^"\\]|\\.)*+)')
_FLAG = re.compile(r"""(?<![\w-])--?([\w.-]++)["']?(?:[ \t]*+\n[ \t]*+- +|,\s*+| +)(?![-\s])""")
_ANCHOR = re.compile(r"[ \t]*+&([\w-]+)")
_PROPERTIES = re.compile(r"[ \t]*+(?:(?:&[\w-]+|!!\w+)(?:[ \t]+|$))*", re.MULTILINE)
_QUOTED = re.compile(r'''"((?:[^"\\]|\\.)*+)"|'((?:[^']|'')*+)'|\\"(.*?)(?<!\\)\\"''', re.DOTALL)
_LINE_LEAD = re.compile(r"[ \t#-]*(?:[\w.-]+/)?")
_OPENS_BLOCK = re.compile(r"([|>][-+0-9]*)?[ \t]*(?:#.*)?$", re.MULTILINE)
_NESTED_KEY = re.compile(r"""\s*+(?:#.*\s*+){0,50}+(?:- +)?(?:\{|["']?[\w./-]++["']?:(?:\s|$))""")
_REST_OF_LINE = re.compile(r".*")
_IN_FLOW = re.compile(r"(?:\$\{\w*\}|(?!,\s|\\n)[^}\]\n])*")
_UNQUOTED = re.compile(r"""(?:\$\{\w*\}|(?![,\]}]+(?:\s|$)|\\[n"]|[;&][\w ]+=)[^\s"'`])*""")
_NEXT_ITEM = re.compile(r"\}[\s,-]*+\{")
_INDENT = re.compile(r"\n([ \t]*+)(?=[^\s#])")
_NO_SECRET = re.compile(
    r"(?:true|false|null|~|required|optional|enabled|disabled"
    r"""|\*{3}|\$\{\w+\}|\$\(\w+\)|\$[A-Z_]+|\{\{[^"]*\}\}|)[\s,]*(?: #.*)?""",
    re.IGNORECASE,
)
_AUTH_METHOD = re.compile(
    r"(?i)(?:none|anonymous|basic|bearer|digest|token|ssh|m?tls|x509|cert(?:ificate)?|oauth2?|oidc|openid|jwt|saml|ldap"
    r"|kerberos|sasl|plain|scram-sha-[0-9]+|md5|trust|iam|kubernetes|approle|cookiefile|gcenode|github-?app"
    r"|(?:gcp|k8s)?-?service-?account|workload-?identity)[\s,]*(?: #.*)?"
)
_MOST_SIBLINGS = 12
_LONGEST_QUOTED = 10_000  # a longer value is masked as if it had no quotes


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a key, a variable or a flag of this name holds a credential, and does not merely say where one is."""
    words = _ENCODING.sub("", "".join(f" {word.lower()}" for word in _WORD.findall(name[-100:])))
    is_secret = _SECRET_NAME.search(words) or (name.isupper() and _SECRET_VARIABLE.search(words))
    return bool(is_secret) and not _REFERENCE.search(words)


def is_reference(key: str, siblings: Iterable[str]) -> bool:
    """An ExternalSecret's `secretKey` names a key, whereas a chart's holds one."""
    return key == "secretKey" and "remoteRef" in siblings


def is_placeholder(value: str) -> bool:
    """Whether a value under a secret's name is a switch, or stands for what is filled in later."""
    return bool(_NO_SECRET.fullmatch(value))


def is_auth_method(name: str, value: str) -> bool:
    """`auth` holds a credential in Docker's config, but in many a CRD it says how to sign in."""
    return name.lower().endswith(("auth", "authorization")) and bool(_AUTH_METHOD.fullmatch(value))


@lru_cache(maxsize=4096)
def is_value_key(key: str) -> bool:
    """Also when it is misspelt, since that is where a finding points."""
    return key != "valueFrom" and key.lower().startswith("v") and nearest(key, ["value"]) is not None


def holds_value_of(parent: str, key: str) -> bool:
    """Whether a key in a mapping with a secret's name holds the secret. Most such mappings refer to a Secret."""
    return is_value_key(key) or (parent.lower().endswith(("passwords", "tokens", "keys")) and key not in _NAME_KEYS)


def names_a_secret(key: str, value: object) -> bool:
    """Whether this field makes the `value` beside it secret, as `name: DB_PASSWORD` does."""
    return key in _NAME_KEYS and isinstance(value, str) and is_secret_name(value)


def in_message(text: str) -> list[Span]:
    """In a sentence, `token: not found` and `give --token or` hold no credential."""
    spans = list(_by_shape(text))
    if _has_any(text.lower(), _NAME_HINTS):
        keys = [key for key in _KEY.finditer(text) if key["quote"] or key["sign"] == "="]
        spans += _by_name(text, keys, in_message=True)
        fields = (field for field in _QUOTED_FIELD.finditer(text) if is_secret_name(field[1].split(".")[-1]))
        spans += (field.span(2) for field in fields if not is_auth_method(field[1], field[2]))
    return [(start, end) for start, end in spans if not is_placeholder(text[start:end])]


def in_source(text: str) -> list[Span]:
    spans = list(_by_shape(text))
    if _has_any(text.lower(), _NAME_HINTS):
        spans += _by_name(text, list(_KEY.finditer(text)), in_message=False)
        spans += (_argument(text, flag.end()) for flag in _FLAG.finditer(text) if is_secret_name(flag[1]))
    return [(start, end) for start, end in spans if not is_placeholder(text[start:end])]


def _has_any(text: str, words: tuple[str, ...]) -> bool:
    return any(map(text.__contains__, words))


def _by_shape(text: str) -> Iterator[Span]:
    if "://" in text:
        yield from (user.span(1) for user in _USER.finditer(text))
    for parameter in _PARAMETER.finditer(text) if "?" in text else ():
        name = parameter[1].lower()
        is_random = name not in _REVISION_PARAMETERS and _RANDOM.fullmatch(parameter[2])
        if is_random or name.split("-")[-1] in _SECRET_PARAMETERS or is_secret_name(parameter[1]):
            yield parameter.span(2)
    if _has_any(text, _SHAPE_HINTS):
        yield from (shape.span(shape.lastindex or 0) for shape in _SHAPES.finditer(text))


def _by_name(text: str, keys: list[re.Match[str]], in_message: bool) -> Iterator[Span]:
    done, aliases = 0, set()
    for index, key in enumerate(keys):
        if key.end() < done:
            continue
        holders = []
        if is_secret_name(key["name"]):
            if is_reference(key["name"], (other["name"] for other in _siblings(text, keys, index))):
                continue
            holders = [key]
            if key["sign"] == ":" and (end := _end_of_mapping(text, key)):
                inner = (other for other in keys[index + 1 : index + 200] if other.start() < end)
                holders = [other for other in inner if holds_value_of(key["name"], other["name"])]
        elif key["name"] in _NAME_KEYS and key["sign"] == ":":
            start, end = _scalar(text, key)
            if is_secret_name(text[start:end].split(" #")[0].split("\n")[0]):
                holders = [other for other in _siblings(text, keys, index) if is_value_key(other["name"])]
        for holder in holders:
            start, end = _assigned(text, holder, in_message) if holder["sign"] == "=" else _scalar(text, holder)
            aliases.add(text[start:end].strip() if text.startswith("*", start) else "")
            done = end if holder is key else done
            if not is_auth_method(holder["name"], text[start:end]):
                yield start, end
    for key in keys if any(aliases) else ():
        if (anchor := _ANCHOR.match(text, key.end())) and f"*{anchor[1]}" in aliases:
            yield _scalar(text, key)


def _siblings(text: str, keys: list[re.Match[str]], index: int) -> Iterator[re.Match[str]]:
    """The other keys of a key's mapping, with those below them."""
    key, after = keys[index], keys[index + 1 : index + _MOST_SIBLINGS]
    if after and [other["name"] for other in after[1:2]] != [key["name"]]:
        yield after[0]  # however it is indented
    column = _column(text, key.start())
    for others in (after, keys[max(0, index - _MOST_SIBLINGS) : index][::-1]):
        for other in others:
            start, end = sorted((key.start(), other.start()))
            indents = (len(indent[1]) for indent in _INDENT.finditer(text, start, end + 1))
            if _NEXT_ITEM.search(text, start, end) or any(indent < column for indent in indents):
                break
            yield other


def _end_of_mapping(text: str, key: re.Match[str]) -> int | None:
    """None if the key's value is no mapping, nor a list of them."""
    start = _end(_PROPERTIES, text, key.end())
    if text.startswith(("{", "[{"), start) and not text.startswith("{{", start):
        return text.find("}", start) + 1 or len(text)
    opener = _OPENS_BLOCK.match(text, start)
    if opener and not opener[1] and _NESTED_KEY.match(text, opener.end()):
        return _end_of_block(text, opener.end(), _column(text, key.start()))
    return None


def _scalar(text: str, key: re.Match[str]) -> Span:
    """The value after `key:`, over all its lines. A list of scalars counts as one."""
    start, column = _end(_PROPERTIES, text, key.end()), _column(text, key.start())
    lead = text[key.start() - column : key.start()]
    starts_line = bool(_LINE_LEAD.fullmatch(lead))
    if quoted := _quoted(text, start):
        if not text[quoted.end() : quoted.end() + 1].isalnum():  # or the quote was never closed
            return quoted.span(quoted.lastindex or 0)
    elif _is_one_word(text, key, lead):
        return start, start
    if text.startswith("[", start):
        return start + 1, max(text.find("]", start), _end(_IN_FLOW, text, start))
    opener = _OPENS_BLOCK.match(text, start)
    if not (starts_line or opener):
        return start, _end(_IN_FLOW, text, start)
    end = _end(_REST_OF_LINE, text, start)
    if (opener and opener[1]) or not _NESTED_KEY.match(text, end):
        end = _end_of_block(text, end, len(lead) - len(lead.lstrip(" \t#-")))
    return opener.end(1) if opener and opener[1] else start, end


def _is_one_word(text: str, key: re.Match[str], lead: str) -> bool:
    """As an image's `secret:v1` is. Where a key may stand, it is one that lacks its space."""
    may_be_key = key["quote"] or ("/" not in lead and ("{" in lead or _LINE_LEAD.fullmatch(lead)))
    return not may_be_key and bool(text[key.end() : key.end() + 1].strip())


def _assigned(text: str, key: re.Match[str], in_message: bool) -> Span:
    """The value after `KEY=`. In a literal or an env file, it may hold spaces."""
    start = _end(_PROPERTIES, text, key.end()) if text[key.end() - 2] == " " else key.end()
    column = _column(text, key.start())
    if quoted := _quoted(text, start) if text[key.start() - 1 : key.start()] not in ('"', "'") else None:
        return quoted.span(quoted.lastindex or 0)
    if key.start() and (around := _quoted(text, key.start() - 1)):
        return start, around.end() - 1
    if not in_message and _LINE_LEAD.fullmatch(text, key.start() - column, key.start()):
        return start, _end(_REST_OF_LINE, text, start)
    return start, _end(_UNQUOTED, text, start)


def _argument(text: str, start: int) -> Span:
    quoted = _quoted(text, start)
    return quoted.span(quoted.lastindex or 0) if quoted else (start, _end(_UNQUOTED, text, start))


def _end_of_block(text: str, end: int, column: int) -> int:
    """Where the lines after `end` stop belonging to the key in this column. A list's dashes may share its column."""
    while end < len(text):
        line = text[end + 1 : _end(_REST_OF_LINE, text, end + 1)]
        if line.strip() and len(line) - len(line.lstrip()) <= column and not line.startswith(" " * column + "- "):
            break
        end += len(line) + 1
    return end


def _column(text: str, offset: int) -> int:
    """It looks back only so far, or a file of one long line would take quadratic time."""
    return offset - max(text.rfind("\n", max(0, offset - 1000), offset) + 1, offset - 1000)


def _quoted(text: str, start: int) -> re.Match[str] | None:
    return _QUOTED.match(text, start, start + _LONGEST_QUOTED)


def _end(pattern: re.Pattern[str], text: str, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
