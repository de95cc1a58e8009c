"""The JSON that the commands write. docs/results.md lists every key."""

import dataclasses
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfspeedup.files import write_file
from tfspeedup.output import row_text
from tfspeedup.records.record import Arm, InstallInfo, Record
from tfspeedup.stats.answers import Answer, answer_for
from tfspeedup.stats.configs import clearly_better, variants
from tfspeedup.stats.instructions import INSTRUCTION_METRICS, instructions_of
from tfspeedup.stats.serving import mode_to_serve, serving
from tfspeedup.stats.summary import Summary, summarise
from tfspeedup.subjects.catalogue import Workload

Json = dict[str, Any]


def present(**entries: Any) -> Json:
    """Make a JSON object, without the keys that do not apply."""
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
    summary, served = summarise(record, arm), serving(record, arm)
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
        outside_ops_share=arm.outside_ops_share,
        outside_ops_machine=arm.outside_ops_machine,
        graph_fixed_cost_s=arm.graph_fixed_cost_s,
        **{metric: instructions_of(arm, metric) for metric in INSTRUCTION_METRICS},
        **(vars(served) if served else {}),
        why_uncounted=arm.why_uncounted,
        unchecked=arm.limits_of_agreement or None,
        expected_traces=arm.expected_traces,
        peak_memory_bytes=summary.peak_memory_bytes,
        peak_device_memory_bytes=summary.peak_device_memory_bytes,
        caveats=row_text.caveats(summary) or None,
    ) | ({"break_even_calls": summary.break_even_calls} if summary.speedup else {})


def _over_best_eager(row: Summary, answer: Answer) -> Json:
    if row is answer.baseline:
        return {"is_baseline": True}
    if not row.speedup:
        return {}
    found = present(speedup_over_best_eager=row.speedup, best_eager_inflated=row.inflated)
    return found | {"break_even_over_best_eager": row.break_even_calls}


def _over_first_config(record: Record, arm: Arm) -> Json:
    for variant in (each for each in variants(record) if each.install.label == arm.install):
        changes = [change.model_dump(exclude_none=True) for change in arm.result_changes]
        return present(config_speedup=variant.speed(arm.form, arm.mode), result_changes=changes)
    return {}


def _is_best_config(record: Record, install: InstallInfo) -> bool | None:
    label = install.unconfigured_label
    if not (rivals := [v for v in variants(record) if v.install.unconfigured_label == label]):
        return None
    return any(choice.variant.install is install for choice in clearly_better(rivals)[:1])


def _headline_json(answer: Answer) -> Json | None:
    best, baseline = answer.best, answer.baseline
    if not (best and baseline):
        return None
    return present(
        form=best.arm.form,
        mode=best.arm.mode,
        baseline_form=baseline.arm.form,
        baseline_mode=baseline.arm.mode,
        speedup=best.speedup,
        inflated=best.inflated,
        caveats=row_text.headline_caveats(answer) or None,
    ) | {"break_even_calls": best.break_even_calls}


def case_json(record: Record, install: InstallInfo, form: str | None) -> Json:
    answer = answer_for(record, install.label)
    rows = [row for row in answer.rows if row.arm.form == form]
    return present(
        workload=record.workload,
        origin=record.origin,
        family=record.family,
        params=record.params,
        form=form,
        device=record.device,
        tensorflow=install.versions["tensorflow"],
        install=install.label,
        identity=install.identity,
        config=install.config,
        settings=next(filter(None, (row.arm.settings for row in rows)), None),
        inherited=install.inherited or None,
        is_best_config=_is_best_config(record, install),
        versions=install.versions,
        start=install.start,
        machine=record.machine.name,
        fingerprint=record.machine.fingerprint,
        layout=record.layout.model_dump(exclude_none=True),
        replication=answer.replication.model_dump() if answer.replication else None,
        rounds=record.rounds,
        run=record.run,
        measured_at=record.measured_at.isoformat(timespec="seconds"),
        model_inputs=next(filter(None, (row.arm.model_inputs for row in rows)), None),
        serve_in=mode_to_serve(answer) if record.is_model else None,
        headline=_headline_json(answer),
        modes={
            row.arm.mode: mode_json(record, row.arm)
            | _over_best_eager(row, answer)
            | _over_first_config(record, row.arm)
            for row in rows
        },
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
