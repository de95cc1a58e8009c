"""Builds the site aside, and only then replaces the last one."""

import multiprocessing
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tfspeedup.asv.explorer import publish_explorer
from tfspeedup.environments.machine import usable_cores
from tfspeedup.environments.releases import listed_releases
from tfspeedup.errors import STOP_SIGNALS, InputError
from tfspeedup.report.site.manifest import replace_site
from tfspeedup.report.site.pages import Pages, Plot, folder_of
from tfspeedup.stats.views import views
from tfspeedup.store import read_records
from tfspeedup.subjects.catalogue import workloads

MAX_DRAWING_PROCESSES = 8


def build_site(results: Path, out: Path) -> dict[str, Path]:
    """The folder with the pages of each machine and device."""
    records = read_records(results)
    found = views(records, workloads())
    if not found:
        raise InputError(
            f"There are no results under {results}. `tfspeedup run --quick` makes some."
        )
    listed = {release.version for release in listed_releases()}
    has_explorer = any(
        result.standing and result.install.release in listed and not result.outdated
        for view in found
        for result in view.results
    )
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".building-") as name:
        staging = Path(name)
        plots = [p for view in found for p in Pages(view, found, staging, has_explorer).write()]
        processes = min(len(usable_cores()), MAX_DRAWING_PROCESSES)
        context = multiprocessing.get_context("spawn")
        with context.Pool(processes, _ignore_interrupts) as pool, ThreadPoolExecutor() as threads:
            explorer = threads.submit(publish_explorer, records, staging / "asv")
            pool.map(Plot.draw, plots, chunksize=1)
            explorer.result()
        replace_site(staging, out)
    return {f"{view.machine}, {view.device}": out / folder_of(view, found) for view in found}


def _ignore_interrupts() -> None:
    """The parent reports them, and ends the pool with SIGTERM."""
    for number in set(STOP_SIGNALS) - {signal.SIGTERM}:
        signal.signal(number, signal.SIG_IGN)
