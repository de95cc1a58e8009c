"""Ops that were added to a graph or got slower, each with the line of Python that adds it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from tfspeedup.records import Cause, Place
from tfspeedup.stats.profiles.attribution import Attribution, place_of, tidy
from tfspeedup.stats.profiles.trees import Diff

OpTimes = Mapping[str, Sequence[float]]
"""By type: executions and seconds, for one call."""


def mean_op_times(passes: Sequence[OpTimes], calls: int) -> OpTimes:
    """The least time of any pass, since a disturbance only ever adds."""
    times = {}
    for name in {name for seen in passes for name in seen}:
        found = [seen[name] for seen in passes if name in seen]
        executions = sum(count for count, _ in found) / len(passes) / calls
        times[name] = executions, executions * min(seconds / count for count, seconds in found)
    return times


class GraphChange:
    def __init__(
        self,
        stacks: Diff,
        differing: Collection[str | None],
        counts: tuple[Mapping[str, int], Mapping[str, int]],
    ) -> None:
        """`stacks` are those that made the ops, and `counts` holds each graph's nodes by type."""
        self.stacks, self._counts = stacks, counts
        self._attribution = Attribution(stacks, differing)
        self._makers: dict[str, list[Diff]] = defaultdict(list)
        for diff in stacks.walk():
            if diff.frame.kind == "op" and diff.new.calls:
                self._makers[diff.frame.function].append(diff)

    def added(self) -> list[Cause]:
        """Their `share` is the number of nodes added."""
        old, new = self._counts
        return [
            self._cause(
                op, (old.get(op, 0), new[op]), new[op] - old.get(op, 0), "nodes in the graph"
            )
            for op in sorted(new)
            if new[op] > old.get(op, 0)
        ]

    def slower(self, old: OpTimes, new: OpTimes) -> list[Cause]:
        """Their `share` is the seconds gained."""
        causes = []
        for op, (executions, seconds) in sorted(new.items()):
            earlier, before = old.get(op, (0, 0))
            if seconds > before:
                detail = "runs more often" if executions > earlier else "each run takes longer"
                causes.append(self._cause(op, (earlier, executions), seconds - before, detail))
        return causes

    def _cause(self, op: str, calls: tuple[float, float], amount: float, detail: str) -> Cause:
        maker = self._maker(op)
        return Cause(
            **(maker.model_dump() if maker else {"package": "tensorflow"}) | {"function": op},
            kind="op",
            calls=(tidy(calls[0]), tidy(calls[1])),
            share=amount,
            detail=detail,
            caller=maker,
        )

    def _maker(self, op: str) -> Place | None:
        """The line that adds most such ops, or else the only one that makes any."""
        # TensorFlow renames the ops that it rewrites, as MatMul becomes _MklMatMul.
        written = max((name for name in self._makers if name in op), key=len, default=op)
        gains: dict[str, float] = defaultdict(float)
        places = {}
        for diff in self._makers.get(written, []):
            place = place_of(self._attribution.responsible(diff), diff)
            places[repr(place)] = place
            gains[repr(place)] += diff.gain
        best = max(gains, key=gains.__getitem__, default=None)
        return places[best] if best and (gains[best] > 0 or len(places) == 1) else None
