"""The table and the sentences that compare the configurations of a run."""

import itertools
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from tfspeedup import units
from tfspeedup.errors import printable
from tfspeedup.output.comparison_text import mode_name, result_text
from tfspeedup.output.terminal import new_table, say
from tfspeedup.records.record import Record
from tfspeedup.stats.configs import Variant, clearly_better, variants

LEGEND = "The speed of each row under each configuration, over that under {}. Above 1x is faster."


def print_configs(console: Console, records: Sequence[Record]) -> None:
    for record in records:
        for _, group in itertools.groupby(variants(record), lambda v: v.baseline.label):
            rivals = list(group)
            baseline = rivals[0].baseline
            say(console, f"\nConfigurations of {record.title} under {baseline.label}", "bold")
            table = new_table(["Configuration", "Row"], ["Speed"])
            for variant in (each for each in rivals if not each.changes_nothing):
                for _, arm in variant.arms:
                    speed = units.times_with_bounds(variant.speed(arm.form, arm.mode))
                    cells = variant.install.config, mode_name(arm), speed or arm.status
                    table.add_row(*(Text(printable(cell)) for cell in cells))
            if table.rows:
                console.print(table)
                say(console, LEGEND.format(baseline.config), "dim")
            for note in itertools.chain.from_iterable(map(config_notes, rivals)):
                say(console, note)
            say(console, best_config(rivals), "bold")


def config_notes(variant: Variant) -> Iterator[str]:
    """Say what keeps a configuration's figures from showing what it does."""
    name, baseline = variant.install.config, variant.baseline.config
    if variant.changes_nothing:
        yield f"{name} changes nothing here: TensorFlow has the same settings under {baseline}."
    if variant.compiles_nothing:
        yield f"Under {name}, auto_jit found nothing to compile, so its effect was not measured."
    notes: dict[str, list[str]] = {}
    for before, arm in variant.arms:
        found = [f"its results differ {result_text(c)}" for c in arm.result_changes]
        found = found if arm.has_other_results else []
        found += [str(arm.reason)] if before.status == "ok" != arm.status else []
        for text in found[:1]:
            notes.setdefault(text, []).append(mode_name(arm))
    for text, rows in notes.items():
        yield f"Under {name} ({', '.join(rows)}): {text}."


def best_config(rivals: list[Variant]) -> str:
    title, baseline = rivals[0].record.title, rivals[0].baseline.config
    if not (better := clearly_better(rivals)):
        if any(v.speed(arm.form, arm.mode) for v in rivals for _, arm in v.arms):
            return f"For {title}, no configuration is clearly better than {baseline}."
        return f"For {title}, no other configuration could be measured against {baseline}."
    best, *others = better
    close = [each.variant.install.config for each in others if each.gain.high > best.gain.low]
    as_good = f" {' or '.join(close)} may be as good." if close else ""
    return (
        f"For {title}, the best configuration is {best.variant.install.config}: `{best.row.label}` "
        f"runs at {units.times_with_bounds(best.gain)} the speed of `{best.over.label}`, the "
        f"fastest under {baseline}.{as_good}"
    )
