"""A view's results as CSV and JSON."""

import csv
from collections.abc import Iterator
from pathlib import Path

from tfspeedup.report.as_json import Json, case_json, present, write_json
from tfspeedup.stats.views import View

ESTIMATES = ("steady_s", "first_call_s", "trace_s", "speedup", "form_cost")
COLUMNS = (
    *("machine", "device", "tensorflow", "family", "workload", "params", "form", "outdated"),
    *("mode", "status", "reason", "rounds"),
    *(f"{name}{end}" for name in ESTIMATES for end in ("", "_low", "_high")),
    *("inflated", "break_even_calls", "traces", "peak_memory_bytes", "name", "release"),
)


def write_downloads(view: View, folder: Path) -> None:
    cases: list[Json] = [
        case_json(result.record, result.install, form)
        | {"outdated": result.outdated, "name": result.name, "release": result.release}
        for result in view.results
        for form in result.record.forms
    ]
    write_json(folder / "results.json", {"cases": cases, "sweeps": list(_sweeps(view))})
    with (folder / "results.csv").open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(_row(case, mode) for case in cases for mode in case["modes"])


def _sweeps(view: View) -> Iterator[Json]:
    for subject in view.subjects:
        for curve in subject.curves:
            yield present(
                workload=subject.record.workload,
                name=subject.headline.name,
                form=curve.form,
                mode=curve.mode,
                size=next(iter(subject.record.params)),
                seconds_per_unit=curve.slope("steady_s"),
                bytes_per_unit=curve.slope("peak_memory_bytes"),
                crossover=curve.crossover,
            )


def _row(case: Json, mode: str) -> Json:
    row = {**case, "mode": mode, **case["modes"][mode]}
    row["params"] = " ".join(f"{name}={size}" for name, size in case["params"].items())
    for name in ESTIMATES:
        if found := row.get(name):
            row |= {
                name: found["value"],
                f"{name}_low": found["low"],
                f"{name}_high": found["high"],
            }
    return {name: _inert(value) for name, value in row.items()}


def _inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
