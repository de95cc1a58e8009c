"""Importing a module of the host changes nothing that belongs to the process."""

import ast
import json
import subprocess
import sys

import pytest
from matplotlib import rcParams

from tfspeedup import paths
from tfspeedup.output import plot_style
from tfspeedup.output.change_plots import heatmap

# The libraries are imported first, since what they do on import is not ours to answer for.
IMPORTING = """
import atexit, builtins, gc, importlib, json, locale, logging, multiprocessing, os, random
import signal, sys, threading, warnings
libraries, modules = json.load(sys.stdin)
for name in libraries:
    importlib.import_module(name)
import matplotlib, numpy
sys.modules["tensorflow"] = None

def state():
    return {
        "matplotlib": dict.copy(matplotlib.rcParams),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1].tolist()),
        "environment": (dict(os.environ), os.getcwd(), locale.setlocale(locale.LC_ALL)),
        "import system": (list(sys.path), list(sys.meta_path), sys.dont_write_bytecode),
        "hooks": (sys.excepthook, sys.displayhook, sys.getprofile(), warnings.showwarning),
        "streams": (sys.stdout, sys.stderr, sys.stdout.encoding, sys.stdout.errors),
        "warnings": list(warnings.filters),
        "logging": (logging.root.level, list(logging.root.handlers), logging.getLoggerClass()),
        "signals": [signal.getsignal(number) for number in signal.Signals],
        "interpreter": (sys.getrecursionlimit(), gc.isenabled(), dict(vars(builtins))),
        "random": random.getstate(),
        "threads and exit": (threading.active_count(), atexit._ncallbacks()),
        "multiprocessing": multiprocessing.get_start_method(allow_none=True),
    }

for name in modules:
    before = state()
    try:
        importlib.import_module(name)
    except ImportError as error:
        if error.name != "tensorflow":  # The pytest assertions run beside it, and so need it.
            raise
    for part, value in state().items():
        if value != before[part]:
            print(name, "changes", part)
"""


def changes_on_import(libraries, modules, folder=None):
    given = json.dumps([libraries, modules])
    command = [sys.executable, "-c", IMPORTING]
    return subprocess.check_output(command, input=given, text=True, cwd=folder).splitlines()


def host_modules():
    for path in sorted(paths.PACKAGE.rglob("*.py")):
        parts = path.relative_to(paths.PACKAGE.parent).with_suffix("").parts
        in_tensorflow = {"tf", "worker"} & set(parts[:-1]) or parts[-1] == "device_load"
        if not in_tensorflow and parts[-1] != "__main__":
            yield ".".join(parts).removesuffix(".__init__"), path


def libraries_of(path):
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module


@pytest.mark.slow
def test_no_module_of_the_host_changes_global_state_on_import():
    modules = dict(host_modules())
    assert "tfspeedup.output.plot_style" in modules
    imported = {name for path in modules.values() for name in libraries_of(path)}
    libraries = sorted(name for name in imported if not name.startswith("tfspeedup"))
    assert changes_on_import(libraries, list(modules)) == []


def test_a_change_on_import_is_noticed(tmp_path):
    (tmp_path / "loud.py").write_text("import matplotlib\nmatplotlib.rcParams['font.size'] = 3")
    assert changes_on_import([], ["loud"], tmp_path) == ["loud changes matplotlib"]


def test_a_plot_has_its_look_and_leaves_the_settings_as_they_were(tmp_path):
    before = dict.copy(rcParams)
    figure = heatmap({"a $row$": {}}, ["2.22.0"], "Changes")
    plot_style.save_figure(figure, tmp_path / "plot.svg")
    (label,) = figure.axes[0].get_yticklabels()
    assert (label.get_fontsize(), label.get_parse_math()) == (plot_style.FONT_POINTS, False)
    assert dict.copy(rcParams) == before
