"""Decides which package a change is due to, and on what evidence."""

from collections import Counter

from tfspeedup.records import Explanation
from tfspeedup.stats.profiles.code import Differing

# With no crossing to go by, one package's code must hold this much of the change.
CLEAR_MAJORITY = 0.7


def shares_by_package(explanation: Explanation) -> dict[str | None, float]:
    """The largest first."""
    shares: Counter[str | None] = Counter()
    for cause in explanation.causes:
        shares[cause.package] += cause.share  # type: ignore[assignment]
    return dict(shares.most_common())


def blame(explanation: Explanation, differing: Differing) -> None:
    followed = [crossing.package for crossing in explanation.crossings if crossing.follows]
    cleared = [crossing.package for crossing in explanation.crossings if crossing.follows is False]
    leading = [
        package
        for package, share in shares_by_package(explanation).items()
        if share >= CLEAR_MAJORITY and package in differing and package not in cleared
    ]
    if len(differing) == 1:
        explanation.package, explanation.evidence = next(iter(differing)), "elimination"
    elif followed:
        explanation.package, explanation.evidence = followed[0], "crossing"
    elif leading:
        explanation.package, explanation.evidence = leading[0], "profile"
    if explanation.evidence:
        explanation.versions = differing[explanation.package]
