"""Does --explain name the causes that were injected?"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from validation.explain_injections import INJECTIONS, marked_line, write_project
from validation.steps import RELEASE, Target, once, tfspeedup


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
