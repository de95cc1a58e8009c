"""Does time per op forecast the speedup of a workload that the law was not fitted to?"""

from collections.abc import Iterator

from tfspeedup import paths
from tfspeedup.features.site.rules_of_thumb import cases_of
from tfspeedup.features.site.views import views
from tfspeedup.records.store import read_published
from tfspeedup.stats.law_fit import Fit, fit, stored_fixed_cost
from tfspeedup.subjects.catalogue import workloads
from validation.steps import Target


def left_out_workloads() -> Iterator[Target]:
    """It reads the published records, and times nothing."""
    main, *others = views(read_published(paths.default_results()), workloads())
    found = fit(cases_of(main.current))
    assert found, "the published records have no op counts"
    goal = "within 1.5x at the median on a workload that was left out"
    yield Target(goal, _errors(found), found.error() <= 1.5)
    for view in others:
        points = [point for point in cases_of(view.current) if point.eager.eager_ops]
        fixed_s = stored_fixed_cost(points)
        assert fixed_s, f"the records of {view.machine} have no fixed cost"
        scaled, unscaled = (
            Fit(law, [(p, float(law.speedup(p.op_s, p.eager.eager_ops))) for p in points])
            for law in (found.law.on_machine(fixed_s), found.law)
        )
        goal = f"within 1.5x at the median on {view.machine}, scaled by its fixed cost"
        text = f"{_errors(scaled)}; unscaled {unscaled.error():.2f}x"
        yield Target(goal, text, scaled.error() <= 1.5)


def _errors(found: Fit) -> str:
    return f"{found.error():.2f}x over {len(found.forecasts)} cases; 90% in {found.error(0.9):.2f}x"
