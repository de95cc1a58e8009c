"""A comparison as JSON. docs/results.md lists every key."""

from tfspeedup.report.as_json import Json, present
from tfspeedup.stats.changes import Comparison, Pair


def _cell(pair: Pair, **entries: object) -> Json:
    record, arm = pair.record, pair.new
    return present(
        workload=record.workload,
        params=record.params,
        form=arm.form,
        device=record.device,
        mode=arm.mode,
        **entries,
    )


def _statuses(pair: Pair) -> Json:
    old, new = pair.old.status, pair.new.status
    return _cell(pair, old=old, new=new, regression=pair.is_broken, reason=pair.reason)


def compare_json(comparison: Comparison) -> Json:
    return {
        "outcome": comparison.outcome,
        "old": comparison.old.model_dump(),
        "new": comparison.new.model_dump(),
        "changes": [
            _cell(
                change,
                metric=change.metric,
                ratio=change.ratio,
                verdict=change.verdict,
                rounds=change.rounds,
                changed_counts=change.changed_counts or None,
            )
            for change in comparison.changes
        ],
        "status_changes": list(map(_statuses, comparison.status_changes)),
        "count_changes": [
            _cell(pair, changed_counts=pair.changed_counts, regression=bool(pair.grown_counts))
            for pair in comparison.pairs
            if pair.is_timed and pair.changed_counts
        ],
        "result_changes": [
            _cell(pair, **change.model_dump(), regression=change.is_regression)
            for pair, change in comparison.result_changes
        ],
        "unchecked": [
            _cell(pair, notes=notes)
            for pair in comparison.pairs
            if (notes := sorted({*pair.old.limits_of_agreement, *pair.new.limits_of_agreement}))
        ],
        "not_compared": list(map(_statuses, comparison.uncompared)),
        "ruled_out": comparison.ruled_out,
    }
