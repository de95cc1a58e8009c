"""The two environments of a comparison, of which either may be a revision."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from tfspeedup.environments.checkouts import Checkout
from tfspeedup.environments.configs import configured
from tfspeedup.environments.environment import Environment
from tfspeedup.environments.overlays import with_requirements
from tfspeedup.environments.revisions import Benchmarks, Repository, is_revision
from tfspeedup.environments.specs import numbered, resolve_environments
from tfspeedup.errors import Notify
from tfspeedup.records.configs import Config
from tfspeedup.records.record import Caveat


def configured_sides(
    sides: Sequence[Environment], configs: Sequence[Config], notify: Notify
) -> list[Environment]:
    """Give each side its configuration, which then tells two of one release apart."""
    unnumbered = [replace(side, label=re.sub(r" #\d$", "", side.label)) for side in sides]
    return numbered([configured(*each, notify) for each in zip(unnumbered, configs, strict=True)])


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
    """Return the two environments. Revisions run on `tf`, from copies under `scratch`."""
    if not any(map(is_revision, specs)):
        sides = resolve_environments(specs, device, notify, extras)
        if not tf:
            return sides
        text = "--tf is not used: it gives the TensorFlow of a git: revision."
        notify(text)
        unused = Caveat(kind="environment", text=text)
        return [replace(side, caveats=(*side.caveats, unused)) for side in sides]
    repository = Repository(benchmarks, outputs, notify)
    for spec in filter(is_revision, specs):
        repository.commit(spec)  # refuse before anything is installed
    wanted = list(dict.fromkeys(tf if is_revision(spec) else spec for spec in specs))
    bases = dict(zip(wanted, resolve_environments(wanted, device, notify), strict=True))

    def checkout(number: int, spec: str) -> Checkout:
        if not is_revision(spec):
            return repository.working_tree
        tree = scratch.resolve() / str(number) / repository.root.name
        tree.mkdir(parents=True)
        return repository.check_out(spec, tree)

    checkouts = [checkout(number, spec) for number, spec in enumerate(specs)]
    return numbered(
        [
            repository.environment(spec, own, other, bases[tf], extras)
            if is_revision(spec)
            else with_requirements(bases[spec], extras, notify)
            for spec, own, other in zip(specs, checkouts, checkouts[::-1], strict=True)
        ]
    )
