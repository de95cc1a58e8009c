"""Writes asv's result files, which are a view of the records."""

import itertools
import json
import math
import re
import tempfile
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import get_env_name
from asv.results import Results
from asv.runner import BenchmarkResult

from tfspeedup.asv.naming import (
    CONFIG_VARIABLE,
    DEVICES,
    ENVIRONMENT_TYPE,
    INSTRUCTION_BENCHMARKS,
    METRIC_OF_BENCHMARK,
    PYTHON,
    filed_machine,
    machine_fields,
    parameter_grid,
)
from tfspeedup.asv.plugin import ReleaseHistory
from tfspeedup.files import short_hash, write_file
from tfspeedup.records.configs import DEFAULT_CONFIG
from tfspeedup.records.hardware import PUBLISHED_PREFIX, Machine
from tfspeedup.records.record import Arm, Record
from tfspeedup.stats.current import Result, Standing, card_of, ranked_results
from tfspeedup.stats.estimates import sample_value
from tfspeedup.stats.instructions import INSTRUCTION_METRICS, instructions_of
from tfspeedup.subjects.catalogue import workloads

BENCHMARKS_API = 2
MACHINE_API = 1


@dataclass(frozen=True)
class _Suite:
    """What one class in benchmarks/ declares."""

    name: str
    version: str
    grid: dict[str, Sequence[object]]
    code: str

    def benchmark(self, method: str) -> dict[str, Any]:
        units = dict.fromkeys(INSTRUCTION_BENCHMARKS, "instructions")
        units |= {"track_trace_count": "traces", "track_op_count": "ops"}
        return {
            "name": f"{self.name}.{method}",
            "version": self.version,
            "code": self.code,
            "type": "track",
            "unit": units.get(method, "seconds"),
            "less_is_better": True,
            "param_names": list(self.grid),
            "params": [list(map(repr, values)) for values in self.grid.values()],
        }


def export_to_asv(
    records: Sequence[Record], asv_results: Path, published: Sequence[Record] = ()
) -> int:
    """Write the result files of the releases that releases.json lists, and return their number."""
    history = ReleaseHistory("", "")
    suites = {
        name: _Suite(f"{w.family}.{name}", w.version, parameter_grid(w, sweep=True), w.source)
        for name, w in workloads().items()
    }
    users: dict[str, list[Record]] = defaultdict(list)
    files: dict[tuple[str, ...], dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))
    machines: dict[str, dict[str, str]] = {}
    for prefix, some in ((PUBLISHED_PREFIX, published), ("", records)):
        folders: dict[tuple[str, str], str] = {}
        for result in _exported(some, history.get_tags()):
            record, name = result.record, result.name
            if record.origin or name not in workloads():
                name = f"{record.family}/{name}"  # A built-in workload may have the same name.
                users[name].append(record)
            if (host := _host(record)) not in folders:
                fields = _claim_folder(record.machine, prefix, asv_results)
                folders[host] = fields["machine"]
                machines[fields["machine"]] = fields
            files[folders[host], result.install.release, result.install.config][name].append(result)
    for name, found in sorted(users.items()):
        suites[name] = _user_suite(name, found, {suite.name for suite in suites.values()})

    # asv's own writes are not atomic, so they go to a staging folder first.
    with tempfile.TemporaryDirectory() as staging:
        benchmarks = [suite.benchmark(m) for suite in suites.values() for m in METRIC_OF_BENCHMARK]
        counted = {n for found in files.values() for n in found if any(map(_is_counted, found[n]))}
        benchmarks += [
            suites[n].benchmark(m) for n in sorted(counted) for m in INSTRUCTION_BENCHMARKS
        ]
        listing = {benchmark["name"]: benchmark for benchmark in benchmarks}
        util.write_json(f"{staging}/benchmarks.json", listing, BENCHMARKS_API)
        for (machine, release, config), by_workload in files.items():
            variables = {} if config == DEFAULT_CONFIG else {CONFIG_VARIABLE: config}
            tagged = {("nobuild", name): value for name, value in variables.items()}
            environment = get_env_name(ENVIRONMENT_TYPE, PYTHON, {}, tagged)
            params = {**machines[machine], "python": PYTHON}
            file = Results(
                params, {}, release, history.get_date(release), PYTHON, environment, variables
            )
            for workload, results in by_workload.items():
                _add_results(file, suites[workload], results)
            file.save(staging)
        for path in Path(staging).rglob("*.json"):
            write_file(asv_results / path.relative_to(staging), path.read_text("utf-8"))
    return len(files)


def _host(record: Record) -> tuple[str, str]:
    return record.machine.name, record.machine.fingerprint


def _claim_folder(machine: Machine, prefix: str, asv_results: Path) -> dict[str, str]:
    """Writes the machine's description into a folder that no other hardware uses."""
    named = machine.model_copy(update={"name": prefix + machine.name})
    fields = machine_fields(filed_machine(named, asv_results))
    text = json.dumps(fields | {"version": MACHINE_API}, indent=4)
    write_file(asv_results / fields["machine"] / "machine.json", text)
    return fields


def _exported(records: Sequence[Record], releases: Container[str]) -> list[Result]:
    """The results of listed releases. The same TensorFlow among other packages fills their gaps.

    asv has one GPU series for a machine, so it gets only the card that was measured last.
    """
    usable = [
        result
        for result in ranked_results(records, workloads().values())
        if result.standing > Standing.CUSTOM_BUILD or result.install.is_release
        if not result.outdated and result.install.release in releases
    ]
    by_date = sorted((result.record for result in usable), key=lambda record: record.measured_at)
    last_card = {(_host(record), record.device): card_of(record) for record in by_date}
    usable = [r for r in usable if card_of(r.record) == last_card[_host(r.record), r.record.device]]
    usable.sort(key=lambda result: result.standing)
    # A later run without instructions must not hide them, so the best of each kind is kept.
    best = {
        (r.key._replace(release=r.install.release), r.install.config, _is_counted(r)): r
        for r in usable
    }
    kept = set(map(id, best.values()))
    return [result for result in usable if id(result) in kept]


def _is_counted(result: Result) -> bool:
    return any(arm.instruction_samples for arm in result.arms)


def _user_suite(name: str, records: Sequence[Record], taken: Container[str]) -> _Suite:
    """Describe a user's subject from its records, since it is not in the catalogue."""
    family, workload = (re.sub(r"\W", "_", part, flags=re.ASCII) for part in name.split("/", 1))
    if f"{family}.{workload}" in taken:
        workload += f"_{short_hash(name)[:6]}"
    grid: dict[str, Sequence[object]] = {
        size: sorted({record.params[size] for record in records if size in record.params})
        for size in dict.fromkeys(size for record in records for size in record.params)
    }
    arms = [arm for record in records for arm in record.arms]
    if any(arm.form for arm in arms):
        grid["form"] = list(dict.fromkeys(arm.form for arm in arms))
    grid |= {"mode": list(dict.fromkeys(arm.mode for arm in arms)), "device": DEVICES}
    return _Suite(f"{family}.{workload}", records[0].version, grid, records[0].question)


def _add_results(file: Results, suite: _Suite, results: list[Result]) -> None:
    _add_benchmarks(file, suite, results, METRIC_OF_BENCHMARK)
    if counted := list(filter(_is_counted, results)):
        _add_benchmarks(file, suite, counted, INSTRUCTION_BENCHMARKS)


def _add_benchmarks(
    file: Results, suite: _Suite, results: list[Result], metrics: dict[str, str]
) -> None:
    arms: dict[tuple[object, ...], Arm] = {}
    for result in results:
        record = result.record
        for arm in result.arms:
            named = {**record.params, "form": arm.form, "mode": arm.mode, "device": record.device}
            arms[tuple(named.get(name) for name in suite.grid)] = arm
    started_at = max(result.record.measured_at for result in results)
    for method, metric in metrics.items():
        cells = [
            _cell(arms.get(point), metric) for point in itertools.product(*suite.grid.values())
        ]
        values, samples = zip(*cells, strict=True)
        numbers = [1 if found else None for found in samples]
        outcome = BenchmarkResult(values, samples, numbers, errcode=0, stderr="", profile=None)
        file.add_result(suite.benchmark(method), outcome, started_at, record_samples=True)


def _cell(arm: Arm | None, metric: str) -> tuple[float | None, list[float] | None]:
    """Return an arm's value and samples. To asv, None is a failure and NaN a skip."""
    if arm is None or arm.status in ("skipped", "unsupported"):
        return math.nan, None
    if arm.status != "ok" or not arm.counts:
        return None, None
    if metric in ("traces", "eager_ops"):
        count = getattr(arm.counts, metric)
        return math.nan if count is None else count, None
    if metric in INSTRUCTION_METRICS:
        return instructions_of(arm, metric), None
    values = [value for s in arm.samples_of(metric) if (value := sample_value(s, metric))]
    if not values or (metric == "trace_s" and arm.mode == "eager"):
        return math.nan, None
    return values[0], values
