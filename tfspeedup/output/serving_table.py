"""A saved model's figures for each batch size, and the mode to serve it in."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Console
from rich.text import Text

from tfspeedup import units
from tfspeedup.errors import printable
from tfspeedup.modes import RIVAL_RUNTIMES, RUNNERS
from tfspeedup.output.terminal import new_table, say
from tfspeedup.records.record import CALLS_FOR_P99, Record
from tfspeedup.stats.answers import answer_for
from tfspeedup.stats.changes import Comparison
from tfspeedup.stats.estimates import estimate
from tfspeedup.stats.serving import mode_to_serve, serving

KERAS_CALL = "model(x, training=False)"
HOW_TO_SERVE = {
    "eager": f"eagerly, as {KERAS_CALL}",
    "graph": f"as a graph, with tf.function around {KERAS_CALL}",
    "xla": f"under XLA, with tf.function(jit_compile=True) around {KERAS_CALL}",
}
HOW_TO_SERVE_A_GRAPH = {
    "graph": "as the graph that was saved",
    "xla": "under XLA, with tf.function(jit_compile=True) around the loaded function",
}
EACH_SHAPE = "{} again for each new shape, so pad requests to a few sizes."
OTHER_INPUTS = "If these inputs will not do, give real ones with --inputs FILE.npz."
OTHER_RUNTIMES = ("ONNX Runtime", "OpenVINO", "TensorRT")
TOO_FEW = "too few calls"

Choices = Mapping[int, str | None]
"""The mode to serve each batch size in. None where the figures show none."""


def how_to_serve(record: Record, mode: str) -> str:
    if mode in RIVAL_RUNTIMES:
        return RUNNERS[mode].how_to_serve
    return (HOW_TO_SERVE_A_GRAPH if record.is_saved_graph else HOW_TO_SERVE)[mode]


def same_outputs(comparison: Comparison) -> Iterator[str]:
    """Names the modes of each saved model whose outputs were all compared, and agree."""
    for record in (record for record in comparison.records if record.is_model):
        same = [
            pair.new
            for pair in comparison.pairs
            if pair.record is record and pair.is_timed and not pair.new.result_changes
            if not (pair.old.limits_of_agreement or pair.new.limits_of_agreement)
        ]
        if same:
            modes = ", ".join(arm.mode for arm in same)
            inputs = same[0].model_inputs
            yield f"Same outputs, up to rounding: {record.title} ({modes}) on {inputs}"


def print_serving(console: Console, records: Sequence[Record]) -> None:
    """Print the serving table of each saved model among these records."""
    by_model = defaultdict(list)
    for record in (record for record in records if record.is_model):
        for install in record.installs:
            by_model[record.workload, install.label].append(record)
    for (_, label), sizes in by_model.items():
        choices = {r.params["batch"]: mode_to_serve(answer_for(r, label)) for r in sizes}
        print_sizes(console, sizes, label, choices)


def print_sizes(console: Console, sizes: Sequence[Record], install: str, choices: Choices) -> None:
    """Print one model's table and advice. `sizes` holds its record for each batch size."""
    under = f" under {install}" if len(sizes[0].installs) > 1 else ""
    name = sizes[0].workload + under
    table = new_table(["Batch", "Mode"], ["Rows per second", "Median", "99th pct.", "First call"])
    lacks_a_tail = False
    for record in sizes:
        for arm in (arm for arm in record.arms if arm.install == install):
            cells: list[str] = [arm.status]
            if found := serving(record, arm):
                lacks_a_tail |= found.p99_s is None
                rate = found.rows_per_s
                cells = [
                    units.with_range(units.number, rate),
                    units.seconds(found.median_s),
                    units.seconds(found.p99_s) or TOO_FEW,
                    units.seconds(estimate(arm, "first_call_s"), 2),
                ]
            differs = " (differs)" if arm.status == "differs" else ""
            table.add_row(str(record.params["batch"]), arm.mode + differs, *cells)
    say(console, f"\nServing {name}", "bold")
    if any(record.rounds for record in sizes):
        console.print(table)
    inputs = next(filter(None, (arm.model_inputs for arm in sizes[0].arms)), None)
    notes = [f"Inputs at batch {sizes[0].params['batch']}: {inputs}."] if inputs else []
    arms = [arm for record in sizes for arm in record.arms if arm.install == install]
    rivals = [arm for arm in arms if arm.mode in RIVAL_RUNTIMES]
    notes += dict.fromkeys(f"{arm.mode}: {arm.reason}." for arm in rivals if arm.reason)
    missing = [] if any(arm.is_timed for arm in rivals) else ["LiteRT"]
    if not missing:
        versions = next(each.versions for each in sizes[0].installs if each.label == install)
        own = versions.get("ai-edge-litert")
        interpreter = f"ai-edge-litert {own}" if own else "TensorFlow's own interpreter"
        threads = next(arm.settings["threads"] for arm in rivals if arm.is_timed)
        notes.append(f"litert ran on {interpreter}, with threads={threads} like the other modes.")
    notes.append(f"Not measured: {', '.join([*missing, *OTHER_RUNTIMES])}, or a quantised model.")
    if lacks_a_tail:
        notes.append(f"A 99th percentile needs {CALLS_FOR_P99} calls, which more rounds give.")
    for note in notes:
        console.print(Text(printable(note), "dim"))
    for sentence in _advice(name, sizes, install, choices):
        say(console, sentence, "bold")


def _advice(name: str, sizes: Sequence[Record], install: str, choices: Choices) -> Iterator[str]:
    if not any(arm.is_timed for record in sizes for arm in record.arms if arm.install == install):
        did_load = any(a.model_inputs for r in sizes for a in r.arms if a.install == install)
        yield f"{name} ran in no mode. {OTHER_INPUTS if did_load else 'It did not load.'}"
        return
    if "xla" in choices.values():
        yield EACH_SHAPE.format("XLA compiles")
    elif "graph" in choices.values() and not sizes[0].is_saved_graph:
        yield EACH_SHAPE.format("tf.function traces")
    by_mode = defaultdict(list)
    for size, mode in choices.items():
        by_mode[mode].append(str(size))
    if unclear := by_mode.pop(None, None):
        yield f"At batch {', '.join(unclear)}, no mode is advised, since none was shown to be best."
    for mode, batches in by_mode.items():
        yield f"At batch {', '.join(batches)}, serve {name} {how_to_serve(sizes[0], str(mode))}."
