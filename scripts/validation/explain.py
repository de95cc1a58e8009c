"""Does --explain name the causes that were injected, and what does it say of the history?"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tfspeedup.stats.history import Step
from validation.counts import published_regressions
from validation.explain_injections import INJECTIONS, marked_line, write_project
from validation.steps import RELEASE, Target, once, tfspeedup

LARGEST = 5


def _compare_injected(*options: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        write_project(root)
        found = tfspeedup(
            *("compare", "git:HEAD~1", "git:HEAD", f"{root}/suite.py", "--tf", RELEASE),
            *("--with", f"{root}/requirements.txt", "--explain", *options),
            *("--cold-threshold", "1e6"),  # every injection is in the time per call
        )
        return found | {"lines": {name: marked_line(root, name) for name in INJECTIONS}}


def _is_named(name: str, found: dict[str, Any]) -> bool:
    """The package, and as the first cause the function or op and its line."""
    injection = INJECTIONS[name]
    return any(
        change.get("package") == injection.package
        and injection.function in change["causes"][0]["function"]
        and change["causes"][0]["line"] == found["lines"][name]
        for change in found["changes"]
        if change["workload"].endswith(name) and change["mode"] == injection.mode
        if change["verdict"] in ("slower", "higher") and change.get("causes")
        if change["metric"] not in ("first_call_s", "trace_s")
    )


def injected_causes() -> Iterator[Target]:
    counted = [name for name, injection in INJECTIONS.items() if injection.changes_counts]
    for how, option, names in (("counts", "--counts", counted), ("times", "--quick", INJECTIONS)):
        found = once(f"explain-{how}", partial(_compare_injected, option))
        missed = [name for name in names if not _is_named(name, found)]
        said = f"{len(names) - len(missed)} of {len(names)}" + "".join(f", not {n}" for n in missed)
        yield Target(f"each injected cause is named first, by {how}", said, not missed)


def _largest() -> list[Step]:
    """Per call, one for each case and pair of releases."""
    firsts: dict[tuple[str, str], Step] = {}
    for step in published_regressions():
        if step.metric == "steady_s":
            firsts.setdefault((step.new.record.title, step.new.install.release), step)
    return list(firsts.values())[:LARGEST]


def largest_regressions() -> Iterator[Target]:
    by_releases: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for step in _largest():
        by_releases[step.old.install.release, step.new.install.release].append(step)
    for (old, new), steps in by_releases.items():
        names = [step.new.record.workload for step in steps]
        command = partial(tfspeedup, "compare", old, new, *names, "--counts", "--explain")
        changes = once("-".join(["explain", new, *names]), command)["changes"]
        for name, step in zip(names, steps, strict=True):
            said = [
                f"{change.get('package')} by {change.get('evidence')}, {cause['function']}"
                for change in changes
                if (change["workload"], change["mode"]) == (name, step.arm.mode)
                for cause in change.get("causes", [])
            ]
            goal = f"{name}, {old} to {new}, is explained"
            yield Target(goal, said[0] if said else "no cause", bool(said))
