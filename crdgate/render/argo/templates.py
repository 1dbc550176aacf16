"""Fills an ApplicationSet's parameters into its fields, as `{{name}}` tags or as Go templates."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from crdgate.core.fields import ABSENT, value_at
from crdgate.core.findings import FieldPath
from crdgate.core.limits import Limits
from crdgate.render.argo.fields import Fields
from crdgate.render.go_templates import ARGO_CD, Evaluator, TemplateError, pattern
from crdgate.render.process import RendererMissing

_TAG = re.compile(r"\{\{(.*?)(\}\}|\Z)", re.DOTALL)
_OPTIONS = {f"missingkey={name}": name for name in ("default", "zero", "error")} | {"missingkey=invalid": "default"}


class Refused(Exception):
    """Argo CD generates no Application at all. The message is the cause."""

    def __init__(self, path: FieldPath, cause: str, help: str = "") -> None:
        super().__init__(cause)
        self.path, self.help = path, help


@dataclass(frozen=True)
class Parameters:
    """What a generator gives for one Application."""

    values: dict[str, Any] = field(default_factory=dict)
    gap: str | None = None  # why there are more parameters than these, which cannot be known


@dataclass(frozen=True)
class Unknown:
    """Stands for a text that depends on a parameter which cannot be known."""

    pattern: str  # what is known of it, with `*` for the rest


class Unfilled(NamedTuple):
    value: Any
    parameters: Parameters
    path: FieldPath  # where the set has it


class Templates:
    def __init__(self, spec: Fields, limits: Limits) -> None:
        self.go, self._limits, missing_key = spec.flag("goTemplate"), limits, "default"
        for index, option in enumerate(spec.texts("goTemplateOptions") if self.go else ()):
            if option not in _OPTIONS:
                path = (*spec.path, "goTemplateOptions", index)
                raise Refused(path, f"Go templates have no option {option}", f"Use one of {', '.join(_OPTIONS)}.")
            missing_key = _OPTIONS[option]
        self._evaluator = Evaluator(replace(ARGO_CD, missing_key=missing_key), limits)

    def fill(self, wanted: Sequence[Unfilled]) -> list[Any]:
        """Each value, with `Unknown` for a text that cannot be known. Go templates take one run of helm for all."""
        texts = [
            Unfilled(text, parameters, place)
            for value, parameters, path in wanted
            for place, text in _templates(value, path)
        ]
        try:
            results = iter(self._evaluate(texts) if self.go else map(self._substitute, texts))
        except TemplateError as error:
            path = next((path for text, _, path in texts if text == error.text), ("spec",))
            advice = "Give it in every element, or read it with `dig`, which takes a default."
            raise Refused(path, str(error), advice if "no entry for key" in str(error) else "") from None
        return [_replaced(value, lambda: next(results)) for value, _, _ in wanted]

    def needs_others(self, text: str, parameters: Parameters) -> bool:
        """Whether it names a parameter that is not among these."""
        if not self.go:
            return any(tag[2] and tag[1].strip() not in parameters.values for tag in _TAG.finditer(text))
        try:
            paths = list(self._evaluator.template(text).reads())
        except TemplateError:
            return False  # filling it tells why
        return any(value_at(parameters.values, tuple(path)) is ABSENT if path else parameters.gap for path in paths)

    def _substitute(self, unfilled: Unfilled) -> str | Unknown:
        text, parameters, path = unfilled
        tags = list(_TAG.finditer(text))
        if not tags[-1][2] and any("}}" in line.partition("{{")[2] for line in text.split("\n")):
            raise Refused(path, "a `{{` is never closed")
        if sum(len(_tag_value(tag, parameters, "")) for tag in tags) > self._limits.file_bytes:
            raise Refused(path, f"a field grows to more than {self._limits.file_bytes:,} bytes")
        if parameters.gap and self.needs_others(text, parameters):
            return _unknown(text, parameters, self.go)
        return _TAG.sub(lambda tag: _tag_value(tag, parameters, tag[0]), text)

    def _evaluate(self, texts: list[Unfilled]) -> list[str | Unknown]:
        self._evaluator.check_syntax(text for text, parameters, _ in texts if parameters.gap)
        sure = [index for index, (_, parameters, _) in enumerate(texts) if not parameters.gap]
        results = self._results(texts, sure)
        doubtful = [
            index
            for index, (text, parameters, _) in enumerate(texts)
            if parameters.gap and not self.needs_others(text, parameters)
        ]
        try:
            results |= self._results(texts, doubtful)
        except (TemplateError, RendererMissing):  # it may work with the parameters that are unknown
            results |= self._results(texts, [index for index in doubtful if self._is_plain(texts[index])])
        return [
            results[index] if index in results else _unknown(text, parameters, self.go)
            for index, (text, parameters, _) in enumerate(texts)
        ]

    def _is_plain(self, unfilled: Unfilled) -> bool:
        return self._evaluator.template(unfilled.value).substituted(unfilled.parameters.values) is not None

    def _results(self, texts: list[Unfilled], chosen: list[int]) -> dict[int, str]:
        jobs = [(texts[index].value, texts[index].parameters.values) for index in chosen]
        return dict(zip(chosen, self._evaluator.evaluate(jobs), strict=True))


def as_unknown(value: Any, go: bool) -> Any:
    """The value with each of its templates unknown."""
    results = (_unknown(text, Parameters(), go) for _, text in _templates(value, ()))
    return _replaced(value, lambda: next(results))


def has_unknown(value: Any) -> bool:
    if type(value) in (dict, list):
        return any(map(has_unknown, [*value, *value.values()] if type(value) is dict else value))
    return isinstance(value, Unknown)


def known_part(value: Any) -> Any:
    """The value without its unknown fields, and without each list item that has one."""
    if type(value) is dict:
        pairs = ((key, item) for key, item in value.items() if Unknown not in (type(key), type(item)))
        return {key: known_part(item) for key, item in pairs}
    return [item for item in value if not has_unknown(item)] if type(value) is list else value


def normalized(name: str) -> str:
    return re.sub(r"[^-a-z0-9.]", "-", name.lower())[:253].strip("-.")


def flattened(value: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else enumerate(value):
            yield from flattened(item, f"{prefix}.{key}" if prefix else str(key))
    else:
        yield prefix, printed(value)


def printed(value: Any) -> str:
    """As Go's `%v` prints what was read from JSON, where each number is a float: 1000000 is `1e+06`."""
    if type(value) is dict:
        return "map[" + " ".join(f"{key}:{printed(item)}" for key, item in sorted(value.items())) + "]"
    if type(value) is list:
        return "[" + " ".join(map(printed, value)) + "]"
    if type(value) in (int, float):
        number = Decimal(repr(float(Decimal(value)))).normalize()
        digits, _, exponent = f"{number:e}".partition("e")
        return f"{number:f}" if -4 <= number.adjusted() < 6 else f"{digits}e{int(exponent):+03}"
    return "<nil>" if value is None else str(value).lower() if type(value) is bool else str(value)


def _unknown(text: str, parameters: Parameters, go: bool) -> Unknown:
    if go:
        return Unknown(pattern(text, ARGO_CD, parameters.values))
    return Unknown(_TAG.sub(lambda tag: _tag_value(tag, parameters, "*"), text))


def _tag_value(tag: re.Match[str], parameters: Parameters, otherwise: str) -> str:
    value = parameters.values.get(tag[1].strip()) if tag[2] else tag[0]
    return value if type(value) is str else otherwise


def _templates(value: Any, path: FieldPath) -> Iterator[tuple[FieldPath, str]]:
    """Each key and text that holds a template, in the order in which `_replaced` meets them."""
    if type(value) in (dict, list):
        for step, item in value.items() if type(value) is dict else enumerate(value):
            yield from _templates(step, (*path, step))
            yield from _templates(item, (*path, step))
    elif type(value) is str and "{{" in value:
        yield path, value


def _replaced(value: Any, result: Callable[[], str | Unknown]) -> Any:
    if type(value) is dict:
        return {_replaced(key, result): _replaced(item, result) for key, item in value.items()}
    if type(value) is list:
        return [_replaced(item, result) for item in value]
    return result() if type(value) is str and "{{" in value else value
