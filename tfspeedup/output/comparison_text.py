"""The sentences of a comparison, which every form of output shares."""

from collections import Counter
from collections.abc import Iterable, Iterator

from tfspeedup import units
from tfspeedup.records.record import Arm, InstallInfo, Record, ResultChange
from tfspeedup.stats.changes import WORST_FIRST, Comparison, changed_versions
from tfspeedup.stats.configs import Variant
from tfspeedup.stats.instructions import FIRST_CALL, PER_CALL, instructions_of
from tfspeedup.stats.pairs import SMALL_SIZES, DecoratorChange, Pair
from tfspeedup.stats.verdicts import FIRST_LOOK, RULING_OUT_ROUNDS, SCREENING_ROUNDS

COUNT_HEADINGS = ["Verdict", "Case and mode", "Count", "Old", "New", "Change"]
COUNT_ORDER = ("higher", "lower", "unsure", "allowed", "same")
INSTRUCTION_NAMES = {PER_CALL: "instructions", FIRST_CALL: "first-call instructions"}
OUTCOMES = {
    "regression": "Regression",
    "incomplete": "Incomplete comparison",
    "inconclusive": "Inconclusive",
    "clean": "No regression found",
}
FROM_SAME_WEIGHTS = {
    None: "",
    "agrees": ". Keras draws other first weights, and from the same ones the results agree",
    "differs": ". Both sides started from the same weights",
}
STOPS = {"budget": "Its time budget ran out", "interrupt": "It was interrupted"}


def cell_name(record: Record, arm: Arm) -> str:
    return ", ".join(filter(None, [record.title, arm.form, arm.mode]))


def mode_name(arm: Arm) -> str:
    return " ".join(filter(None, [arm.form, arm.mode]))


def install_name(install: InstallInfo) -> str:
    version = install.versions["tensorflow"]
    return install.label if version in install.label else f"{install.label} ({version})"


def versions_text(old: InstallInfo, new: InstallInfo) -> str:
    changed = changed_versions(old, new)
    return ", ".join(f"{name} {before} to {after}" for name, (before, after) in changed.items())


def count_name(count: str) -> str:
    return count.replace("_", " ")


def counts_text(counts: dict[str, list[int]]) -> str:
    return ", ".join(f"{count_name(n)} {old:,} to {new:,}" for n, (old, new) in counts.items())


def count_rows(comparison: Comparison) -> list[list[str]]:
    """The rows under COUNT_HEADINGS, worst first. A mode with no changed count has one row."""
    rows = []
    for change in comparison.count_changes:
        (old, new), name = change.values, cell_name(change.record, change.new)
        size = f"{new / old - 1:+.1%}" if change.count in SMALL_SIZES and old else f"{new - old:+,}"
        rows.append([change.verdict, name, count_name(change.count), f"{old:,}", f"{new:,}", size])
    for pair, work in comparison.instructions:
        sizes = [f"{instructions_of(arm, work.metric):,}" for arm in (pair.old, pair.new)]
        name, what = cell_name(pair.record, pair.new), INSTRUCTION_NAMES[work.metric]
        rows.append([work.verdict, name, what, *sizes, f"{work.ratio().value - 1:+.1%}"])
    same = [pair for pair in comparison.counted if not (pair.changed_counts or pair.instructions)]
    rows += [["same", cell_name(pair.record, pair.new), "all", "", "", ""] for pair in same]
    return sorted(rows, key=lambda row: COUNT_ORDER.index(row[0]))


def count_legend(comparison: Comparison) -> str:
    failing = ["any more traces or compiles"]
    limit = "An op that gets slower or larger changes no count."
    if (threshold := comparison.count_threshold) is not None:
        nodes, calls = (f"{int(round(threshold * size, 6)):,}" for size in SMALL_SIZES.values())
        failing.append(
            f"growth in graph nodes or Python calls of more than {100 * threshold:g}% (and more "
            f"than {nodes} nodes or {calls} calls)"
        )
    if comparison.instruction_thresholds:
        warm, first = (f"{100 * share:g}%" for share in comparison.instruction_thresholds)
        failing.append(f"over {warm} more instructions in a warm call or {first} in the first call")
        limit = "Instructions leave out waiting, cache misses and what more cores would gain."
    return f"Nothing was timed. higher: {', or '.join(failing)}. {limit}"


def headline(comparison: Comparison) -> str:
    verdicts = Counter(change.verdict for change in comparison.changes)
    broken = {id(pair) for pair in comparison.pairs if pair.is_broken}
    broken |= {id(pair) for pair, change in comparison.result_changes if change.is_regression}
    heavier, varying = (
        {id(pair) for pair, found in comparison.instructions if found.verdict == verdict}
        for verdict in ("higher", "unsure")
    )
    numbers: dict[str, int] = {
        "broken": len(broken),
        "with higher counts": len(comparison.count_regressions),
        "with more instructions": len(heavier),
        "worse as written": sum(change.is_regression for change in comparison.decorator_changes),
        "not compared": len(comparison.uncompared),
        "with shared code": len(comparison.shares_changed_code),
        f"that may be {comparison.ratio_to_rule_out - 1:.0%} slower": len(comparison.not_ruled_out),
        "suspected": len(comparison.suspects),
        "with other results": len({id(pair) for pair, _ in comparison.result_changes} - broken),
        "with unchecked results": sum(map(bool, map(unchecked_notes, comparison.pairs))),
        "with unsure instructions": len(varying - heavier),
        "within the limits": sum(
            not (pair.grown_counts or pair.is_broken or pair.new.result_changes)
            for pair in comparison.counted
            if id(pair) not in heavier | varying
            if not any(caveat.is_gap for caveat in pair.record.caveats)
        ),
        **{str(verdict): verdicts[verdict] for verdict in WORST_FIRST},
    }
    counts = ", ".join(f"{count} {what}" for what, count in numbers.items() if count)
    names = f"{install_name(comparison.old)} to {install_name(comparison.new)}"
    means = "instructions" if comparison.instruction_thresholds else "counts"
    scope = f" by {means}" if comparison.counts_only else ""
    outcome = OUTCOMES[comparison.outcome]
    if comparison.result_changes and not comparison.has_regression:
        is_clean = comparison.outcome == "clean"
        outcome = f"Results changed{', and no cost regressed' if is_clean else f'. {outcome}'}"
    stop = f" {STOPS[comparison.stopped]}." if comparison.stopped else ""
    return f"{outcome}{scope} from {names}: {counts}.{stop}"


def unchecked_notes(pair: Pair) -> list[str]:
    return list(dict.fromkeys([*pair.old.limits_of_agreement, *pair.new.limits_of_agreement]))


def findings(comparison: Comparison) -> list[str]:
    return [*_by_case(_about_pairs(comparison)), *_caveats(comparison), *general_notes(comparison)]


def _caveats(comparison: Comparison) -> Iterator[str]:
    for caveat, records in comparison.caveats.items():
        is_general = len(records) == len(comparison.records)
        cases = "" if is_general else f" ({', '.join(record.title for record in records)})"
        yield f"{'Not compared' if caveat.is_gap else 'Caveat'}{cases}: {caveat.text}"


def _by_case(notes: Iterable[tuple[str, Pair, str]]) -> Iterator[str]:
    """Word the notes, and say once what holds for several modes of a case."""
    grouped: dict[tuple[str, str, str], list[str]] = {}
    for label, pair, text in notes:
        grouped.setdefault((label, pair.record.title, text), []).append(mode_name(pair.new))
    for (label, title, text), modes in grouped.items():
        yield f"{label}: {title} ({', '.join(modes)}) {text}"


def _about_pairs(comparison: Comparison) -> Iterator[tuple[str, Pair, str]]:
    uncompared = set(map(id, comparison.uncompared))
    for pair in comparison.pairs:
        if pair.is_broken:
            yield "Broken", pair, _status_text(pair)
        elif id(pair) in uncompared:
            yield "Not compared", pair, _status_text(pair)
        elif pair.old.status != "ok":
            yield "Status", pair, _status_text(pair)
    for pair, change in comparison.result_changes:
        yield "Broken" if change.is_regression else "Results differ", pair, result_text(change)
    for moved in comparison.decorator_changes:
        yield "Worse as written" if moved.is_regression else "As written", moved, _moved_text(moved)
    for pair, times in comparison.not_ruled_out:
        yield "Not ruled out", pair, f"may be up to {times.high - 1:.0%} slower per call"
    for pair, work in comparison.instructions:
        if work.verdict == "unsure":
            what = "a warm call" if work.metric == PER_CALL else "the first call"
            size = units.percent_change(work.ratio())
            yield "Unsure", pair, f"varies between processes. The instructions of {what}: {size}"
    for pair, metric, found in comparison.suspects:
        what = (units.METRIC_NAMES | INSTRUCTION_NAMES)[metric]
        size = units.percent_change(found)
        yield "Suspected", pair, f"seems worse, which is not confirmed: {what}, {size}"
    for pair in comparison.count_regressions:
        yield "Higher counts", pair, f"has {counts_text(pair.grown_counts)}{_who_traces(pair)}"
    for pair in comparison.pairs:
        for note in unchecked_notes(pair):
            yield "Unchecked", pair, f"- {note}"


def _status_text(pair: Pair) -> str:
    old, new = pair.old, pair.new
    gate = pair.record.gate
    lack = "a warm call raised" if gate and gate.counts_only else "too few rounds were timed"
    if gate and gate.stopped and gate.instruction_thresholds:
        lack = "the comparison stopped before it was counted"
    line = new.line if new.reason else old.line
    change = f"was {old.status} and is {new.status}"
    return (
        (f"is {new.status} in both" if old.status == new.status else change)
        + f": {pair.reason or lack}"
        + (f" (at {line})" if line else "")
    )


def _moved_text(change: DecoratorChange) -> str:
    parts = [f"ran as {change.old.mode} before its own tf.function changed"]
    if change.new.status != "ok":
        parts.append(f"is {change.new.status}: {change.reason}")
    if change.grown_counts:
        parts.append(f"has {counts_text(change.grown_counts)}")
    if times := change.ratio:
        low, value, high = (units.number(x, 3) for x in (times.low, times.value, times.high))
        parts.append(f"takes {value}x as long ({low} to {high})")
    if work := change.instruction_ratio:
        parts.append(f"runs {units.number(work.value, 3)}x the instructions")
    return ", and ".join(parts)


def result_text(change: ResultChange) -> str:
    why = FROM_SAME_WEIGHTS[change.from_same_weights]
    if change.absolute is None:
        return f"- {change.text}{why}"
    share = f" ({units.number(100 * change.relative, 2)}%)" if change.relative else ""
    return f"by up to {change.absolute:.3g}{share}; {change.text}{why}"


def _who_traces(pair: Pair) -> str:
    old, new = (
        Counter(a.counts.traces_by_function if a.counts else {}) for a in (pair.old, pair.new)
    )
    if new.total() <= old.total():  # a function that was renamed is not traced more often
        return ""
    names = [f"{name} ({old[name]} to {new[name]})" for name, _ in (new - old).most_common(3)]
    return f"; traced more often: {', '.join(names)}"


def general_notes(comparison: Comparison) -> Iterator[str]:
    old, new = comparison.old, comparison.new
    if any(c.verdict == "slower" and c.new.mode == "eager" for c in comparison.changes):
        yield "Eager mode got slower. That raises the speedup over eager, but is no gain."
    pythons = [install.versions.get("python", "").rpartition(".")[0] for install in (old, new)]
    if pythons[0] != pythons[1]:
        yield (
            f"Python changes too, from {pythons[0]} to {pythons[1]}, and may be the cause of any "
            "difference. To keep it fixed, give two interpreters of one version."
        )
    if {old.cuda_build, new.cuda_build} == {True, False}:
        yield "One TensorFlow is a CPU build and the other a CUDA build, which may differ in speed."
    for side in (install for install in (old, new) if install.inherited):
        yield f"{side.label} inherits {', '.join(map('='.join, side.inherited.items()))}."
    only_configs = old.config != new.config and old.unconfigured_label == new.unconfigured_label
    for record in comparison.records if only_configs else ():
        if Variant(record, new, old).changes_nothing:
            yield (
                f"For {record.title}, TensorFlow has the same settings under {old.config} and "
                f"{new.config}, so this shows nothing of what they do."
            )
        elif Variant(record, new, old).compiles_nothing:
            yield f"For {record.title}, auto_jit found nothing to compile."
    yield f"Dependencies that differ: {versions_text(old, new) or 'none'}."
    gate = comparison.records[0].gate
    for record in comparison.out_of_reach:
        yield f"{record.title} cannot run on this machine, and is left out of the verdict."
    if comparison.has_regression and gate and not gate.explained:
        yield "To find the causes, run it again with --explain."
    rounds = (gate and gate.screening_rounds) or SCREENING_ROUNDS
    if comparison.not_ruled_out:
        rounds = max(rounds, RULING_OUT_ROUNDS)
    more = f"with --rounds {min(3 * rounds, 1000)}"
    if comparison.stopped:
        more = "with a larger --budget" if comparison.stopped == "budget" else "to its end"
    if comparison.is_cut_short:
        yield f"Some times have fewer than the {FIRST_LOOK} rounds that a pass needs."
    if comparison.unsure:
        yield _what_is_left_open(comparison, more)
    if (comparison.not_ruled_out or comparison.suspects) and not comparison.has_regression:
        remedy = (
            "Seed whatever makes the work vary, or compare times."
            if comparison.instruction_thresholds and not comparison.stopped
            else f"Run it again on a quieter machine, or {more}. "
            "To gate without timing, use --instructions or --counts."
        )
        size = f"of {comparison.ratio_to_rule_out - 1:.0%} per call"
        yield (
            f"A slowdown {size if comparison.not_ruled_out else 'past the threshold'} is not ruled "
            f"out, so the comparison does not pass (exit status 3). {remedy} To accept more, "
            "raise --threshold or --cold-threshold."
        )


def _what_is_left_open(comparison: Comparison, more: str) -> str:
    sizes = ", ".join(
        f"{max(0, high - 1):.0%} ({units.METRIC_NAMES[metric]})"
        for metric, high in sorted(comparison.ruled_out.items(), key=lambda item: item[1])
    )
    return (
        f"{len(comparison.unsure)} of {len(comparison.changes)} timings are unsure. For them, only "
        f"slowdowns above these are ruled out: {sizes}. To decide them, run those targets again "
        f"{more}, on a quieter machine, or with higher thresholds."
    )
