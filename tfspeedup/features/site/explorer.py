"""Feeds asv's history explorer from the site's own model, so that the two agree.

`asv publish` would average a benchmark over whichever sizes and modes each release has, and judge
changes by a rule of its own. Here a benchmark is one series, and the site does all the judging.
The front end is asv-tachyon's, which works offline.
"""

import contextlib
import io
import itertools
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from asv_tachyon.cli import cmd_install

from tfspeedup import units
from tfspeedup.features.site.views import SubjectView, View
from tfspeedup.files import slug
from tfspeedup.records.record import Arm
from tfspeedup.stats.changes import metrics_of
from tfspeedup.stats.current import Result, release_order
from tfspeedup.stats.estimates import Estimate
from tfspeedup.stats.history import Step

# The front end asks for these, and a browser logs an error for each that is missing.
OPTIONAL_DATA = {"commits.json": {}, "profiles.json": {"paths": {}}, "regressions-ignore.json": []}
# Some views of the front end judge by rules of their own, or call an old time the last.
# explorer.css hides their tabs, and an old link to one leads to the site's comparison.
LEAVE_OWN_VERDICTS = (
    "if (/view=(compare|heatmap|regressions|grid|multiples)/.test(location.hash)) "
    'location.replace("../regressions.html")'
)


def publish_explorer(views: Sequence[View], out: Path) -> bool:
    """Write the explorer. Return False, and write nothing, if there is nothing to show."""
    graphs: dict[tuple[str, str, str], dict[str, Estimate]] = defaultdict(dict)
    for view in views:
        for name, release, time in _points(view):
            graphs[view.asv_machine, view.device, name][release] = time
    if not graphs:
        return False
    releases = sorted(
        {release for graph in graphs.values() for release in graph}, key=release_order
    )
    names = list(dict.fromkeys(name for *_, name in graphs))
    places = list(dict.fromkeys((machine, device) for machine, device, _ in graphs))
    machines, devices = (list(dict.fromkeys(column)) for column in zip(*places, strict=True))
    # The front end fetches every benchmark for any machine and device that can be chosen.
    for machine, device, name in itertools.product(machines, devices, names):
        points = [
            [releases.index(release), {"v": time.value, "lo": time.low, "hi": time.high}]
            for release, time in graphs.get((machine, device, name), {}).items()
        ]
        path = _graph_path(machine, device, name)
        _write(out / path, points)
        _write(out / path.replace("graphs/", "samples/", 1), {})  # It asks for these too.
    index = {
        "project": "tfspeedup overview",
        "project_url": "../index.html",
        "hash_length": max(map(len, releases)),
        "revision_to_hash": dict(enumerate(releases)),
        "tags": {release: revision for revision, release in enumerate(releases)},
        "params": {"machine": machines, "device": devices},
        "graph_param_list": [{"machine": machine, "device": device} for machine, device in places],
        "machines": {machine: {"machine": machine} for machine in machines},
        "benchmarks": {name: _benchmark(name) for name in names},
    }
    regressions = [entry for view in views for entry in _regressions(view, releases)]
    files = {"index.json": index, "regressions.json": {"regressions": regressions}}
    for file, content in (files | OPTIONAL_DATA).items():
        _write(out / file, content)
    _install_front_end(out)
    return True


def chart_link(step: Step, view: View) -> str:
    """Give the address of a timing's history, from the top of the site."""
    place = {"machine": view.asv_machine, "f-device": view.device}
    name = _name(step.new, step.arm, step.metric)
    return f"asv/index.html#{urlencode({'view': 'explore', 'bench': name, **place})}"


def _install_front_end(out: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        cmd_install(out, backup=False)
    style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
    page = out / "index.html"
    added = f"<style>{style}</style><script>{LEAVE_OWN_VERDICTS}</script></head>"
    styled = page.read_text(encoding="utf-8").replace("</head>", added)
    page.write_text(styled, encoding="utf-8")


def _points(view: View) -> Iterator[tuple[str, str, Estimate]]:
    """The points of every size that was measured under several releases.

    A headline with only one release is added, except for built-in workloads in a view that compares
    releases, where so many single points would bury the histories.
    """
    for subject in view.subjects:
        is_wanted = not (view.upgrades and subject.is_built_in)
        for history in subject.histories:
            is_headline = is_wanted and any(_is_headline(r, subject) for r in history.values())
            for release, result in history.items() if is_headline or len(history) > 1 else ():
                for row in result.answer.rows:
                    for metric in metrics_of(row.arm.mode) if row.arm.status == "ok" else ():
                        if time := row.time(metric):
                            yield _name(result, row.arm, metric), release, time


def _is_headline(result: Result, subject: SubjectView) -> bool:
    return result.key == subject.headline.key and not result.outdated


def _regressions(view: View, releases: list[str]) -> Iterator[list[Any]]:
    """Entries in asv's format. The later time is the earlier one times the paired ratio."""
    for step in view.neighbour_steps:
        if step.verdict == "slower" and (old := step.times[0]):
            name = _name(step.new, step.arm, step.metric)
            before, after = old.value, old.value * step.ratio.value
            jump = [*map(releases.index, (step.old.release, step.new.release)), before, after]
            place = {"machine": view.asv_machine, "device": view.device}
            path = _graph_path(view.asv_machine, view.device, name)
            yield [name, path, place, None, after, before, [jump]]


def _name(result: Result, arm: Arm, metric: str) -> str:
    """Name a series safely for a file, and without brackets, which would start parameters."""
    sizes = [f"{slug(name)}={size}" for name, size in result.record.params.items()]
    words = [result.record.family, result.name, arm.form, arm.mode]
    if result.outdated:
        sizes.append(f"older_code_{slug(result.record.version)[:4]}")
    family, name, *row = (slug(word) for word in words if word)
    return ".".join([family, name, *sizes, *row, units.METRIC_NAMES[metric].replace(" ", "_")])


def _benchmark(name: str) -> dict[str, Any]:
    kind = {"type": "time", "unit": "seconds", "less_is_better": True}
    return {"name": name, "params": [], "param_names": [], **kind}


def _graph_path(machine: str, device: str, name: str) -> str:
    return f"graphs/device-{device}/machine-{machine}/{name}.json"


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content), encoding="utf-8")
