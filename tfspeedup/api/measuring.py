"""`tfspeedup.run` and `tfspeedup.compare`. docs/python.md has examples."""

import math
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from tfspeedup import paths
from tfspeedup.api.results import CompareResult, RunResult
from tfspeedup.engine.instructions.callgrind import require_valgrind
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import (
    DEFAULT_TIMEOUT_S,
    QUICK_TURNS_BUDGET_S,
    RUN_TURNS_BUDGET_S,
    Settings,
    open_session,
)
from tfspeedup.environments.configs import configured, parse_config, parse_configs
from tfspeedup.environments.releases import newest_patches
from tfspeedup.environments.revisions import Benchmarks, is_revision
from tfspeedup.environments.sides import configured_sides, resolve_sides
from tfspeedup.environments.specs import resolve_environments
from tfspeedup.errors import InputError
from tfspeedup.features.compare.gate import Rules, compare_environments
from tfspeedup.features.explain.inquiry import explain_changes
from tfspeedup.features.run.old_records import complete_records
from tfspeedup.features.run.running import run_subjects
from tfspeedup.files import require_writable, slug
from tfspeedup.records.store import read_records
from tfspeedup.scratch import scratch_folder
from tfspeedup.stats.instructions import INSTRUCTION_THRESHOLD
from tfspeedup.stats.verdicts import (
    COLD_THRESHOLD,
    FIRST_LOOK,
    LEAST_STEADY_CHANGE,
    STEADY_THRESHOLD,
)
from tfspeedup.subjects.functions import DEFAULT_INPUTS
from tfspeedup.subjects.saved_models import Batch, Shape, with_rival_runtimes
from tfspeedup.subjects.selection import Shard, in_modes, select_subjects
from tfspeedup.subjects.subject import Subject

Name = str | os.PathLike[str]
Names = Name | Sequence[Name] | None


def listed(names: Names) -> list[str]:
    each = names if isinstance(names, Sequence) and not isinstance(names, str) else [names]
    for name in each:
        if not isinstance(name, str | os.PathLike | None):
            raise InputError(
                f"This takes names and paths, and not a {type(name).__name__}. For a live function "
                "or model, use tfspeedup.check(function, calls)."
            )
    return [os.fspath(name) for name in each if name is not None]


def run(
    targets: Names = None,
    *,
    tf: Names = None,
    config: Names = None,
    modes: Names = None,
    extras: Names = None,
    inputs: Name = DEFAULT_INPUTS,
    batch: Batch = None,
    shape: Shape = None,
    instructions: bool = False,
    quick: bool = False,
    sweep: bool = False,
    history: bool = False,
    top_up: bool = False,
    rounds: int | None = None,
    shard: str = "1/1",
    results: Name | None = None,
    device: str = "cpu",
    pinned: bool = False,
    fork: bool = True,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    in_place: bool = False,
    network: bool = False,
    progress: Progress | None = None,
) -> RunResult:
    """Measure workloads, suites, functions or saved models in each mode, and store the records."""
    from tfspeedup.asv.export import export_to_asv

    progress = progress or Progress()
    configs = parse_configs(listed(config))
    only_counts = top_up and rounds == 0
    _require_rounds(None if only_counts else rounds, 2)
    if instructions:
        require_valgrind(device)
    folder = require_writable(Path(results or paths.default_results()))
    stored = read_records(folder)  # the export needs them, so name a damaged one before measuring
    budget = QUICK_TURNS_BUDGET_S if quick else RUN_TURNS_BUDGET_S
    settings = Settings(
        device, pinned, fork, timeout_s, turns_budget_s=budget, in_place=in_place, network=network
    )
    selected = select_subjects(listed(targets), quick, sweep, os.fspath(inputs), batch, shape)
    subjects = Shard.parse(shard).of(selected)
    if device == "cpu":
        subjects = list(map(with_rival_runtimes, subjects))
    if modes:
        subjects = [in_modes(subject, listed(modes)) for subject in subjects]
    if not subjects:
        return RunResult([], folder)
    last_only: list[Subject] = []
    if history:
        tf = tf or [release.version for release in newest_patches()]
        defaults = select_subjects(listed(targets), quick, False, os.fspath(inputs), batch, shape)
        usual = {subject.identity for subject in defaults}
        last_only = [subject for subject in subjects if subject.identity not in usual]
    specs: Sequence[str | None] = listed(tf) if tf else (None,)
    bases = resolve_environments(specs, device, progress.notify, listed(extras))
    environments = [configured(base, each, progress.notify) for base in bases for each in configs]
    if top_up:
        with open_session(settings, progress.notify) as session:
            records = complete_records(session, stored, subjects, environments, folder, progress)
    if not only_counts:
        records = run_subjects(
            *(subjects, environments, settings, rounds, folder, progress, instructions, quick),
            last_only=last_only,
            earlier=stored if top_up else [],
        )
    renewed = {(record.run, record.title) for record in records}  # resumed, or topped up
    others = [record for record in stored if (record.run, record.title) not in renewed]
    export_to_asv([*others, *records], folder / "asv")
    return RunResult(records, folder)


def compare(
    old: Name,
    new: Name,
    targets: Names = None,
    *,
    tf: Name | None = None,
    old_config: str | None = None,
    new_config: str | None = None,
    extras: Names = None,
    inputs: Name = DEFAULT_INPUTS,
    batch: Batch = None,
    shape: Shape = None,
    threshold: float | None = None,
    cold_threshold: float | None = None,
    counts: bool = False,
    instructions: bool = False,
    count_threshold: float | None = None,
    explain: bool = False,
    quick: bool = False,
    sweep: bool = False,
    rounds: int | None = None,
    shard: str = "1/1",
    results: Name | None = None,
    device: str = "cpu",
    pinned: bool = True,
    fork: bool = True,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    in_place: bool = False,
    network: bool = False,
    budget_s: float | None = None,
    progress: Progress | None = None,
    on_interrupt: Callable[[CompareResult], object] = lambda so_far: None,
) -> CompareResult:
    """Find what is worse under `new` than under `old`. Thresholds are percentages.

    With `counts` or `instructions` nothing is timed. `explain` adds the causes of each change.
    No round begins after `budget_s`. On Ctrl-C, `on_interrupt` gets the result so far.
    """
    progress, specs = progress or Progress(), listed([old, new])
    configs = [parse_config(old_config), parse_config(new_config)]
    least_change = LEAST_STEADY_CHANGE if threshold is None else None
    if threshold is None:
        threshold = 100 * (INSTRUCTION_THRESHOLD if instructions else STEADY_THRESHOLD)
    if cold_threshold is None:
        cold_threshold = threshold if instructions else 100 * COLD_THRESHOLD
    if not all(0 < percent < math.inf for percent in (threshold, cold_threshold)):
        raise InputError("A threshold is a percentage above 0.")
    if count_threshold is not None and not 0 <= count_threshold < math.inf:
        raise InputError("The threshold for counts is a percentage of 0 or more.")
    if budget_s is not None and not budget_s > 0:
        raise InputError("The budget is a number of seconds above 0.")
    _require_rounds(rounds, FIRST_LOOK)
    growth = None if count_threshold is None else count_threshold / 100
    limits = threshold / 100, cold_threshold / 100
    rules = Rules(*limits, quick, rounds, counts, growth, explain, least_change, budget_s=budget_s)
    if instructions:
        require_valgrind(device)
        rules = replace(rules, instruction_thresholds=limits)
    has_revision = any(map(is_revision, specs))
    if has_revision and not targets:
        raise InputError("Name what to measure in each revision: FILE.py:FUNCTION, or a suite.")
    # Comparing revisions must leave the user's tree as it is.
    aside = paths.cache() / "results" / slug(str(Path.cwd()))
    folder = require_writable(Path(results or (aside if has_revision else paths.default_results())))
    settings = Settings(
        device, pinned, fork, timeout_s, span_s=0.5, in_place=in_place, network=network
    )
    share = Shard.parse(shard)
    subjects = select_subjects(listed(targets), quick, sweep, os.fspath(inputs), batch, shape)
    if not targets and device == "gpu":
        subjects = [subject for subject in subjects if subject.gpu]
    if not share.of(subjects):
        return CompareResult([], folder)
    with scratch_folder() as scratch:
        base, own = os.fspath(tf) if tf else None, _benchmarks(subjects)
        sides = resolve_sides(
            specs, base, listed(extras), device, own, [folder], scratch, progress.notify
        )
        sides = configured_sides(sides, configs, progress.notify)
        records = compare_environments(
            *(subjects, share, sides, settings, rules, folder, progress, explain_changes),
            on_interrupt=lambda so_far: on_interrupt(CompareResult(so_far, folder)),
        )
    return CompareResult(records, folder)


def _require_rounds(rounds: int | None, fewest: int) -> None:
    if rounds is not None and rounds < fewest:
        raise InputError(f"At least {fewest} rounds are needed, not {rounds}.")


def _benchmarks(subjects: Sequence[Subject]) -> Benchmarks:
    names: dict[Path, set[str]] = defaultdict(set)
    for subject in subjects:
        if not (subject.is_built_in or subject.is_model) and Path(subject.source).is_absolute():
            needed = filter(None, [subject.function, subject.inputs])
            names[Path(subject.source)] |= {name.partition(".")[0] for name in needed}
    return names
