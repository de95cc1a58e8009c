"""The sentences that say why something changed, which every form of output shares."""

from collections.abc import Iterator
from dataclasses import dataclass

from tfspeedup import units
from tfspeedup.output.comparison_text import mode_name
from tfspeedup.records.record import Arm, Cause, Crossing, Explanation, Place
from tfspeedup.stats.changes import Comparison
from tfspeedup.stats.instructions import INSTRUCTION_METRICS, PER_CALL
from tfspeedup.stats.summary import warm_share

EVIDENCE = {
    "crossing": "the change follows it when versions are crossed",
    "elimination": "nothing else differs",
    "profile": "most of the change is in its code, but no crossing could confirm that",
}
SUBJECTS = {"counts": "has higher counts", "status": "broke", "results": "gives other results"}
MAX_NAMED_PACKAGES = 3
# In one line, a cause with less of the change would be taken for all of it.
LEAST_NAMED_SHARE = 0.25
OWN_CODE = "the code under test"


@dataclass(frozen=True)
class Story:
    """One explanation, in words. It stands for every mode of which the same would be said."""

    title: str
    summary: str
    explanation: Explanation

    @property
    def details(self) -> list[str]:
        return _details(self.explanation)


def without_blind_profiles(found: Explanation) -> Explanation:
    """Drop a profile whose total did not move the way that the cost did, and the causes from it."""
    if found.about in ("status", "results"):
        return found
    totals = [flame.frames[0][5:7] for flame in found.flames]
    is_blind = [old == new or (new < old) != found.is_improvement for old, new in totals]
    flames = [flame for flame, blind in zip(found.flames, is_blind, strict=True) if not blind]
    if not any(flame.unit == "seconds" and flame not in flames for flame in found.flames):
        return found.model_copy(update={"flames": flames})
    causes = [cause for cause in found.causes if cause.kind != "function"]
    notes = [*found.notes, "A profile of its Python did not show the change, and is left out."]
    return found.model_copy(update={"flames": flames, "causes": causes, "notes": notes})


def share_text(share: float) -> str:
    """Noise, or another part that moved the other way, can put a share past all or none."""
    return f"{min(max(share, 0), 1):.0%}"


def stories(comparison: Comparison) -> list[Story]:
    """Words each explanation. Regressions come first."""
    grouped: dict[tuple[object, ...], tuple[Explanation, list[str]]] = {}
    for pair in comparison.pairs:
        for found in map(without_blind_profiles, pair.new.explanations):
            said = blame_text(found), *map(cause_text, found.causes), *_details(found)
            key = found.is_improvement, pair.record.title, _what(found), said
            grouped.setdefault(key, (found, []))[1].append(mode_name(pair.new))
    improvements_last = sorted(grouped.items(), key=lambda item: item[1][0].is_improvement)
    return [
        Story(f"{title} ({', '.join(modes)}) {what}", blame_text(found), found)
        for (_, title, what, _), (found, modes) in improvements_last
    ]


def _what(found: Explanation) -> str:
    if found.about in INSTRUCTION_METRICS:
        call = "a warm call" if found.about == PER_CALL else "its first call"
        return f"runs {'fewer' if found.is_improvement else 'more'} instructions in {call}"
    direction = "faster" if found.is_improvement else "slower"
    return SUBJECTS.get(found.about) or f"is {direction} ({units.METRIC_NAMES[found.about]})"


def _package_text(found: Explanation) -> str:
    old, new = found.versions or ("", "")
    return (found.package or OWN_CODE) + (f" {old} to {new}" if old != new else "")


def blame_text(found: Explanation) -> str:
    if not found.evidence:
        return "No single package could be shown to cause it."
    return f"Due to {_package_text(found)}: {EVIDENCE[found.evidence]}."


def place_text(place: Place) -> str:
    return f"{place.file}:{place.line}" if place.file else ""


def is_whole_function(op: Cause) -> bool:
    """Whether it is the one op as which XLA runs a function, perhaps under that one's name."""
    return "Xla" in op.function or op.function.startswith("__inference_")


def warm_call_note(old: Arm, new: Arm) -> str | None:
    """Say so if a first call changed because every call did, and not by tracing or compiling."""
    if (share := warm_share(old, new)) < 0.5:
        return None
    return f"Every call has {share:.0%} of this change, so its cause is that of the time per call."


def cause_text(cause: Cause) -> str:
    """One sentence, without the share and the lines of source."""
    change = " to ".join(f"{number:,}" for number in cause.calls)
    where = f" ({place_text(cause)})" if cause.file else ""
    detail = f": {cause.detail}" if cause.detail else ""
    if cause.kind in ("trace", "compile"):
        return f"{cause.function}{where} goes from {change} {cause.kind}s{detail}"
    if cause.kind == "op" and is_whole_function(cause):
        return "the compiled function as a whole, in which XLA hides the single ops"
    if cause.kind == "op":
        maker = f", from {cause.caller.function}{where}" if cause.caller else ""
        counts = f", {change}" if cause.calls[0] != cause.calls[1] else ""
        return f"op {cause.function}{counts}{maker}{detail}"
    if cause.kind == "native":
        return f"{cause.function}, {change} instructions{detail}{where}"
    if cause.kind == "function":
        calls = f", {change} calls" if cause.calls[0] != cause.calls[1] else ""
        return f"{cause.function}{where}{calls}{detail}"
    return f"{cause.function}{where}{' raises' if cause.kind == 'raises' else ''}{detail}"


def source_lines(cause: Cause) -> list[tuple[str, str]]:
    """A few words, and the line of code that they introduce."""
    lines = [("at", cause.source)] if cause.source else []
    if (caller := cause.caller) and cause.kind != "op" and caller.source:
        lines.append((f"called by {caller.function} ({place_text(caller)})", caller.source))
    return lines


def crossing_text(crossing: Crossing) -> str:
    names = [
        f"{name} {old} to {new}" for name, (old, new) in crossing.packages.items() if old != new
    ]
    if len(names) > MAX_NAMED_PACKAGES:
        names[2:] = [f"{len(names) - 2} packages that they need"]
    moved = ", ".join(names) or crossing.package or OWN_CODE
    if crossing.share is None:
        return f"Not crossed: {moved}. {crossing.reason}"
    verdict = {True: "follows", False: "does not follow", None: "may or may not follow"}
    said = f"the change {verdict[crossing.follows]} ({share_text(crossing.share)} of it)"
    caveat = f" {crossing.reason}" if crossing.reason else ""
    return f"Crossed {moved}, with all else from {crossing.base}: {said}.{caveat}"


def _details(found: Explanation) -> list[str]:
    remedies = dict.fromkeys(f"Remedy: {cause.remedy}" for cause in found.causes if cause.remedy)
    lines = [*remedies, *map(crossing_text, found.crossings), *found.notes]
    return lines if found.causes or found.notes else [*lines, "No function, line or op shows why."]


def story_lines(story: Story) -> Iterator[str]:
    yield f"  {story.summary}"
    for cause in story.explanation.causes:
        yield f"  {share_text(cause.share):>4} {cause_text(cause)}"
        yield from (f"         {words}: {code}" for words, code in source_lines(cause))
    yield from (f"  {line}" for line in story.details)


def one_line(found: Explanation) -> str | None:
    """Names the package and the main causes, with how much of the change they account for."""
    whole = "the change in its counts" if found.about == "counts" else "the change"
    main = [cause for cause in found.causes[:2] if cause.share >= LEAST_NAMED_SHARE]
    said = "; ".join(f"{_from_its_caller(c)} ({share_text(c.share)} of {whole})" for c in main)
    if found.causes and not main:
        said = f"no function or op accounts for more than {found.causes[0].share:.0%} of {whole}"
    return ": ".join(filter(None, [found.evidence and _package_text(found), said])) or None


def _from_its_caller(cause: Cause) -> str:
    """Word a cause. A function that is only called more often has not changed: its caller has."""
    old, new = cause.calls
    if not (cause.kind == "function" and cause.caller and old != new):
        return cause_text(cause)
    where = f" ({place_text(cause.caller)})" if cause.caller.file else ""
    if old and new:
        often = f"{'more' if new > old else 'less'} often, {old:,} to {new:,} times in all"
        return f"{cause.caller.function}{where} calls {cause.function} {often}"
    return f"{cause.caller.function}{where} {'now' if new else 'no longer'} calls {cause.function}"
