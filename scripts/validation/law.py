"""Does time per op forecast the speedup of a workload that the law was not fitted to?"""

from collections.abc import Iterator

from tfspeedup import paths
from tfspeedup.features.site.rules_of_thumb import cases_of
from tfspeedup.features.site.views import views
from tfspeedup.records.store import read_published
from tfspeedup.stats.law_fit import fit
from tfspeedup.subjects.catalogue import workloads
from validation.steps import Target


def left_out_workloads() -> Iterator[Target]:
    """It reads the published records of the main machine, and times nothing."""
    main = views(read_published(paths.default_results()), workloads())[0]
    found = fit(cases_of(main.current))
    assert found, "the published records have no op counts"
    text = f"{found.error():.2f}x over {len(found.forecasts)} cases; 90% in {found.error(0.9):.2f}x"
    goal = "within 1.5x at the median on a workload that was left out"
    yield Target(goal, text, found.error() <= 1.5)
