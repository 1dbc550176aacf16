"""Has helm evaluate one set's templates, many in a run, in a chart that holds nothing else."""

import base64
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from crdgate.core.cache import cache_key, read_cached, write_cached
from crdgate.core.findings import FieldPath, Problem
from crdgate.core.limits import Limits
from crdgate.render.go_templates.dialects import HELPERS, Dialect
from crdgate.render.go_templates.translation import InvalidTemplate, Template, literal
from crdgate.render.model import Rendered
from crdgate.render.process import RendererMissing, RenderFailed, renderer_identity, run_renderer, stage
from crdgate.source.objects import Manifest

Job = tuple[str, dict[str, Any]]  # a template, and its parameters

_RESULT = re.compile(rb'^job(\d+): "(.*)"', re.MULTILINE)
_CALL = re.compile(r"set/templates/(\d+)\.yaml:(\d+)")
_SYNTAX_ERROR = re.compile(r"parse error (?:at|in) \(set/templates/_(\d+)[:\d]*\): (.*)")
_CAUSE = re.compile(r"(?:.*(?:execution error at \(\S+\)|>):\s)?(.*?)(?:Use --debug flag.*)?", re.DOTALL)
_MAX_CAUSE_LENGTH = 300


class TemplateError(Exception):
    """A template fails, or passes a limit, in which case `text` is empty."""

    def __init__(self, cause: str, text: str = "", is_syntax_error: bool = False) -> None:
        super().__init__(" ".join(cause.split())[:_MAX_CAUSE_LENGTH])
        self.text, self.is_syntax_error = text, is_syntax_error


class Evaluator:
    """All its runs together are held to the time limit of one render."""

    def __init__(self, dialect: Dialect, limits: Limits) -> None:
        self.dialect, self._limits, self._seconds = dialect, limits, 0.0
        self._templates: dict[str, Template] = {}

    def template(self, text: str) -> Template:
        if text not in self._templates:
            try:
                self._templates[text] = Template(text, self.dialect)
            except InvalidTemplate as error:
                raise TemplateError(str(error), text, is_syntax_error=True) from None
        return self._templates[text]

    def evaluate(self, jobs: Sequence[Job]) -> list[str]:
        """Raises `TemplateError` for the first that fails, or `RendererMissing` if one needs helm."""
        plain = [self.template(text).substituted(parameters) for text, parameters in jobs]
        hard = {index: job for index, job in enumerate(jobs) if plain[index] is None}
        results = self._run(hard, execute=True) if hard else {}
        return [results[index] if text is None else text for index, text in enumerate(plain)]

    def check_syntax(self, texts: Iterable[str]) -> None:
        """For templates whose parameters are unknown, which is reported already, so that helm may be missing."""
        hard: list[Job] = [(text, {}) for text in dict.fromkeys(texts) if not self.template(text).is_plain]
        try:
            if hard:
                self._run(dict(enumerate(hard)), execute=False)
        except RendererMissing:
            return

    def _run(self, jobs: Mapping[int, Job], execute: bool) -> dict[int, str]:
        files = {"Chart.yaml": "{apiVersion: v2, name: set, version: 1.0.0}", "templates/_helpers": HELPERS}
        names: dict[tuple[str, int], int] = {}  # each template is named after its first job
        by_parameters: dict[int, list[int]] = {}
        calls = {}
        for index, (text, parameters) in jobs.items():
            name = names.setdefault((text, id(parameters) if self.dialect.root else 0), index)
            if name == index:
                try:
                    files[f"templates/_{name}"] = self.template(text).for_helm(f"{name}/", parameters)
                except InvalidTemplate as error:
                    raise TemplateError(str(error), text, is_syntax_error=True) from None
            calls[index] = f'job{index}: "{{{{ include "set/templates/_{name}" $dot | b64enc }}}}"'
            by_parameters.setdefault(id(parameters), []).append(index)
        groups = list(by_parameters.values()) if execute else []
        for number, group in enumerate(groups):
            dot = "first list" if self.dialect.root else literal(jobs[group[0]][1], self.dialect)
            files[f"templates/{number}.yaml"] = "\n".join([f"{{{{ $dot := {dot} }}}}", *map(calls.__getitem__, group)])
        try:
            output = self._helm({f"set/{path}": text.encode(errors="replace") for path, text in files.items()})
        except RenderFailed as error:
            raise _template_error(str(error), jobs, groups) from None
        return {int(job): base64.b64decode(text).decode(errors="replace") for job, text in _RESULT.findall(output)}

    def _helm(self, files: dict[str, bytes]) -> bytes:
        key = cache_key(renderer_identity("helm"), *(part for file in files.items() for part in file))
        if (output := read_cached("helm", key)) is None:
            allowed, start = self._limits.render_seconds, time.monotonic()
            if self._seconds > allowed:
                raise RenderFailed(f"helm did not finish within {allowed:g} seconds")
            with stage(files) as folder:
                output = run_renderer("helm", ["template", "set", "./set"], folder, self._limits.for_short_run())
            self._seconds += time.monotonic() - start
            write_cached("helm", key, output)
        return output


def helm_is_missing(error: RendererMissing, manifest: Manifest, path: FieldPath, into: Rendered) -> None:
    message = f"{error}, so the templates of {into.entry} were not evaluated."
    advice = "Install helm 3 or 4 and put it on PATH."
    into.findings.append(manifest.finding(Problem("render.unavailable", path, message, advice)))
    into.skip("render-failed", "helm is not installed", manifest.origin.file)


def _template_error(stderr: str, jobs: Mapping[int, Job], groups: list[list[int]]) -> TemplateError:
    if call := _CALL.search(stderr.partition("): ")[0]):
        cause = _CAUSE.fullmatch(stderr)
        assert cause
        text = jobs[groups[int(call[1])][max(int(call[2]) - 2, 0)]][0]
        return TemplateError(re.sub(r'(?<=template ")\d+/', "", cause[1]), text)
    if syntax := _SYNTAX_ERROR.search(stderr):
        return TemplateError(syntax[2].partition(" started at ")[0], jobs[int(syntax[1])][0], is_syntax_error=True)
    return TemplateError(stderr.removeprefix("Error: "))
