"""The JSON that the commands write. docs/results.md lists every key."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfspeedup.files import write_file
from tfspeedup.records import Arm, InstallInfo, Record
from tfspeedup.stats.summary import summarise
from tfspeedup.subjects.catalogue import Workload

Json = dict[str, Any]


def present(**entries: Any) -> Json:
    """Keys that do not apply are left out."""
    return {
        key: dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value  # type: ignore[arg-type]
        for key, value in entries.items()
        if value is not None
    }


def write_json(path: Path, document: Json) -> None:
    write_file(path, json.dumps({"format": 1, **document}, indent=2, allow_nan=False) + "\n")


def list_json(workloads: Iterable[Workload]) -> Json:
    return {
        "workloads": [
            present(
                name=workload.name,
                family=workload.family,
                question=workload.question,
                params=workload.sweep,
                default_params=workload.default_params,
                modes=workload.modes,
                forms=workload.forms or None,
                quick=workload.quick,
            )
            for workload in workloads
        ]
    }


def mode_json(record: Record, arm: Arm) -> Json:
    summary = summarise(record, arm)
    return present(
        status=arm.status,
        reason=arm.reason,
        line=arm.line,
        steady_s=summary.steady,
        first_call_s=summary.first_call,
        trace_s=summary.trace,
        speedup=summary.speedup,
        as_called_s=summary.as_called,
        as_called_speedup=summary.as_called_speedup,
        inflated=summary.inflated if summary.speedup else None,
        form_cost=summary.form_cost,
        form_first_call_cost=summary.form_first_call_cost,
        first_call_parts=summary.first_call_parts if summary.trace else None,
        **(arm.counts.model_dump() if arm.counts else {}),
        unchecked=arm.limits_of_agreement or None,
        expected_traces=arm.expected_traces,
        peak_memory_bytes=summary.peak_memory_bytes,
        peak_device_memory_bytes=summary.peak_device_memory_bytes,
        caveats=summary.caveats or None,
    ) | ({"break_even_calls": summary.break_even_calls} if summary.speedup else {})


def case_json(record: Record, install: InstallInfo, form: str | None) -> Json:
    arms = [arm for arm in record.arms if (arm.install, arm.form) == (install.label, form)]
    return present(
        workload=record.workload,
        family=record.family,
        params=record.params,
        form=form,
        device=record.device,
        tensorflow=install.versions["tensorflow"],
        install=install.label,
        versions=install.versions,
        start=install.start,
        machine=record.machine.name,
        layout=record.layout.model_dump(),
        rounds=record.rounds,
        modes={arm.mode: mode_json(record, arm) for arm in arms},
    )


def run_json(records: Iterable[Record]) -> Json:
    return {
        "cases": [
            case_json(record, install, form)
            for record in records
            for install in record.installs
            for form in record.forms
        ]
    }
