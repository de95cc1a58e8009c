"""What an upgrade's page opens with: who is affected, by how much, and what avoids it."""

import math
from collections import defaultdict
from collections.abc import Iterator

from tfspeedup import units
from tfspeedup.diagnose.words import counted, listed
from tfspeedup.features.site.pins import Pin, pins_for
from tfspeedup.features.site.stored_causes import StoredCauses, parts_of
from tfspeedup.features.site.upgrade_wording import LARGE_SLOWDOWN, is_large
from tfspeedup.features.site.views import View
from tfspeedup.features.site.ways import CALLS, way
from tfspeedup.records.record import Arm
from tfspeedup.stats.current import Result
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.history import Step
from tfspeedup.stats.upgrades import Upgrade


def worst_steps(upgrade: Upgrade) -> list[Step]:
    """Each workload's worst slowdown, the worst first. What every call pays counts for most."""
    slower = sorted(upgrade.steps_that_are("slower"), key=lambda step: step.metric != "steady_s")
    worst: dict[str, Step] = {}
    for step in slower:
        known = worst.setdefault(step.new.name, step)
        if not is_large(known) and is_large(step):
            worst[step.new.name] = step
    return sorted(worst.values(), key=lambda step: -step.ratio.value)


def likely_slowdowns(upgrade: Upgrade) -> list[Step]:
    """The large ones that were not confirmed, though their whole interval is past the limit."""
    return [
        step
        for step in upgrade.steps
        if not step.confirmed and step.ratio.low > step.limit and step.ratio.value >= LARGE_SLOWDOWN
    ]


def overall_picture(upgrade: Upgrade) -> str:
    if not (slower := upgrade.steps_that_are("slower")):
        return ""
    eager = sum(step.arm.mode == "eager" for step in slower)
    warm = sum(step.arm.mode != "eager" and step.metric == "steady_s" for step in slower)
    places = {
        "in eager code": eager,
        "in a graph's warm calls": warm,
        "in a graph's first call or tracing": len(slower) - eager - warm,
    }
    ranked = sorted(places.items(), key=lambda place: -place[1])
    where = listed([f"{n} {'is' if n == 1 else 'are'} {place}" for place, n in ranked if n])
    gains = counted(len(upgrade.steps_that_are("faster")), "timing")
    worst = f"{units.times(slower[0].ratio)}, in {slower[0].new.name}"
    return (
        f"Of {counted(len(slower), 'slowdown')}, {where}. The worst is {worst}. {gains} got faster."
    )


def changed_results(upgrade: Upgrade) -> list[tuple[Result, list[Arm]]]:
    """For each case and each release on the way, the arms whose results changed there."""
    found: dict[tuple[str, str], list[Arm]] = defaultdict(list)
    for result, arm in upgrade.arms_on_the_way:
        if arm.result_changes:
            found[result.title, arm.install].append(arm)
    by_title = {new.title: new for _, new in upgrade.cases}
    changed = [(by_title[title], arms) for (title, _), arms in found.items()]
    return sorted(changed, key=lambda pair: not any(arm.has_other_results for arm in pair[1]))


def advice(upgrade: Upgrade) -> str:
    slower = {step.new.name for step in worst_steps(upgrade)}
    busier = {step.new.name for step in upgrade.steps_that_are("more instructions")}
    harms = {
        "slower": slower,
        "running more instructions": busier - slower,
        "broken": {result.name for result, _ in upgrade.broken},
        "traced more often": {result.name for result, _ in upgrade.count_regressions},
        "giving other results": {
            r.name for r, arm in upgrade.arms_on_the_way if arm.has_other_results
        },
    }
    compared = counted(len({new.name for _, new in upgrade.cases}), "workload")
    if found := [
        f"{len(names)} {'is' if len(names) == 1 else 'are'} {harm}"
        for harm, names in harms.items()
        if names
    ]:
        return f"Check your code before this upgrade. Of {compared}, {listed(found)}."
    if not upgrade.steps:
        return "There is no advice: nothing could be timed under both releases."
    if unsure := upgrade.verdicts["unsure"]:
        hiding = counted(unsure, "unsure timing")
        return f"No slowdown is confirmed in {compared}, but {hiding} may hide one."
    if upgrade.settled_by_count:
        return f"In the {compared} compared, nothing was found slower, by its time or its count."
    return f"Nothing is slower in the {compared} compared."


def heat_rows(view: View) -> dict[str, dict[str, Step]]:
    """Give each workload's largest confirmed change in each release, the worst workload first."""
    rows: dict[str, dict[str, Step]] = {}
    confirmed = [step for step in view.neighbour_steps if step.confirmed]
    for step in sorted(confirmed, key=lambda step: -abs(math.log(step.ratio.value))):
        rows.setdefault(step.new.name, {}).setdefault(step.new.release, step)
    return rows


def effect(step: Step, view: View) -> str:
    how = way(step.rows[1], view.by_name[step.new.name])
    return f"For {how}, {CALLS[step.metric]} takes {units.times(step.ratio)} as long."


def ways_round(step: Step, view: View, causes: StoredCauses) -> Iterator[str]:
    """Say what avoids a slowdown, among the releases measured against the reader's own."""
    old = step.old.release
    from_old = {
        new: found
        for (first, new), upgrade in view.upgrades.items()
        if first == old and (found := upgrade.by_timing.get(step.timing))
    }
    releases, parts = list(from_old), [p for p in parts_of(step, view) if p.verdict == "slower"]
    now = releases.index(step.new.release)

    def arms_up_to(release: str) -> list[Arm]:
        passed = view.upgrades[old, release].arms_on_the_way
        return [arm for result, arm in passed if result.name == step.new.name]

    def is_spared(release: str) -> bool:
        return _is_mostly_undone(step, from_old[release].ratio)

    later = next(filter(is_spared, releases[now + 1 :]), None)
    if release := later or next(filter(is_spared, reversed(releases[:now])), None):
        other = from_old[release]
        part = "it" if other.ratio.value <= other.limit else "most of it"
        action = "Going on to" if later else "Stopping at"
        yield f"{action} {release} avoids {part} ({units.times(other.ratio)})."
        # A release can be faster because it skips work that it should do.
        if not any(arm.compared_with for arm in arms_up_to(release)):
            yield "Whether its results are the same was not checked."
        elif changed := [arm.install for arm in arms_up_to(release) if arm.has_other_results]:
            yield f"Its results change on the way, in {listed(list(dict.fromkeys(changed)))}."
    else:
        yield f"Stay on {old} to avoid it: no later release was shown to."
    largest = max(parts, key=lambda part: part.ratio.value, default=step)
    onwards = (
        later.by_timing.get(step.timing)
        for (first, _), later in reversed(view.upgrades.items())
        if first == largest.old.release
    )
    for tried in (step, largest, *(each for each in onwards if each and each.verdict == "slower")):
        if pin := next(pins_for(tried, causes.comparisons), None):
            yield _about_pin(pin, tried)
            return
    why = (cause := causes.of(largest)) and cause.explanation
    if why and why.versions and why.package not in (None, "tensorflow"):
        versions = " to ".join(why.versions)
        yield f"Its largest step comes with {why.package} {versions}; a pin was not measured."


def _is_mostly_undone(step: Step, left: Estimate) -> bool:
    """Whether at most half of the slowdown is left, even at the top of its interval."""
    return left.high**2 < step.ratio.value


def _about_pin(pin: Pin, step: Step) -> str:
    left = f"{units.times_with_bounds(pin.ratio)} the time of {step.old.release}"
    if not _is_mostly_undone(step, pin.ratio):
        return f"Under {step.new.release}, to {pin.action} is no clear help: it takes {left}."
    is_dear = step.metric == "steady_s" and pin.first_call and pin.first_call.value > LARGE_SLOWDOWN
    first = f" Its first call takes {units.factor(pin.first_call)} the time." if is_dear else ""
    results = " Its results are then not the same." if pin.has_other_results else ""
    return f"Or, under {step.new.release}, {pin.action}: it then takes {left}.{first}{results}"
