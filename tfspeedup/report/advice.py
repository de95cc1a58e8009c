"""The outcome of `check`, for the terminal and as JSON."""

import dataclasses

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from tfspeedup.advice.findings import Advice
from tfspeedup.report.as_json import Json, mode_json, present
from tfspeedup.report.terminal import describe_setup, new_table, printable, say
from tfspeedup.stats import units
from tfspeedup.stats.summary import Summary

COLOURS = {"decorate": "green", "compile": "green", "fix-first": "red"}
LEGEND = (
    "As called: time per call for your calls after the first, with any tracing or compiling that "
    "they cause. Once warm: the same calls made again. Speedups are over eager, with 95% intervals."
)


def advice_json(advice: Advice) -> Json:
    record = advice.record
    return present(
        verdict=advice.verdict,
        findings=[present(**dataclasses.asdict(finding)) for finding in advice.findings],
        modes={arm.mode: mode_json(record, arm) for arm in record.arms},
        written=advice.written,
        tensorflow=record.installs[0].versions["tensorflow"],
        rounds=record.rounds,
    )


def _gain(summary: Summary) -> str:
    if not summary.speedup:
        return "It does not run without it."
    return (
        f"It runs at {units.times_with_bounds(summary.speedup)} the speed of eager. The first call "
        f"takes {units.seconds(summary.first_call, 2)}; calls to break even: "
        f"{units.break_even(summary)}."
    )


def what_to_do(advice: Advice) -> str:
    modes, written = advice.modes, advice.written
    match advice.verdict:
        case "decorate":
            action = {None: "Add @tf.function.", "graph": "Keep @tf.function."}.get(
                written, "Keep @tf.function, without jit_compile=True."
            )
            return f"{action} {_gain(modes['graph'])}"
        case "compile":
            action = "Keep" if written == "xla" else "Use"
            return f"{action} @tf.function(jit_compile=True). {_gain(modes['xla'])}"
        case "keep-eager":
            action = "Remove @tf.function." if written else "Leave it undecorated."
            speedup = units.times_with_bounds(modes["graph"].speedup)
            return f"{action} A graph runs at {speedup} the speed of eager."
        case "fix-first":
            return "Under @tf.function it has the faults below. Fix them, then check again."
    if advice.eager_failed:
        return "It fails undecorated, so there is nothing to compare with."
    return "No clear gain or loss was measured, so choose by convenience."


def print_advice(console: Console, advice: Advice) -> None:
    colour = COLOURS.get(advice.verdict, "yellow")
    say(console, f"{advice.record.workload}: {advice.verdict}", f"bold {colour}")
    console.print(Text(what_to_do(advice)))
    for finding in advice.findings:
        say(console, f"\n{finding.kind} ({finding.mode})", "bold")
        text = finding.message + (f"\nRemedy: {finding.remedy}" if finding.remedy else "")
        console.print(Padding(Text(printable(text)), (0, 0, 0, 2), expand=False))
    headings = [
        "First\ncall",
        "As\ncalled",
        "Speedup\nas called",
        "Once\nwarm",
        "Speedup\nonce warm",
    ]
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
            str(arm.counts.traces) if arm.counts and mode != "eager" else "",
        )
    console.print()
    console.print(table)
    caveats = dict.fromkeys(
        f"{mode}: {caveat}." for mode, summary in advice.modes.items() for caveat in summary.caveats
    )
    skipped = [f"{a.mode}: {a.reason}." for a in advice.record.arms if a.status == "skipped"]
    notes = [*skipped, *caveats, LEGEND, f"{describe_setup(advice.record)}."]
    console.print(Text("\n" + printable("\n".join(notes)), "dim"))
