"""A graph can give another result than eager code, without any error.

rows = tf.TensorArray(tf.float32, 1)
rows.write(0, x)  # Eagerly this changes `rows`. A graph loses the value.
return rows.stack()
"""

from __future__ import annotations

import enum
from dataclasses import dataclass

from tfspeedup.diagnose.difference_text import difference_text
from tfspeedup.diagnose.findings import BaseCause
from tfspeedup.diagnose.rules.failed_call import WITHOUT_GRAPPLER
from tfspeedup.diagnose.words import sentences
from tfspeedup.stats.mismatches import Difference

KEEP_GRADIENTS_FINITE = (
    "Keep each op's input where its gradient is finite, also in the branch of a tf.where that is "
    "not taken, as with tf.sqrt(tf.where(x > 0, x, 1.0))."
)


class Baseline(enum.Enum):
    """What a run was compared with."""

    EAGER = "eager", "eagerly"
    NEW_TRACE = "a new trace", "when it is traced anew"
    SAVED = "the saved graph", "as saved"
    UNPATCHED = "the unpatched function", "before"

    def __init__(self, noun: str, there: str) -> None:
        self.noun, self.there = noun, there


@dataclass(frozen=True)
class Differs(BaseCause):
    kind = "differs"
    difference: Difference
    why: BaseCause
    baseline: Baseline = Baseline.EAGER
    is_at_first_line: bool = False
    """The line of its diagnosis is the first whose value differs."""

    def message(self) -> str:
        how = difference_text(self.difference, self.baseline.there)
        where = "The line below is the first whose value differs." if self.is_at_first_line else ""
        return sentences(f"It differs from {self.baseline.noun}: {how}.", self.why.message(), where)

    def remedy(self) -> str | None:
        return self.why.remedy()


class _Explanation(BaseCause):
    """A reason for a difference that has no facts of its own to hold."""

    kind = "differs"
    MESSAGE = ""
    REMEDY: str | None = None

    def message(self) -> str:
        return self.MESSAGE

    def remedy(self) -> str | None:
        return self.REMEDY


@dataclass(frozen=True)
class DroppedWrite(_Explanation):
    MESSAGE = (
        "A TensorArray's write() returns the new array, and a graph loses the value if that is "
        "dropped."
    )
    REMEDY = "Keep the result: `array = array.write(index, value)`."


@dataclass(frozen=True)
class AsksMode(_Explanation):
    MESSAGE = "It asks whether it runs eagerly."
    REMEDY = "Let no result depend on tf.executing_eagerly() or on a tensor's class."


@dataclass(frozen=True)
class CatchesErrors(_Explanation):
    MESSAGE = (
        "A graph runs its ops after the Python code has returned, so a try block cannot catch "
        "their errors."
    )
    REMEDY = "Test the condition with `if` or tf.cond first, or catch the error in the caller."


@dataclass(frozen=True)
class SeedsAnOp(_Explanation):
    MESSAGE = "In a graph each op with a seed has its own stream, and XLA ignores such seeds."
    REMEDY = (
        "Give each op another seed, or none. To repeat draws, use a tf.random.Generator or the "
        "tf.random.stateless_* ops."
    )


@dataclass(frozen=True)
class SetsSeed(_Explanation):
    MESSAGE = (
        "tf.random.set_seed restarts eager draws, but runs only while tracing, and XLA ignores it."
    )
    REMEDY = (
        "To repeat draws, use the tf.random.stateless_* ops with a seed, or a tf.random.Generator."
    )


@dataclass(frozen=True)
class ZeroGradient(_Explanation):
    MESSAGE = (
        "While tracing, both branches of an `if` on a tensor count, so a gradient that is None "
        "eagerly can be zeros."
    )
    REMEDY = (
        "Choose the branch by a Python value, or apply the gradients inside each branch. If zeros "
        "are what you want, pass unconnected_gradients='zero'."
    )


@dataclass(frozen=True)
class TestsIdentity(_Explanation):
    MESSAGE = (
        "A flag that a loop or an `if` on a tensor changes becomes a tensor, which never `is` True "
        "or False."
    )
    REMEDY = "Test the flag itself: `if flag` or `if not flag`."


@dataclass(frozen=True)
class PrunedOp(_Explanation):
    MESSAGE = "A graph skips ops whose results are unused."
    REMEDY = "Return the result, or check with tf.debugging."


@dataclass(frozen=True)
class NoKnownCause(_Explanation):
    MESSAGE = "No cause was found."


@dataclass(frozen=True)
class TracingChangesIt(_Explanation):
    """The reason that is left once frozen state, the arguments and Grappler are ruled out."""

    MESSAGE = "A new trace gives the same, so tracing itself changes what the code computes."


@dataclass(frozen=True)
class FindsLogits(_Explanation):
    MESSAGE = "Keras's cross-entropy looks for a softmax's logits, and in a graph in another way."
    REMEDY = "Pass it the logits, with from_logits=True."


@dataclass(frozen=True)
class OptimizedAway(_Explanation):
    MESSAGE = "It agrees once Grappler, TensorFlow's graph optimizer, is off."
    REMEDY = (
        f"{WITHOUT_GRAPPLER} Grappler reorders arithmetic, so if yours overflows or cancels, "
        "writing it in another form may do instead."
    )


@dataclass(frozen=True)
class XlaOtherStream(_Explanation):
    MESSAGE = "Under XLA, a stateless random op gives other numbers for the same seed."
    REMEDY = "Leave out jit_compile=True, or draw the numbers in the caller and pass them in."


@dataclass(frozen=True)
class OtherGradient(BaseCause):
    kind = "differs"
    under_xla: bool
    is_finite: bool

    def message(self) -> str:
        return "Its results agree, so only a caller that takes gradients through it is affected."

    def remedy(self) -> str | None:
        mend = None if self.is_finite else KEEP_GRADIENTS_FINITE
        if self.under_xla:
            return sentences("Leave out jit_compile=True.", _otherwise(mend))
        return mend


@dataclass(frozen=True)
class XlaComputes(_Explanation):
    REMEDY = "Leave out jit_compile=True: XLA computes some ops its own way."


@dataclass(frozen=True)
class XlaDropsChecks(_Explanation):
    REMEDY = (
        "Leave out jit_compile=True, or check in the caller: XLA drops assertions and "
        "check_numerics, and clamps indices that are out of range."
    )


@dataclass(frozen=True)
class XlaFixesSizes(_Explanation):
    REMEDY = (
        "Leave out jit_compile=True, or fix the size: XLA cannot grow a TensorArray with "
        "dynamic_size, and pads some results whose size depends on values."
    )


@dataclass(frozen=True)
class XlaIgnoresSeeds(BaseCause):
    kind = "differs"
    seeding: BaseCause

    def message(self) -> str:
        return self.seeding.message()

    def remedy(self) -> str:
        return sentences("Leave out jit_compile=True.", _otherwise(self.seeding.remedy()))


def _otherwise(remedy: str | None) -> str | None:
    return remedy and f"Or: {remedy}"
