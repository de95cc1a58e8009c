"""The recommended code of a workload, beside another way to write it."""

import difflib
import functools
import re
from dataclasses import dataclass

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tfspeedup.features.site.row_code import RowCode, row_code
from tfspeedup.features.site.views import SubjectView
from tfspeedup.stats.choice import row_to_use
from tfspeedup.stats.summary import Summary


@dataclass(frozen=True)
class Listing:
    heading: str
    row: Summary
    program: RowCode
    changed_lines: tuple[int, ...] = ()


@functools.cache
def highlighted(source: str, marked: tuple[int, ...] = ()) -> Markup:
    """Colour code, with a block for each line, so that a long one wraps under its indentation."""
    lines = highlight(source, PythonLexer(), HtmlFormatter(nowrap=True)).splitlines()
    block = Markup('<span class="line{}" style="--indent:{}ch">{}\n</span>')
    return Markup("").join(
        block.format(
            " changed" if number in marked else "", len(plain) - len(plain.lstrip()), Markup(line)
        )
        for number, (plain, line) in enumerate(zip(source.splitlines(), lines, strict=False))
    )


def listings(subject: SubjectView) -> tuple[list[Listing], list[Listing]]:
    """Returns the two listings that answer the workload's question, and then the rest.

    Code that has changed since it was measured gets none. Nor does a user's workload, whose page
    shows its source whole.
    """
    if not (subject.workload and subject.is_built_in) or subject.headline.outdated:
        return [], []
    plain = [
        Listing("", row, row_code(subject.workload, subject.record.params, row.arm))
        for row in subject.answer.rows
    ]
    pair = [
        (heading, listing)
        for heading, row in _contrast(subject)
        for listing in plain
        if listing.row is row
    ]
    if len(pair) < 2:
        return [], plain
    shown = [
        Listing(heading, ours.row, ours.program, _differing_lines(ours, theirs))
        for (heading, ours), (_, theirs) in zip(pair, reversed(pair), strict=True)
    ]
    return shown, [listing for listing in plain if all(listing.row is not s.row for s in shown)]


def _contrast(subject: SubjectView) -> list[tuple[str, Summary | None]]:
    """The recommended row, and the one that is most worth setting beside it."""
    answer, other = subject.answer, subject.main_alternative
    rivals = [other.row, other.advised] if other else []
    rivals += filter(None, [answer.baseline, answer.best])
    if not (used := row_to_use(answer)):
        return [("No clear choice", row) for row in rivals[:2]]
    return [
        ("Recommended", used),
        ("In place of", next((r for r in rivals if r is not used), None)),
    ]


def _differing_lines(ours: Listing, theirs: Listing) -> tuple[int, ...]:
    """The numbers of our lines that the other lacks, or that choose between the two forms."""
    lines = ours.program.main.splitlines()
    edits = difflib.SequenceMatcher(None, lines, theirs.program.main.splitlines()).get_opcodes()
    edited = {n for kind, start, end, *_ in edits if kind != "equal" for n in range(start, end)}
    if ours.row.arm.form != theirs.row.arm.form:
        edited |= {n for n, line in enumerate(lines) if re.search(r"\bform\b(?!:)", line)}
    return tuple(
        number for number in sorted(edited) if lines[number] and "print_times" not in lines[number]
    )
