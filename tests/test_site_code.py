"""The code on a workload's page is the code that was measured."""

import json
import os
import re
import subprocess
import sys

import pytest

from tfspeedup import paths
from tfspeedup.features.site.row_code import form_function, row_code
from tfspeedup.features.site.standalone import script
from tfspeedup.features.site.views import views
from tfspeedup.modes import WORKLOAD_MODES
from tfspeedup.records.record import Arm
from tfspeedup.records.store import read_published
from tfspeedup.subjects.catalogue import workloads

ENDLESS = {"tuple_of_numbers", "changing_scalar", "varying_shapes", "xla_recompiles"}
# Between them, these have every mode, every kind of preparation, and both ways to decorate.
TRIED = [
    *("varying_shapes", "concrete_call", "forced_eager", "without_autograph", "xla_replica"),
    *("xla_recompiles", "rebuilt_function", "conditional", "data_sources", "mlp_training"),
]
# Runs each listing, and then its workload as a worker does, each in a fork of its own.
BOTH_WAYS = """
import itertools, json, os, runpy, sys
import numpy as np, tensorflow as tf
from tfspeedup.worker.loading import decorating, loader
from tfspeedup.worker.loading.calls import Calls
from tfspeedup.worker.process.devices import Device

def as_shown(job):
    names = runpy.run_path(job["listing"])
    return names["step"], names["result"]

def as_measured(job):
    Device("cpu", job["replicas"])
    mode = decorating.enter_mode(job["mode"])
    case = loader.build_case(loader.load_module(job["path"]), job, mode)
    prepared = decorating.prepare(mode, case, Calls(case.inputs, case.step), None)
    step = prepared.make_callable()
    return step, [step(*call.args) for call in itertools.islice(prepared.calls, 20)][-1]

tf.keras.layers.Layer
for job in json.load(sys.stdin):
    for run in (as_shown, as_measured):
        if not os.fork():
            tf.keras.utils.set_random_seed(0)
            step, result = run(job)
            traces = getattr(step, "experimental_get_tracing_count", int)()
            options = [getattr(step, name, None) for name in ("_jit_compile", "_autograph")]
            setting = tf.config.functions_run_eagerly(), len(tf.config.list_logical_devices())
            seen = [type(step).__name__, traces, options, setting, np.asarray(result).tolist()]
            print(json.dumps(seen), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0, job
"""
EACH_IN_A_FORK = """
import importlib.util, os, runpy, sys
import tensorflow as tf
assert not importlib.util.find_spec("tfspeedup")
tf.keras.layers.Layer
for file in sys.argv[1:]:
    if not os.fork():
        runpy.run_path(file)
        os._exit(0)
    assert os.wait()[1] == 0, file
"""
TABLE = """
def short(size): return Case(abs, [(size,)])
def long(size): return Case(len, [(size,)])

@workload(size=[2], forms=["a", "b"])
def picked(size, form):
    forms = {"a": short, "b": long}
    return forms[form](size)
"""


def rows(workload):
    for form, modes in workload.modes_by_form.items():
        for mode in modes:
            arm = Arm(install="", form=form, mode=mode, endless=workload.name in ENDLESS)
            yield arm, row_code(workload, workload.all_params[0], arm)


def test_every_row_shows_its_function_as_it_is_written():
    for workload in workloads().values():
        written = workload.path.read_text()
        for arm, code in rows(workload):
            start = f"def {form_function(workload, arm.form)}("
            function = written[written.index(start) :].partition("\n\n\n")[0].strip()
            assert function in code.main and "@workload" not in code.main, (workload.name, arm)


def test_every_listing_defines_or_imports_each_name_that_it_uses(tmp_path):
    for workload in workloads().values():
        write_script(tmp_path, workload)
        for arm, code in rows(workload):
            file = tmp_path / f"{workload.name}-{arm.form}-{arm.mode}.py"
            file.write_text(f"{code.setup}\n{code.main}\n")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F"]
    done = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("", "", "long"),
        ("[form](size)", "[form](2 * size)", "picked"),
        ("forms[form]", 'forms["a"]', "picked"),
        ("    return forms", "    size += 1\n    return forms", "picked"),
        ('"b": long', '"b": lambda size: long(1)', "picked"),
    ],
)
def test_a_form_is_shown_alone_only_if_its_workload_does_nothing_else(tmp_path, old, new, shown):
    (tmp_path / "state.py").write_text(TABLE.replace(old, new))
    assert form_function(workloads(tmp_path)["picked"], "b") == shown


def test_the_source_of_a_workload_has_the_helpers_of_its_own_file_only(tmp_path):
    (tmp_path / "_far.py").write_text("def far(): return 1")
    (tmp_path / "state.py").write_text("def unused(): pass" + TABLE.replace("abs", "far"))
    source = workloads(tmp_path)["picked"].source
    assert re.findall(r"def (\w+)", source) == ["short", "long", "picked"]


def write_script(folder, workload):
    arms = [arm for arm, _ in rows(workload)]
    file = folder / f"{workload.name}.py"
    file.write_text(script(workload, workload.all_params[0], arms, "About"))
    return file, arms


@pytest.mark.slow
@pytest.mark.parametrize("name", ["multi_worker_step", "varying_shapes", "data_sources"])
def test_a_script_times_every_row_without_tfspeedup(environment, tmp_path, name):
    file, arms = write_script(tmp_path, workloads()[name])
    done = subprocess.run([environment.python, "-I", file], capture_output=True, text=True)
    timed = re.findall(r"^(.+): first call [\d.]+ ms, ", done.stdout, re.MULTILINE)
    assert timed == [arm.label for arm in arms], done.stderr[-3000:]


@pytest.mark.slow
def test_every_listing_runs_without_tfspeedup(environment, tmp_path):
    (view, *_) = views(read_published(paths.SUITE / "results"), workloads())
    files = []
    for subject in view.current:
        for arm in (arm for arm in subject.sizes[0].arms if arm.status == "ok"):
            code = row_code(subject.workload, subject.sizes[0].record.params, arm)
            files.append(tmp_path / f"{subject.name} {arm.label}.py")
            main = re.sub(r"warm_calls=\d+", "warm_calls=0", code.main)
            files[-1].write_text(f"{code.setup}\n{main}\n")
    command = [environment.python, "-I", "-c", EACH_IN_A_FORK, *files]
    folders = {"TMPDIR": str(tmp_path)}
    done = subprocess.run(command, env=os.environ | folders, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.count("first call") == len(files) > 250


@pytest.mark.slow
def test_a_listing_runs_as_its_row_was_run(environment, tmp_path):
    jobs = []
    for workload in map(workloads().get, TRIED):
        params = workload.all_params[0]
        for arm, code in rows(workload):
            listing = tmp_path / f"{len(jobs)}.py"
            listing.write_text(f"{code.setup}\n{code.main}\n")
            jobs.append(
                {
                    "listing": str(listing),
                    "path": str(workload.path),
                    "function": workload.name,
                    "inputs": None,
                    "arguments": params | ({"form": arm.form} if arm.form else {}),
                    "mode": arm.mode,
                    "replicas": workload.subject(params).replicas,
                }
            )
    assert {job["mode"] for job in jobs} == set(WORKLOAD_MODES)
    folders = dict.fromkeys(["TFSPEEDUP_SCRATCH", "TMPDIR"], str(tmp_path))
    done = subprocess.run(
        [environment.python, "-B", "-c", BOTH_WAYS],
        input=json.dumps(jobs),
        env=os.environ | folders | {"PYTHONPATH": str(paths.SUITE)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    lines = [line for line in done.stdout.splitlines() if not line.startswith("first call")]
    for job, shown, measured in zip(jobs, lines[::2], lines[1::2], strict=True):
        assert shown == measured, job
