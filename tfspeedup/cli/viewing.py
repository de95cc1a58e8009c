"""The commands that need no TensorFlow."""

from pathlib import Path
from typing import Annotated

import typer

from tfspeedup import paths, units
from tfspeedup.cli import options
from tfspeedup.environments.installs import cached_installs, remove_install
from tfspeedup.errors import InputError, did_you_mean
from tfspeedup.output.terminal import make_console, new_table, print_workloads, say
from tfspeedup.records.store import read_published, read_records
from tfspeedup.subjects.catalogue import Workload, workloads
from tfspeedup.subjects.selection import target_workloads


def _workloads_of(targets: list[str] | None) -> list[Workload]:
    found: list[Workload] = []
    for target in targets or []:
        if not (chosen := target_workloads(target)):
            raise InputError(f"{target} is no workload, family or suite.")
        found += [workload for workload in chosen if workload not in found]
    return found or list(workloads().values())


def list_workloads(targets: options.Targets = None, json: options.JsonFile = None) -> None:
    """List the built-in workloads or your own, and the question that each answers."""
    found = _workloads_of(targets)
    if json:
        from tfspeedup.output.as_json import list_json, write_json

        write_json(json, list_json(found))
    print_workloads(make_console(), found)


def report(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="Show only these. Name your own suite's file or folder to show its source too. "
            "Default: all stored results.",
            show_default=False,
        ),
    ] = None,
    results: options.Results = None,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR",
            file_okay=False,
            callback=options.writable,
            help="The folder to build it in.",
        ),
    ] = Path("site"),
    serve: Annotated[bool, typer.Option("--serve", help="Then show it on loopback.")] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port for --serve. Default: any free one.")
    ] = 0,
    repository: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The project's address, for the pages and the citation."),
    ] = None,
) -> None:
    """Build the plots and the site, from the published results and from your runs."""
    from tfspeedup.features.site import build_site, site_server

    console = make_console()
    folders = build_site(results or paths.default_results(), out, targets or (), repository)
    for name, folder in folders.items():
        say(console, f"{name}: {folder / 'index.html'}, with the chart {folder / 'speedup.png'}")
    if serve:
        with site_server(out, port) as server:
            say(console, f"Serving on http://127.0.0.1:{server.server_port}/ until Ctrl-C.")
            try:
                server.serve_forever()
            except BaseException:  # Stopping a server is not a failure.
                return


def export(results: options.Results = None) -> None:
    """Write asv's result files from the records, for `asv publish` and `asv compare`."""
    from tfspeedup.asv.export import export_to_asv

    results = results or paths.default_results()
    count = export_to_asv(read_records(results), results / "asv", read_published(results))
    say(make_console(), f"Wrote {count} result files under {results / 'asv'}.")


def installs(
    remove: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Remove this install, or `all`.")
    ] = None,
) -> None:
    """List or remove the TensorFlow installs in the cache."""
    console = make_console()
    for name in remove or []:
        cached = cached_installs()
        chosen = [i for i in cached if name in ("all", i.name) or i.name.startswith(f"{name}-")]
        if not chosen and name != "all":
            hint = did_you_mean(name, [install.name for install in cached])
            raise InputError(f"The cache has no install named {name}.{hint}")
        for install in chosen:
            remove_install(install)
            say(console, f"Removed {install.name}.")
    if not remove:
        table = new_table(["Install", "State"], ["Size"])
        for install in cached_installs():
            state = "ready" if install.complete else "incomplete"
            table.add_row(install.name, state, units.size(install.size_bytes()))
        console.print(table)
        say(console, f"The cache is {paths.cache()}.")
