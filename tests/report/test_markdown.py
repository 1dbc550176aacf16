import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from crdgate.core.findings import Frame, Result, Skip
from crdgate.report.escaping import prose
from crdgate.report.markdown import render
from tests.report.samples import EVERYTHING, INHERITED, TYPO, WARNING

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *"` `` ``` @team #12 GH-12 deadbeef www.example.com http://example.com".split(),
    *"[a](b) ![a](b) <b> <!-- &amp; **a** _a_".split(),
    *"~~a~~ $a$ :tada: | \\ ( ) . : /close word 1. # > - ===".split(),
    *(" ", "\n", "\n\n", "\u00a0"),
]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


def report_with(text):
    fields = dict.fromkeys(("rule", "target", "file", "kind", "name", "namespace", "message", "help"), text)
    finding = replace(TYPO, frame=Frame(10, (text,), 3), **fields)
    return render(Result(findings=(finding,), skipped=(Skip(reason=text, kind=text),), notes=(text,)))


def markup_and_words(report):
    tokens = [token for block in PARSER.parse(report) for token in block.children or [block]]
    markup = [token.type for token in tokens if token.type not in ("text", "code_inline")]
    return markup, " ".join(token.content for token in tokens if token.type == "text")


@given(TEXTS)
def test_text_from_manifests_cannot_become_markup_a_link_or_a_mention(text):
    markup, words = markup_and_words(report_with(f"a {text}"))
    assert markup == markup_and_words(report_with("plain"))[0]
    assert not re.search(r"[@#/$<&`\\]|\w\.\w|GH-1|deadbeef|:\w+:", words)


def test_prose_stays_readable():
    assert prose("spec.a[0] isn't set (see `b c`), not 3.") == "`spec.a[0]` isn't set (see `b c`), not 3."


def test_new_errors_come_first_and_inherited_findings_last():
    report = render(Result(findings=(INHERITED, WARNING, TYPO)))
    assert report.index("would drop") < report.index("no CRD") < report.index("never closed")


@pytest.mark.parametrize("limit", [400, 1000, 5000, 65_000])
def test_a_report_keeps_within_its_limit_and_counts_what_it_left_out(limit):
    error = replace(TYPO, message="名前 is wrong")
    report = render(replace(EVERYTHING, findings=(INHERITED, WARNING, *[error] * 900)), limit=limit)
    assert limit - 400 < len(report.encode()) <= limit
    assert f"{900 - report.count('**Error:**')} errors, 1 warning, 1 inherited finding" in report
    assert "3 objects not checked" in report


def test_one_huge_message_does_not_crowd_out_the_rest():
    report = render(Result(findings=(replace(TYPO, message="x" * 10**6), WARNING)))
    assert "no CRD is known" in report
    assert "Not shown" not in report
