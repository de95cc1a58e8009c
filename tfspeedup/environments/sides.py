"""The two environments of a comparison, of which either may be a revision."""

from collections.abc import Collection, Sequence
from pathlib import Path

from tfspeedup.environments.environment import Environment
from tfspeedup.environments.overlays import with_requirements
from tfspeedup.environments.revisions import Benchmarks, Repository, is_revision
from tfspeedup.environments.specs import numbered, resolve_environments
from tfspeedup.errors import Notify


def resolve_sides(
    specs: Sequence[str],
    tf: str | None,
    extras: Sequence[str],
    device: str,
    benchmarks: Benchmarks,
    outputs: Collection[Path],
    scratch: Path,
    notify: Notify,
) -> list[Environment]:
    """Revisions run on the TensorFlow `tf`, from copies under `scratch`."""
    if not any(map(is_revision, specs)):
        if tf:
            notify(f"--tf {tf} is not used: it gives the TensorFlow of a git: revision.")
        return resolve_environments(specs, device, notify, extras)
    repository = Repository(benchmarks, outputs, notify)
    for spec in filter(is_revision, specs):
        repository.commit(spec)  # refuse before anything is installed
    wanted = list(dict.fromkeys(tf if is_revision(spec) else spec for spec in specs))
    bases = dict(zip(wanted, resolve_environments(wanted, device, notify), strict=True))
    sides = []
    for number, spec in enumerate(specs):
        side = bases[tf if is_revision(spec) else spec]
        if is_revision(spec):
            tree = scratch.resolve() / str(number) / repository.root.name
            tree.mkdir(parents=True)
            side = repository.environment(spec, side, tree)
        sides.append(with_requirements(side, extras, notify))
    return numbered(sides)
