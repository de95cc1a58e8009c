"""The rule that gives a graph's speedup from eager time per op. law_fit.py fits it to records.

Its times are one machine's, and scale with another CPU's speed. On a GPU, kernels run while Python
goes on, so it does not carry over.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# Even a graph takes about this long for each op.
QUICKEST_OP_S = 1e-6


class Law(NamedTuple):
    doubling_op_s: float
    """The eager time per op at which a long step gains 2x."""
    exponent: float
    fixed_cost_s: float
    op_range_s: tuple[float, float]
    """The times per op of the cases that it was fitted to. It says nothing of others."""

    def speedup(self, op_s: Any, ops: Any = np.inf) -> Any:
        """Of a call with this many ops. Arrays may stand for any of the numbers."""
        in_graph_s = op_s / (1 + (self.doubling_op_s / op_s) ** self.exponent)
        return op_s / (np.maximum(in_graph_s, QUICKEST_OP_S) + self.fixed_cost_s / ops)

    def on_machine(self, fixed_cost_s: float) -> Law:
        """Scale its times to a machine on which a graph call has this fixed cost."""
        scale, (least, most) = fixed_cost_s / self.fixed_cost_s, self.op_range_s
        covered = scale * least, scale * most
        return Law(scale * self.doubling_op_s, self.exponent, fixed_cost_s, covered)

    def covers(self, op_s: float) -> bool:
        return self.op_range_s[0] <= op_s <= self.op_range_s[1]


# The fit to the published records, which a wheel lacks. tests/test_findings.py holds it to them.
PUBLISHED = Law(564e-6, 2.0, 296e-6, (17.4e-6, 1.52e-3))


def rough(speedup: float) -> str:
    return f"{float(f'{speedup:.2g}'):g}x"
