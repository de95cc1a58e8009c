"""A view's results as CSV and JSON. Each file names its versions, dates, method and units."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tfspeedup.features.site.stored_causes import StoredCauses
from tfspeedup.features.site.upgrade_wording import CONFIRMED
from tfspeedup.features.site.views import View
from tfspeedup.output import provenance
from tfspeedup.output.as_json import Json, case_json, present, write_json
from tfspeedup.stats.current import Result
from tfspeedup.stats.history import Step

UNITS = (
    "Names that end in _s are seconds, and in _bytes bytes. low and high bound a 95% interval. "
    "steady_s is per warm call. speedup_over_best_eager is over the row with is_baseline: the "
    "fastest eager form, or Keras's own default. speedup is over the same form run eagerly, and "
    "config_speedup over the same row in the first configuration. An inflated one is not a fair "
    "figure. Compare times only within one run."
)
CHANGE_UNITS = "Ratios are new over old; _s is seconds; low and high bound a 95% interval."
ESTIMATES = ("steady_s", "first_call_s", "trace_s", "speedup", "form_cost")
ADDED_ESTIMATES = ("speedup_over_best_eager",)
ENDS = ("", "_low", "_high")
COLUMNS = (
    *("machine", "device", "tensorflow", "family", "workload", "params", "form", "outdated"),
    *("mode", "status", "reason", "rounds"),
    *(f"{name}{end}" for name in ESTIMATES for end in ENDS),
    *("inflated", "break_even_calls", "traces", "peak_memory_bytes", "name", "release"),
    *(f"{name}{end}" for name in ADDED_ESTIMATES for end in ENDS),
    *("best_eager_inflated", "break_even_over_best_eager", "is_baseline", "caveats"),
    *("measured_at", "run", "hardware", "threads", "versions", "method", "units", "generator"),
    *("published", "fingerprint", "on_workload_page", "on_upgrade_pages"),
    *("config", "settings", "inherited", "eager_ops", "outside_ops_share", "outside_ops_machine"),
    *(f"config_speedup{end}" for end in ENDS),
)
CHANGE_COLUMNS = (
    *("old", "new", "name", "params", "form", "mode", "metric", "verdict"),
    *(f"{name}{end}" for name in ("ratio", "old_s", "instruction_ratio") for end in ENDS),
    *("added_s", "cause", "outdated", "machine", "run"),
    *("measured_at", "old_versions", "new_versions", "hardware", "units"),
)


def write_downloads(view: View, causes: StoredCauses, folder: Path) -> None:
    about = {"generator": provenance.generator(), "method": provenance.METHOD, "units": UNITS}
    newest = {id(result) for subject in view.subjects for result in subject.sizes}
    compared = {id(r) for upgrade in view.upgrades.values() for pair in upgrade.cases for r in pair}
    cases: list[Json] = [
        _case(view, result, form)
        | {"on_workload_page": id(result) in newest, "on_upgrade_pages": id(result) in compared}
        for result in view.shown
        for form in result.record.forms
    ]
    document = {
        "about": about | {"setting": provenance.setting(view.shown), "confirmed": CONFIRMED},
        "cases": cases,
        "sweeps": list(_sweeps(view)),
        "changes": [_change(step, causes) for step in view.neighbour_steps if step.confirmed],
    }
    write_json(folder / "results.json", document)
    rows = ({**c, "mode": mode, **c["modes"][mode], **about} for c in cases for mode in c["modes"])
    _write_csv(folder / "results.csv", COLUMNS, rows)
    steps = (step for upgrade in view.upgrades.values() for step in upgrade.steps)
    changes = (_change(step, causes) | {"units": CHANGE_UNITS} for step in steps)
    _write_csv(folder / "changes.csv", CHANGE_COLUMNS, changes)


def _write_csv(path: Path, columns: Sequence[str], rows: Iterable[Json]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(map(_flat, rows))


def _case(view: View, result: Result, form: str | None) -> Json:
    case = case_json(result.record, result.install, form)
    for row in result.answer.rows:
        if row.arm.form == form:  # the time that the pages give, which agrees with the speedup
            case["modes"][row.arm.mode] |= present(steady_s=row.steady)
    return case | {
        "machine": result.machine,
        "published": view.is_published,
        "fingerprint": result.record.machine.fingerprint,
        "outdated": result.outdated,
        "name": result.name,
        "release": result.release,
        "hardware": provenance.hardware([result]),
        "threads": result.record.layout.describe(),
    }


def _sweeps(view: View) -> Iterator[Json]:
    for subject in view.subjects:
        for curve in subject.curves:
            yield present(
                workload=subject.record.workload,
                name=subject.name,
                release=subject.headline.release,
                outdated=subject.headline.outdated,
                form=curve.form,
                mode=curve.mode,
                size=next(iter(subject.record.params)),
                seconds_per_unit=curve.slope("steady_s"),
                fixed_seconds=curve.fixed_part("steady_s"),
                trace_seconds_per_unit=curve.slope("trace_s") if curve.mode != "eager" else None,
                bytes_per_unit=curve.slope("peak_memory_bytes"),
                crossover=curve.crossover,
            )


def _change(step: Step, causes: StoredCauses) -> Json:
    cause, record = step.confirmed and causes.of(step), step.new.record
    return present(
        name=step.new.name,
        params=record.params,
        form=step.arm.form,
        mode=step.arm.mode,
        metric=step.metric,
        old=step.old.release,
        new=step.new.release,
        old_s=step.times[0],
        new_s=step.times[1],
        added_s=step.added_s,
        ratio=step.ratio,
        instruction_ratio=step.instructions and step.instructions.ratio(),
        outdated=step.new.outdated,
        cause=cause.line if cause else None,
        verdict=step.verdict,
        changed_counts=step.changed_counts,
        machine=step.new.machine,
        run=record.run,
        measured_at=record.measured_at.isoformat(timespec="seconds"),
        old_versions=step.old.install.versions,
        new_versions=step.new.install.versions,
        hardware=provenance.hardware([step.new]),
    )


def _flat(entry: Json) -> Json:
    """Turn an entry into a row of CSV, where an estimate takes three columns."""
    row = {}
    for name, value in entry.items():
        if name in ("params", "settings", "inherited") or name.endswith("versions"):
            row[name] = " ".join(f"{key}={part}" for key, part in value.items())
        elif isinstance(value, dict) and value.keys() == {"value", "low", "high"}:
            row |= {f"{name}{end}": value[end[1:] or "value"] for end in ENDS}
        else:
            row[name] = "; ".join(value) if name == "caveats" else value
    return {name: _inert(value) for name, value in row.items()}


def _inert(value: object) -> object:
    """Quote text that starts like a formula, which a spreadsheet would run."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
