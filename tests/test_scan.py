"""Whole scripts on real TensorFlow: what is observed, and awkward programs."""

import contextlib

import psutil
import pytest
from scan_support import DESCENT, WATCHED, function_named, scan, script_in
from support import cli, write_files

from tfspeedup.engine.progress import Progress
from tfspeedup.errors import MeasurementError
from tfspeedup.features.scan.forecasts import forecast_hot_functions
from tfspeedup.features.scan.runner import Plan
from tfspeedup.features.scan.runs import Runs
from tfspeedup.features.scan.scan_output import gain_sentence, scan_json
from tfspeedup.features.scan.script import module_subject
from tfspeedup.features.scan.verification import Reference
from tfspeedup.features.scan.version import Version


def test_it_runs_as_python_would_and_counts_what_each_function_does(runner, tmp_path):
    (tmp_path / "helper.py").write_text("def twice(x):\n    return x + x\n")
    source = """
        from helper import twice
        @tf.function
        def scale(x, factor):
            return x * factor
        for factor in range(5):
            scale(twice(tf.ones([2])), factor)
        for _ in range(3):
            tf.function(tf.keras.layers.ReLU())(tf.ones([2]))
        print(__name__, sys.argv, input(), os.getcwd() == sys.path[0])
        sys.exit(7)
    """
    run = runner.run(script_in(tmp_path, source, arguments=["--a", "b c"], stdin=b"yes\n"), WATCHED)
    assert run.stdout == "__main__ ['train.py', '--a', 'b c'] yes True\n"
    assert (run.ending, run.status) == ("finished", 7)
    twice = run.functions[f"{tmp_path / 'helper.py'}::twice"]
    scale = run.functions[f"{tmp_path / 'train.py'}::scale"]
    assert (twice.calls, twice.ops, twice.traces) == (5, 5, 0)
    assert (scale.calls, scale.wrappers, scale.traces) == (5, 1, 5)
    layer = run.functions[f"{tmp_path / 'train.py'}::<function of an object>"]
    assert (layer.calls, layer.wrappers, layer.traces) == (3, 3, 3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["helper.py", "train.py"]


def test_a_patch_that_computes_something_else_is_noticed(runner, tmp_path):
    source = """
        total = tf.Variable(0.0)
        total.assign_add(1.0 + np.random.RandomState().rand())
        open("log.txt", "w").write("score 2.0")
        print("loss", 3.0)
    """
    script = script_in(tmp_path, source)
    reference = Reference(runner.run(script, WATCHED), runner.run(script, Plan(600)))

    def difference(old, new):
        patched = {str(script.file): script.file.read_bytes().replace(old, new)}
        return reference.difference(runner.run(script, Plan(600), patched))

    assert reference.why_unrepeatable() is None
    assert difference(b"3.0", b"3.0000001") is None
    assert difference(b"3.0", b"3.1") == "line 1 of its output has 3.1 in place of 3.0"
    assert "line 1 of log.txt" in difference(b"2.0", b"2.1")
    assert "variable 1" in difference(b"1.0", b"1.1")


def test_the_stand_in_stream_is_the_same_in_a_graph_and_never_repeats(runner, tmp_path):
    source = """
        def draw():
            whole = tf.random.uniform([], 0, 9999, tf.int32), tf.random.categorical([[0.0] * 99], 1)
            real = tf.random.normal([]), tf.random.uniform([]), tf.random.truncated_normal([])
            return *whole, *real, tf.random.normal([])
        draw = tf.function(draw) if sys.argv[1:] else draw
        for _ in range(2):
            print(*(value.numpy() for value in draw()))
        print(*tf.data.Dataset.range(2).map(lambda _: tf.random.normal([])).as_numpy_iterator())
    """
    scripts = (script_in(tmp_path, source, arguments=mode) for mode in ([], ["graph"]))
    eager, graph = (runner.run(s, Plan(600, same_draws=True)).stdout.split() for s in scripts)
    assert eager == graph
    assert len(set(eager)) == 14


def test_an_endless_script_is_cut_where_a_second_run_stops_too(runner, tmp_path):
    source = """
        count = tf.Variable(0)
        while True:
            print(count.assign_add(1).numpy())
            time.sleep(0.01)
    """
    script = script_in(tmp_path, source)
    first = runner.run(script, Plan(600, budget_s=1, watch=True))
    second = runner.run(script, Plan(600, stop_at=first.cut_at))
    assert first.ending == second.ending == "cut"
    assert first.stdout == second.stdout
    assert len(first.stdout.split()) == first.cut_at[1] - 1


def test_a_run_is_not_cut_in_a_brief_loop_that_a_patch_may_move(runner, tmp_path):
    source = """
        while True:
            for _ in range(20):
                time.sleep(0.001)
                tf.ones([2]) + 1
    """
    run = runner.run(script_in(tmp_path, source), Plan(600, budget_s=4, watch=True))
    assert run.cut_at[0].endswith("@True")
    assert list(run.functions[f"{tmp_path / 'train.py'}::<module>"].line_ops) == [8]


def test_no_process_outlives_a_run(runner, tmp_path):
    source = """
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid, flush=True)
        if not (pid := os.fork()):
            os.setsid()
            time.sleep(600)
        print(pid)
    """
    result = scan(runner, script_in(tmp_path, source))
    started = [int(pid) for pid in result.original.stdout.split()]
    assert len(started) == 2
    for pid in started:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    assert "processes that it starts" in result.unverified[0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\n1 / 0", r"fails before any patch: ZeroDivisionError.*\nAt train.py:5: 1 / 0"),
        ("import absent_module", "--with"),
        ("input('Go on? ')", "waits for input"),
        ("sys.exit('no data')", "status 1.\nno data"),
        ("os.abort()", "killed by SIGABRT"),
    ],
)
def test_a_script_that_cannot_run_gets_a_clear_message(runner, tmp_path, source, message):
    with pytest.raises(MeasurementError, match=message):
        scan(runner, script_in(tmp_path, source))


def test_with_nothing_to_gain_the_patch_is_empty(runner, tmp_path):
    result = scan(runner, script_in(tmp_path, DESCENT, "print(update(tf.ones([2, 4]), 0.1))"))
    assert result.patch == b""
    assert scan_json(result)["speedup"] == {"value": 1, "low": 1, "high": 1}
    assert function_named(result, "update")["verdict"] == "keep-eager"
    assert gain_sentence(result).startswith("The patch is empty")


def test_a_script_that_never_repeats_itself_is_not_patched(runner, tmp_path):
    source = """
        weights.assign(np.reshape(list(os.urandom(16)), (4, 4)) / 256)
        for _ in range(40):
            update(tf.ones([2, 4]), 0.1)
    """
    result = scan(runner, script_in(tmp_path, DESCENT, source))
    assert result.patch == b""
    assert "two runs of the original differ" in result.why_empty


def test_a_module_runs_as_python_would_run_it(runner, tmp_path, monkeypatch):
    source = """
        import sys, tensorflow as tf
        from . import twice
        print(twice(tf.ones([])).numpy(), __name__, sys.argv[1:])
    """
    write_files(tmp_path, {"job/__init__.py": "def twice(x): return x + x", "job/train.py": source})
    monkeypatch.chdir(tmp_path)
    result = scan(runner, module_subject("job.train", ["--fast"]))
    assert result.original.stdout == "2.0 __main__ ['--fast']\n"
    assert function_named(result, "twice")["file"] == "job/__init__.py"


@pytest.mark.slow
def test_an_installed_module_may_set_variables_and_catch_everything(runner, tmp_path, monkeypatch):
    """unittest catches all that a test's import raises, as pytest does."""
    source = """
        import os
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
        import tensorflow as tf, unittest
        class Case(unittest.TestCase):
            def test_sum(self):
                self.assertEqual(tf.ones([]) + 1, 2)
    """
    write_files(tmp_path, {"test_sum.py": source})
    monkeypatch.chdir(tmp_path)
    result = scan(runner, module_subject("unittest", ["discover"]))
    assert (result.original.status, function_named(result, "Case.test_sum")["calls"]) == (0, 1)


def test_a_mistyped_script_is_named(tmp_path):
    script_in(tmp_path)
    assert "no file" in cli("scan", "trian.py", status=2, cwd=tmp_path)


def test_eager_time_is_measured_even_if_no_sample_falls_in_a_function(runner, tmp_path):
    source = """
        @tf.function
        def graph(x):
            return x + 1
        def brief(x):
            return x * x
        def deep(x, depth):
            return step(x, depth - 1) if depth else brief(x) + graph(x)
        def step(x, depth):
            return deep(x * 2, depth) * 2
        def wait(x):
            x = x * x
            time.sleep(0.3)
            return x * x
        wait(step(tf.ones([2]), 2))
    """
    run = runner.run(script_in(tmp_path, source), WATCHED)
    calls = {key.rpartition("::")[2]: value for key, value in run.functions.items()}
    eager = {name: sum(value.line_seconds.values()) for name, value in calls.items()}
    assert eager["brief"] == pytest.approx(calls["brief"].seconds)
    for name in ("step", "<module>"):
        assert eager[name] == pytest.approx(calls[name].seconds - calls["graph"].seconds)
    assert eager["graph"] == 0
    lines = calls["wait"].line_seconds
    dearest = (tmp_path / "train.py").read_text().splitlines()[max(lines, key=lines.get) - 1]
    assert "sleep" in dearest


def test_a_change_of_state_is_seen_before_the_next_call_that_is_compared(runner, tmp_path):
    source = """
        rate = 1.0
        def step(x):
            return x * rate
        for number in range(1, 17):
            rate = 1.0 if number < 10 else 0.5
            step(tf.ones([2]))
    """
    run = runner.run(script_in(tmp_path, source), WATCHED)
    step = run.functions[f"{tmp_path / 'train.py'}::step"]
    assert max(step.results) == 16
    assert step.changed_between.get("rate") == "state"


def test_hot_work_that_gets_no_patch_gets_a_forecast(runner, tmp_path):
    source = """
        def act(x):
            for _ in range(30):
                x = tf.tanh(x) * float(x[0])
            return x
        def pipe(x):
            return [float(row) for row in tf.data.Dataset.from_tensor_slices(x + 1)]
        for x in tf.data.Dataset.from_tensors(tf.ones([3])).repeat(40):
            act(x)
            pipe(x)
    """
    original = Version(runner.run(script := script_in(tmp_path, source), WATCHED))
    found = forecast_hot_functions(original, Runs(runner, script, Progress()))
    by_name = {key.rpartition("::")[2]: value for key, value in found.items()}
    assert 1 < by_name["act"].value < by_name["act"].high
    assert "tf.data" in by_name["pipe"]


def test_a_loop_over_a_dataset_is_forecast_by_its_laps(runner, tmp_path):
    source = """
        total = tf.Variable(0.0)
        for x in tf.data.Dataset.from_tensors(tf.ones([3])).repeat(60):
            for _ in range(4):
                x = tf.tanh(x) * float(x[0])
                total.assign_add(float(x[1]))
    """
    row = function_named(scan(runner, script_in(tmp_path, source)), "<module>")
    assert not row["patched"]
    assert row["forecast"]["low"] < row["forecast"]["value"] < row["forecast"]["high"]
