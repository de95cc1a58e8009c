"""Compares an arm's results in two environments, with controls for chance and for rounding."""

from collections.abc import Sequence

from tfspeedup.diagnose.agreement import nudge_size
from tfspeedup.diagnose.difference_text import rounding_note
from tfspeedup.diagnose.result_changes import has_same_variables, is_in_form, result_changes
from tfspeedup.errors import named
from tfspeedup.records.observations import Observation
from tfspeedup.records.record import Arm, Record, ResultChange
from tfspeedup.stats.differences import differences, has_values
from tfspeedup.stats.mismatches import Difference
from tfspeedup.vetting.controls import Controls

OTHER_VARIABLES = "its variables or its calls are not those of before, so no variable was compared"


def compare_sides(
    controls: Controls, arm: Arm, old: Observation, new: Observation, random_places: set[str]
) -> tuple[list[ResultChange], list[str]]:
    """Returns the changes, and what could not be compared. `controls` and `arm` are OLD's."""
    random_forms: set[str] = set()
    notes = [] if has_same_variables(old, new) or not old.variables else [OTHER_VARIABLES]
    changes = list(result_changes(old, new, random_places))

    def has(*kinds: str) -> bool:
        return any(change.kind in kinds for change in changes)

    def varying(seed_offset: int) -> list[Difference]:
        again = controls.run(arm, True, seed_offset=seed_offset)
        return [] if again.failure else list(differences(old, again, variables=True))

    if has("structure"):  # One more draw in NEW changes all later ones, as another seed does.
        random_forms = {d.place for d in varying(seed_offset=1) if is_in_form(d)}
    unrepeatable = {d.place for d in varying(0)} if has("values", "not-finite") else set()
    if unseen := random_forms | unrepeatable:
        notes.append(f"{named(sorted(unseen))} varies by chance, and was not compared with before")
        random_places = random_places | unseen
        changes = list(result_changes(old, new, random_places, random_forms))
    if has("values"):
        nudged = controls.nudged(arm, old, new)
        changes = list(result_changes(old, new, random_places, random_forms, nudged))
        notes += [] if has("values") else [rounding_note(["it"])]
    return changes, notes


def has_other_keras(record: Record, old: Arm, new: Arm) -> bool:
    versions = {install.label: install.versions for install in record.installs}
    before, after = (
        [*map(versions[arm.install].get, ("keras", "tf-keras")), arm.settings.get("keras")]
        for arm in (old, new)
    )
    return before != after


def from_same_weights(
    change: ResultChange, controls: Sequence[Controls], arms: Sequence[Arm], random: set[str]
) -> ResultChange:
    """Tell a change of behaviour from other first weights. In each pair, OLD comes first."""
    if change.kind != "values":
        return change
    old, new = (own.run(arm, same_weights=True) for own, arm in zip(controls, arms, strict=True))
    if old.failure or new.failure or old.raising_calls != new.raising_calls:
        return change
    # Variables are left out, since versions of Keras order them in other ways.
    old, new = (run.model_copy(update={"variables": []}) for run in (old, new))
    if not has_values(old):
        return change
    left = [each for each in result_changes(old, new, random) if each.kind == "values"]
    if left:
        nudged = controls[0].run(arms[0], same_weights=True, nudge=nudge_size(old, new))
        again = result_changes(old, new, random, nudged=None if nudged.failure else nudged)
        left = [each for each in again if each.kind == "values"]
    outcome = "differs" if left else "agrees"
    return next(iter(left), change).model_copy(update={"from_same_weights": outcome})
