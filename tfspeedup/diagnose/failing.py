"""Finds why a mode fails, from its error and from what the function does when it runs eagerly."""

from __future__ import annotations

from collections.abc import Sequence

from tfspeedup.diagnose.error_texts import ErrorFacts, read_error
from tfspeedup.diagnose.findings import BaseCause, Diagnosis
from tfspeedup.diagnose.rules.failed_call import (
    AtAnotherLine,
    BrokenByGrappler,
    Crashes,
    Hangs,
    KeepsTensor,
    MakesVariables,
    Raises,
)
from tfspeedup.diagnose.rules.other_result import CatchesErrors, DroppedWrite
from tfspeedup.diagnose.rules.tracing_errors import TracingError
from tfspeedup.diagnose.silent_changes import lost_gradient
from tfspeedup.records.call_outcomes import CallOutcome, Clue, Failure


def diagnose_failure(
    failure: Failure,
    mode: str,
    eager_calls: Sequence[CallOutcome] = (),
    clues: Sequence[Clue] = (),
    in_layer_call: bool = False,
    runs_without_grappler: bool = False,
) -> Diagnosis:
    """Find why "eager", "graph" or "xla" fails. For `in_layer_call`, see LostGradient."""
    reason, line = failure.reason, failure.line
    cause: BaseCause
    shown = BrokenByGrappler() if runs_without_grappler else None
    if failure.kind == "timeout":
        cause = Hangs(reason)
    elif failure.kind not in ("raises", "misplaced") and not line:
        cause = Crashes(reason, mode, shown)
    elif mode == "eager":
        cause = Raises(reason, mode)
    else:
        facts = read_error(reason, line, mode)
        why = _shown_eagerly(facts, eager_calls, clues) if mode == "graph" else None
        if facts.lacks_gradients:
            why = lost_gradient(clues, in_layer_call)
        cause = Raises(reason, mode, facts.error, shown or why, facts.missing_xla_kernel)
    return Diagnosis(cause, mode, line)


def _shown_eagerly(
    facts: ErrorFacts, calls: Sequence[CallOutcome], clues: Sequence[Clue]
) -> BaseCause | None:
    if facts.error is TracingError.NEW_VARIABLES:
        return _new_variables(calls[1:])
    lines = {clue.kind: clue.line for clue in reversed(clues)}
    if facts.is_about_tensor_array and "dropped-write" in lines:
        return AtAnotherLine(DroppedWrite(), lines["dropped-write"])
    if facts.is_from_op and "catches" in lines:
        return AtAnotherLine(CatchesErrors(), lines["catches"])
    changed = [name for call in calls for name, kind in call.effects.items() if kind == "state"]
    if changed and facts.error is TracingError.ESCAPED_TENSOR:
        return KeepsTensor(changed[0])
    return None


def _new_variables(later_calls: Sequence[CallOutcome]) -> MakesVariables | None:
    for number, call in enumerate(later_calls, 2):
        for owner, line in call.new_variables.items():
            is_always = len(later_calls) > 1 and all(owner in c.new_variables for c in later_calls)
            return MakesVariables(owner, line, None if is_always else number)
    return None
