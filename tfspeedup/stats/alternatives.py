"""What each other way to write a workload costs, against the way that is usually advised."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from tfspeedup.modes import DEFAULT_MODES, RIVAL_RUNTIMES
from tfspeedup.stats.answers import Answer
from tfspeedup.stats.estimates import Estimate, ratio
from tfspeedup.stats.summary import Summary, hidden_builds

# An alternative within this factor makes no practical difference.
NOTABLE = 1.1


@dataclass(frozen=True)
class Alternative:
    row: Summary
    advised: Summary
    costs: dict[str, Estimate]
    """For each metric, this row's time over that of the advised way."""

    @property
    def notable(self) -> dict[str, Estimate]:
        return {
            metric: cost
            for metric, cost in self.costs.items()
            if cost.excludes(1) and not 1 / NOTABLE < cost.value < NOTABLE
        }

    @property
    def decisive(self) -> tuple[str, Estimate] | None:
        """The difference that a user would feel most. None if there is no clear one."""
        return next(iter(self.notable.items()), None)

    @property
    def weight(self) -> tuple[bool, float]:
        if not self.decisive:
            return False, 0.0
        metric, cost = self.decisive
        return metric != "first_call_s", abs(math.log(cost.value))


def alternatives(answer: Answer) -> list[Alternative]:
    """Compares other forms with the first, and tf.function's options with the plain graph.

    The largest difference comes first.
    """
    return sorted(_alternatives(answer), key=lambda other: other.weight, reverse=True)


def _alternatives(answer: Answer) -> Iterator[Alternative]:
    has_graphs = any(row.arm.mode != "eager" for row in answer.rows)
    for row in answer.rows:
        arm, first_form = row.arm, answer.rows[0].arm.form
        if arm.form != first_form:
            advised = answer.row(first_form, arm.mode)
        else:
            advised = (
                None
                if arm.mode in (*DEFAULT_MODES, *RIVAL_RUNTIMES)
                else answer.row(first_form, "graph")
            )
        if not advised or (has_graphs and arm.mode == "eager"):
            continue
        # Steady state replays the inputs, and so hides the traces that new ones cause.
        hidden = ["as_called_s"] if hidden_builds(arm) != hidden_builds(advised.arm) else []
        costs = {
            metric: cost
            for metric in (*hidden, "steady_s", "first_call_s")
            if (cost := ratio(arm, advised.arm, metric))
        }
        if costs and arm.status == advised.arm.status == "ok":
            yield Alternative(row, advised, costs)
