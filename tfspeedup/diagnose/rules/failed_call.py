"""A mode raises, crashes or hangs.

@tf.function
def step(x):
    return tf.keras.layers.Dense(1)(x)  # Only the first call may make variables.
"""

from __future__ import annotations

from dataclasses import dataclass

from tfspeedup.diagnose.findings import BaseCause
from tfspeedup.diagnose.rules.tracing_errors import TracingError
from tfspeedup.diagnose.words import capitalised, sentences

WITHOUT_XLA = "Leave out jit_compile=True."
WITHOUT_GRAPPLER = (
    "Call tf.config.optimizer.set_experimental_options({'disable_meta_optimizer': True}) "
    "before its first call."
)
# These two add to the remedy for new variables, by what owns the variables.
IF_MADE_ON_EVERY_CALL = {
    "optimizer": "A new optimizer also forgets its state.",
    "metric": "Call reset_state() to clear a metric.",
    "layer": "A new layer also has new weights.",
    "variable": "Reset a variable with assign(). A value that lasts for one call can be a tensor.",
}
IF_MADE_LATE = {
    "optimizer": "Run optimizer.build(variables) for every optimizer, or give each its own "
    "tf.function.",
    "metric": "Update every metric once to build it.",
    "layer": "Also build every layer and model, with build(shape) or by calling it once, or give "
    "each its own tf.function.",
    "variable": "",
}


@dataclass(frozen=True)
class Raises(BaseCause):
    kind = "raises"
    reason: str
    """The exception's class and text."""
    mode: str
    error: TracingError | None = None
    why: BaseCause | None = None
    """What is known of the cause, where that says more than the error does."""
    missing_xla_kernel: str | None = None

    def message(self) -> str:
        said = capitalised(self.reason)
        if self.error is TracingError.XLA_STRINGS:
            said = f"{said.partition(':')[0]}: XLA takes no strings."
        elif op := self.missing_xla_kernel:
            said = f"{said.partition(':')[0]}: XLA has no kernel for {op} as it is used here."
        return f"{said}\n{self.why.message()}" if self.why else said

    def remedy(self) -> str | None:
        if self.why:
            return self.why.remedy()
        if self.error:
            return self.error.value
        return WITHOUT_XLA if self.mode == "xla" else None


@dataclass(frozen=True)
class MakesVariables(BaseCause):
    kind = "raises"
    owner: str
    """It is "optimizer", "metric", "layer", or "variable" for one that nothing owns."""
    line: str
    call: int | None
    """The first call after the first to make them, counted from 1. None if every call does."""

    def message(self) -> str:
        what = "a variable" if self.owner == "variable" else f"the variables of a new {self.owner}"
        if self.call is None:
            return f"Every call makes {what}, at {self.line}"
        rule = "A tf.function may make variables in its first call only"
        return f"{rule}, and call {self.call} makes {what} at {self.line}"

    def remedy(self) -> str:
        by_owner = IF_MADE_ON_EVERY_CALL if self.call is None else IF_MADE_LATE
        return sentences(TracingError.NEW_VARIABLES.value, by_owner[self.owner])


@dataclass(frozen=True)
class KeepsTensor(BaseCause):
    kind = "raises"
    holder: str

    def message(self) -> str:
        return f"It changes `{self.holder}`, a Python object."

    def remedy(self) -> str:
        return TracingError.ESCAPED_TENSOR.value


@dataclass(frozen=True)
class BrokenByGrappler(BaseCause):
    kind = "raises"

    def message(self) -> str:
        return "It runs once Grappler, TensorFlow's graph optimizer, is off."

    def remedy(self) -> str:
        return WITHOUT_GRAPPLER


@dataclass(frozen=True)
class AtAnotherLine(BaseCause):
    """The cause of an error lies on another line than the one that raises."""

    kind = "raises"
    cause: BaseCause
    line: str

    def message(self) -> str:
        return f"{self.cause.message()} See {self.line}"

    def remedy(self) -> str | None:
        return self.cause.remedy()


@dataclass(frozen=True)
class Crashes(BaseCause):
    kind = "crashes"
    reason: str
    mode: str
    why: BaseCause | None = None

    def message(self) -> str:
        said = capitalised(self.reason)
        return f"{said}\n{self.why.message()}" if self.why else said

    def remedy(self) -> str | None:
        if self.why:
            return self.why.remedy()
        return WITHOUT_XLA if self.mode == "xla" else None


@dataclass(frozen=True)
class Hangs(BaseCause):
    kind = "timeout"
    reason: str

    def message(self) -> str:
        return capitalised(self.reason)

    def remedy(self) -> str:
        return "If it is only slow, raise --timeout."
