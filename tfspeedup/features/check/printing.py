"""Shows the outcome of `check` in the terminal and as JSON."""

import dataclasses
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tfspeedup import units
from tfspeedup.diagnose.findings import finding_text
from tfspeedup.diagnose.words import counted, sentences
from tfspeedup.features.check.advice import Advice, FunctionCounts, arm_in
from tfspeedup.features.check.forecast import Forecast, forecast_text
from tfspeedup.features.check.in_place import wrapping
from tfspeedup.features.check.totals import total_time
from tfspeedup.features.check.verdict import COSTS, MODE_OF, WORTHWHILE, gain
from tfspeedup.output import row_text
from tfspeedup.output.as_json import Json, mode_json, present
from tfspeedup.output.serving_table import OTHER_INPUTS, how_to_serve, print_sizes
from tfspeedup.output.terminal import describe_install, describe_setup, new_table, printable, say
from tfspeedup.stats.summary import Summary, summarise

COLOURS = {"decorate": "green", "compile": "green", "as-saved": "green", "fix-first": "red"}
NAMES = {"eager": "eager", "graph": "a plain graph", "xla": "XLA"}
# By the mode that is recommended, and the one that is written.
ACTIONS: dict[str, dict[str | None, str]] = {
    "eager": {"graph": "Remove @tf.function.", "xla": "Remove @tf.function."},
    "graph": {
        None: "Add @tf.function.",
        "graph": "Keep @tf.function.",
        "xla": "Keep @tf.function, without jit_compile=True.",
    },
    "xla": {
        None: "Use @tf.function(jit_compile=True).",
        "graph": "Use @tf.function(jit_compile=True).",
        "xla": "Keep @tf.function(jit_compile=True).",
    },
}
LEGEND = (
    "As called: time per call for your calls after the first, with any tracing or compiling that "
    "they cause. Once warm: the same calls made again. Speedups are over {}, with 95% intervals."
)


def baseline_name(advice: Advice) -> str:
    return "the saved graph" if advice.record.is_saved_graph else "eager"


def notes_by_mode(advice: Advice) -> Iterator[tuple[str, str]]:
    """Yield why each mode was skipped, and what to beware of in its times."""
    for mode, summary in advice.modes.items():
        arm = summary.arm
        if arm.status == "skipped":
            yield mode, str(arm.reason)
        caveats = row_text.caveats(summary) if advice.record.rounds else []
        yield from ((mode, note) for note in caveats if note not in arm.limits_of_agreement)


def _against(advice: Advice, mode: str, over: str) -> Summary:
    """Return the mode's speedup and break-even, with `over` in the place of eager."""
    arm, baseline = arm_in(advice.record, mode), arm_in(advice.record, over)
    arms = [baseline.model_copy(update={"mode": "eager"}), arm]
    return summarise(advice.record.model_copy(update={"arms": arms}), arm)


def checks_json(checks: Sequence[Advice]) -> Json:
    """Write a case for each size of a model. The top level repeats the gravest, or the first."""
    gravest = max(checks, key=lambda advice: (advice.verdict == "fix-first", advice.eager_failed))
    cases = list(map(advice_json, checks)) if gravest.record.is_model else None
    return advice_json(gravest) | present(cases=cases)


def advice_json(advice: Advice) -> Json:
    record, calls = advice.record, advice.program_calls
    modes = {arm.mode: mode_json(record, arm) for arm in record.arms}
    if (xla := _against(advice, "xla", "graph")).speedup:
        modes["xla"] |= present(speedup_over_graph=xla.speedup)
        modes["xla"]["break_even_calls_over_graph"] = xla.break_even_calls
    for arm in record.arms:
        modes[arm.mode] |= present(total_s=total_time(arm, calls) if calls else None)
    forecast = advice.forecast or Forecast()
    return present(
        verdict=advice.verdict,
        advice=what_to_do(advice),
        findings=[present(**dataclasses.asdict(finding)) for finding in advice.findings],
        forecast=forecast.graph,
        forecast_xla=forecast.xla,
        why_no_forecast=None if forecast.graph else forecast.obstacle,
        compared=advice.coverage.compared,
        not_compared=advice.coverage.not_compared,
        notes=advice.notes,
        functions=[dataclasses.asdict(function) for function in advice.functions],
        modes=modes,
        written=advice.written,
        params=record.params or None,
        model_inputs=record.arms[0].model_inputs,
        program_calls=calls,
        tensorflow=record.installs[0].versions["tensorflow"],
        config=record.installs[0].config,
        rounds=record.rounds,
    )


def _speed(advice: Advice, mode: str, over: str) -> str:
    found = units.times_with_bounds(gain(advice.record, mode, over, advice.program_calls))
    baseline = f"{NAMES[over]}, as written" if over == advice.written else NAMES[over]
    return f"{found} the speed of {baseline}"


def _gains(advice: Advice, mode: str) -> str:
    """Say what the mode gains over the code as written, and over each simpler mode."""
    if not advice.modes["eager"].arm.is_timed:
        return "It does not run without it."
    others = dict.fromkeys([advice.written or "eager", *list(NAMES)[: list(NAMES).index(mode)]])
    # Warm calls flatter a mode that keeps compiling.
    unfit = {mode, *(finding.mode for finding in advice.findings if finding.mode == "xla")}
    rivals = [m for m in others if m not in unfit and advice.modes[m].arm.status == "ok"] or [
        "graph"
    ]
    speeds = ", and ".join(_speed(advice, mode, over) for over in rivals)
    calls = advice.program_calls
    text = f"{f'Over {calls:,} calls it' if calls else 'It'} runs at {speeds}."
    if mode == "eager":
        return text
    over = "graph" if mode == "xla" else "eager"
    summary = _against(advice, mode, over)
    return (
        f"{text} The first call takes {units.seconds(summary.first_call, 2)}; calls to break even "
        f"with {NAMES[over]}: {units.break_even(summary)}."
    )


def _for_a_saved_graph(advice: Advice) -> str:
    record, mode = advice.record, MODE_OF.get(advice.verdict)
    if advice.eager_failed:
        return f"It fails as it was saved. {OTHER_INPUTS if record.is_model else ''}".strip()
    if advice.verdict == "fix-first":
        return "As it was saved, it has the faults below."
    if not mode:
        why = "gave no clear gain or loss" if record.rounds else "agrees with it, but was not timed"
        return f"It is a graph already, and has no eager form. XLA {why}."
    text = f"Serve it {how_to_serve(record, mode)}."
    found = gain(record, "xla", "graph", advice.program_calls)
    if found and arm_in(record, "xla").status == "ok":
        text += f" XLA runs at {units.times_with_bounds(found)} the speed of the saved graph."
    return text


def what_to_do(advice: Advice) -> str:
    if advice.forecast and advice.is_only_a_forecast:
        forecast = forecast_text(advice.forecast, "as a graph")
        return f"{forecast} Whether it can be decorated was not checked."
    forecast = forecast_text(advice.forecast, "once fixed") if advice.forecast else ""
    return sentences(_action(advice), _conditions(advice), _withheld_gain(advice), forecast)


def _conditions(advice: Advice) -> str | None:
    is_new_graph = advice.verdict in ("decorate", "compile", "unsure") and not advice.written
    conditions = advice.coverage.conditions if is_new_graph else []
    return f"A graph is right only if {', and if '.join(conditions)}." if conditions else None


def _withheld_gain(advice: Advice) -> str | None:
    """Name XLA's gain, since only the user can tell whether what XLA takes away matters."""
    has_faults = any(f.mode != "eager" and f.kind not in COSTS for f in advice.findings)
    if advice.coverage.unverified_modes != {"xla"} or has_faults or advice.record.is_saved_graph:
        return None
    gains = (gain(advice.record, "xla", over, advice.program_calls) for over in ("eager", "graph"))
    if not all(found and found.low > WORTHWHILE for found in gains):
        return None
    return (
        f"XLA runs at {_speed(advice, 'xla', 'graph')}. Use it only if you do not need what is "
        "listed as not compared."
    )


def _action(advice: Advice) -> str:
    written, mode = advice.written, MODE_OF.get(advice.verdict)
    if advice.record.is_saved_graph:
        return _for_a_saved_graph(advice)
    if advice.record.is_model and mode:
        return f"Serve it {how_to_serve(advice.record, mode)}. {_gains(advice, mode)}"
    if advice.record.is_model and advice.eager_failed:
        return f"It fails eagerly, so there is nothing to compare with. {OTHER_INPUTS}"
    if advice.keras_step and mode:
        return (
            f"Leave it undecorated. Its work is done by {advice.keras_step}, which Keras has "
            "compiled already."
        )
    if mode == "eager" and not written:
        over = f"Over {advice.program_calls:,} calls a" if advice.program_calls else "A"
        return f"Leave it undecorated. {over} graph runs at {_speed(advice, 'graph', 'eager')}."
    if mode:
        current = written or "eager"
        ends_faults = mode != current and any(f.mode == current for f in advice.findings)
        why = f" That also ends what is listed below for {current}." if ends_faults else ""
        action = ACTIONS[mode][written]
        if advice.wrap and not written:
            action = f"Wrap it, and call the result: `{wrapping(advice.wrap, mode)}`."
        return f"{action}{why} {_gains(advice, mode)}"
    if advice.verdict == "fix-first" and advice.fails_in_place:
        return (
            "It goes wrong with @tf.function above its `def`. What is compared and timed below "
            "is a tf.function that wraps it from outside."
        )
    if advice.verdict == "fix-first":
        in_graph = any(f.mode == "graph" and f.kind not in COSTS for f in advice.findings)
        where = "Under @tf.function" if in_graph and not written else "As written"
        return f"{where} it has the faults below. Fix them, then check again."
    if advice.eager_failed:
        return "It fails undecorated, so there is nothing to compare with."
    if "graph" in advice.coverage.unverified_modes:
        return "It gives no value to compare, so nothing shows that a graph does the same work."
    if any((finding.kind, finding.mode) == ("leak", "eager") for finding in advice.findings):
        return "Undecorated it leaks. Under @tf.function it does not, but no gain was measured."
    if not advice.record.rounds:
        form = f"`{wrapping(advice.wrap, 'graph')}`" if advice.wrap else "@tf.function"
        return f"No fault stands in the way of {form}. Whether it gains was not timed."
    choice = "keep what is written" if written else "choose by convenience"
    return f"No clear gain or loss was measured for a plain graph, so {choice}."


def _times_table(advice: Advice) -> Table:
    calls = advice.program_calls
    headings = [
        "First\ncall",
        "As\ncalled",
        "Speedup\nas called",
        "Once\nwarm",
        "Speedup\nonce warm",
    ]
    if calls:
        headings.append(f"{calls:,}\ncalls")
    table = new_table(["Mode"], [*headings, "Traces"])
    for mode, summary in advice.modes.items():
        arm = summary.arm
        table.add_row(
            mode,
            units.seconds(summary.first_call, 2),
            units.seconds(summary.as_called, 2),
            units.times(summary.as_called_speedup),
            units.seconds(summary.steady),
            units.times_with_bounds(summary.speedup) if arm.status == "ok" else arm.status,
            *([units.seconds(total_time(arm, calls), 2)] if calls else []),
            str(arm.counts.traces) if arm.counts and mode != "eager" else "",
        )
    return table


def _counts_table(advice: Advice) -> Table:
    table = new_table(["Mode", "Status"], ["Traces", "XLA compiles"])
    for arm in advice.record.arms:
        counts = (arm.counts.traces, arm.counts.xla_compiles) if arm.counts else ()
        table.add_row(arm.mode, arm.status, *map(str, counts if arm.mode != "eager" else ()))
    return table


def _print_section(console: Console, heading: str, text: str) -> None:
    say(console, f"\n{heading}", "bold")
    console.print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))


def _counts_text(function: FunctionCounts) -> str:
    counts = [counted(function.calls, "call"), counted(function.traces, "trace")]
    if function.xla_compiles:
        counts.append(counted(function.xla_compiles, "XLA compile"))
    return f"{function.name}: {', '.join(counts)}"


def print_checks(console: Console, checks: Sequence[Advice]) -> None:
    for advice in checks:
        if advice is not checks[0]:
            console.print()
        print_advice(console, advice)
    records = [advice.record for advice in checks]
    if records[0].is_model and not checks[0].is_only_a_forecast:
        choices = {advice.record.params["batch"]: MODE_OF.get(advice.verdict) for advice in checks}
        print_sizes(console, records, records[0].installs[0].label, choices)


def print_advice(console: Console, advice: Advice) -> None:
    record, covered = advice.record, advice.coverage
    if advice.is_only_a_forecast:
        say(console, f"{record.title}: forecast", "bold")
        console.print(Text(printable(what_to_do(advice))))
        return
    say(
        console,
        f"{record.title}: {advice.verdict}",
        f"bold {COLOURS.get(advice.verdict, 'yellow')}",
    )
    console.print(Text(what_to_do(advice)))
    for finding in advice.findings:
        _print_section(console, f"{finding.kind} ({finding.mode})", finding_text(finding))
    sections = {
        "Compared": covered.compared,
        "Not compared": covered.not_compared,
        "tf.functions that it calls": list(map(_counts_text, advice.functions)),
        "Notes": advice.notes,
    }
    for heading, items in sections.items():
        if items:
            _print_section(console, heading, "\n".join(f"- {item}" for item in items))
    console.print()
    console.print(_times_table(advice) if record.rounds else _counts_table(advice))
    notes = [f"{mode}: {note}." for mode, note in notes_by_mode(advice)]
    if record.rounds:
        notes += [LEGEND.format(baseline_name(advice)), f"{describe_setup(record)}."]
    else:
        notes.append(f"{describe_install(record.installs[0])}, untimed.")
    console.print(Text("\n" + printable("\n".join(notes)), "dim"))
