"""`tfspeedup compare`: screens every cell, then confirms the suspects in fresh processes."""

from collections.abc import Callable, Sequence
from pathlib import Path

from tfspeedup.engine.cases import CaseSpec
from tfspeedup.engine.installs import Install
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.run import Run
from tfspeedup.engine.session import Settings, open_session
from tfspeedup.records import Arm, Gate, Record
from tfspeedup.stats.changes import cells
from tfspeedup.stats.verdicts import FALSE_ALARM_CHANCE, SCREENING_LOOKS, Cell


def compare_installs(
    cases: Sequence[CaseSpec],
    installs: Sequence[Install],
    settings: Settings,
    gate: Gate,
    quick: bool,
    results: Path,
    progress: Progress,
) -> list[Record]:
    looks = SCREENING_LOOKS[:1] if quick else SCREENING_LOOKS
    with open_session(settings, progress.notify) as session:
        run = Run(session, cases, installs, results, ("compare", (gate, looks)), progress)
        run.try_arms(looks[0])
        gates = [_gate_of(record, gate) for record in run.records]
        run.reach(looks[0])

        def undecided(record: Record, metric: str, cell: Cell) -> bool:
            between_looks = len(cell.screening) not in looks
            unsettled = metric == "steady_s" and (between_looks or cell.needs_screening())
            return unsettled and len(cell.screening) == record.rounds < looks[-1]

        if all(gate.confirm_from_round is None for gate in gates):
            _measure_while(run, undecided, "Measuring undecided cells", progress)
        _begin_confirmation(run, gates)
        _measure_while(
            run,
            lambda record, metric, cell: cell.needs_confirmation(gates[0].alpha),
            "Confirming suspected changes",
            progress,
        )
        run.finish()
    return run.records


def _gate_of(record: Record, default: Gate) -> Gate:
    record.gate = record.gate or default.model_copy()
    return record.gate


def _begin_confirmation(run: Run, gates: list[Gate]) -> None:
    suspects = sum(bool(cell.suspicion) for record in run.records for *_, cell in cells(record))
    for measurement, gate in zip(run.measurements, gates, strict=True):
        if gate.confirm_from_round is None:
            gate.confirm_from_round = measurement.record.rounds
            gate.alpha = FALSE_ALARM_CHANCE / gate.shards / max(suspects, 1)
            run.save(measurement)


def _measure_while(
    run: Run, wants_round: Callable[[Record, str, Cell], bool], activity: str, progress: Progress
) -> None:
    def wanted(measurement: Measurement) -> list[Arm]:
        record = measurement.record
        pairs = {
            id(old): (old, new)
            for old, new, metric, cell in cells(record)
            if wants_round(record, metric, cell)
        }
        return [arm for pair in pairs.values() for arm in pair]

    while work := [(m, arms) for m in run.measurements if (arms := wanted(m))]:
        arm_count = sum(len(arms) for _, arms in work)
        progress.plan(arm_count)
        run.round(work, f"{activity} ({arm_count // 2})")
