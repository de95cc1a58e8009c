"""Holds what a search has learnt: a trial for each function or rewrite that it worked on."""

import difflib
from dataclasses import dataclass, field

from tfspeedup.diagnose.findings import Diagnosis
from tfspeedup.features.scan.attempts import Attempt
from tfspeedup.features.scan.editing.edits import Edit
from tfspeedup.features.scan.reading.conditions import Condition
from tfspeedup.features.scan.rewrites.rewrite import Rewrite
from tfspeedup.features.scan.version import Version
from tfspeedup.stats.estimates import Estimate

# Eager work that takes this share of the patched script is worth a person's time.
WORTH_A_PERSON = 0.2


@dataclass
class Trial:
    rewrite: Rewrite | None = None
    faults: list[Diagnosis] = field(default_factory=list)
    """Those of the rewrite itself."""
    attempts: list[Attempt] = field(default_factory=list)
    """On the function, or on the one that the rewrite makes."""
    edits: list[Edit] = field(default_factory=list)
    """Those of the attempts that were verified, and paid."""
    conditions: list[Condition] = field(default_factory=list)
    gain: float | None = None
    """If it paid, how much faster one run of the script was with it than one without."""
    is_kept: bool = False

    @property
    def description(self) -> str:
        first = [self.rewrite.description] if self.rewrite else []
        return ", ".join([*first, *(edit.describe() for edit in self.edits)])

    @property
    def has_tried_xla(self) -> bool:
        return any("jit_compile" in dict(attempt.edit.options) for attempt in self.attempts)

    @property
    def is_withheld(self) -> bool:
        """Whether only its conditions keep it out of the patch."""
        return bool(self.gain and self.conditions and not self.is_kept)


@dataclass
class Evidence:
    original: Version
    best: Version
    """The script with all that is kept."""
    functions: dict[str, Trial] = field(default_factory=dict)
    rewrites: dict[tuple[str, int, str], Trial] = field(default_factory=dict)
    """By the file, the line in the user's own version of it, and what the rewrite is."""
    barred: set[str] = field(default_factory=set)
    """The keys of functions, and the code of lines, that cannot be in a graph."""
    withheld: set[str] = field(default_factory=set)
    """The functions that run inside an edit which its conditions keep out of the patch."""
    forecasts: dict[str, Estimate | str] = field(default_factory=dict)
    """For each hot function, what a graph would gain, or why that is not known."""

    def key_of(self, rewrite: Rewrite) -> tuple[str, int, str]:
        """Identify a rewrite in a way that stays the same when another edit shifts the lines."""
        file, line = rewrite.scope.file, rewrite.node.lineno
        programs = rewrite.scope.program, self.original.program
        ours, theirs = (program.sources.get(file, b"").splitlines() for program in programs)
        spans = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
        start, first, last = next((a, c, d) for _, a, b, c, d in spans if a < line <= b)
        line = max(1, min(first + line - start, max(last, first + 1)))
        return file, line, f"{rewrite.title} {rewrite.identity}"

    def drop_the_patch(self) -> None:
        self.best = self.original
        for trial in [*self.functions.values(), *self.rewrites.values()]:
            if trial.is_kept:
                trial.is_kept, trial.conditions = False, []
