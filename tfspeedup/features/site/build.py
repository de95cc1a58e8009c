"""Builds the site aside, and only then replaces the last one."""

import contextlib
import multiprocessing
import pickle
import signal
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfspeedup.environments.machine import core_count
from tfspeedup.errors import STOP_SIGNALS
from tfspeedup.features.site.contents import Contents, read_contents
from tfspeedup.features.site.explorer import publish_explorer
from tfspeedup.features.site.figures import OnPlot
from tfspeedup.features.site.manifest import replace_site
from tfspeedup.features.site.pages import Pages

MAX_DRAWING_PROCESSES = 8


def build_site(
    results: Path, out: Path, targets: Sequence[str] = (), repository: str | None = None
) -> dict[str, Path]:
    """Build the site, and return the folder of each view's pages by the view's title."""
    contents = read_contents(results, targets, repository)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".building-") as name:
        staging = Path(name)
        with _drawing() as on_plot:
            write_pages(contents, staging, on_plot)
        replace_site(staging, out)
    return {contents.title_of(view): out / contents.folder_of(view) for view in contents.views}


def write_pages(contents: Contents, site: Path, on_plot: OnPlot) -> None:
    """Writes all but the figures, which are most of the cost. `on_plot` gets each of those."""
    has_explorer = publish_explorer(contents.views, site / "asv")
    for view in contents.views:
        Pages(view, contents, site, has_explorer, on_plot).write()


@contextlib.contextmanager
def _drawing() -> Iterator[OnPlot]:
    """Draws each plot that it is given in another process, and waits for them all at the end."""
    processes = min(core_count(), MAX_DRAWING_PROCESSES)
    with multiprocessing.get_context("spawn").Pool(processes, _ignore_interrupts) as pool:
        jobs = []
        # The pool would pickle in a thread, while pages fill the caches of the same objects.
        yield lambda plot: jobs.append(pool.apply_async(_draw, [pickle.dumps(plot)]))
        for job in jobs:
            job.get()


def _draw(pickled_plot: bytes) -> None:
    pickle.loads(pickled_plot).draw()


def _ignore_interrupts() -> None:
    # The parent process reports an interrupt, and ends the pool with SIGTERM.
    for number in set(STOP_SIGNALS) - {signal.SIGTERM}:
        signal.signal(number, signal.SIG_IGN)
