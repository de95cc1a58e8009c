"""A saved model as a target: the files that load, those that must not, and the advice."""

import io
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import measure, program, synthetic_record

from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.timing.scheduler import time_rounds, until_round
from tfspeedup.errors import InputError
from tfspeedup.features.check.checking import examine
from tfspeedup.features.check.notebook import advice_html
from tfspeedup.features.check.printing import checks_json, print_checks
from tfspeedup.output.as_json import run_json
from tfspeedup.output.serving_table import print_serving, same_outputs
from tfspeedup.output.terminal import make_console
from tfspeedup.records.record import Gate, ResultChange
from tfspeedup.stats.changes import compare_records
from tfspeedup.stats.serving import serving
from tfspeedup.subjects.saved_models import with_rival_runtimes
from tfspeedup.subjects.selection import in_modes, select_subjects

SAVE_MODELS = Path(__file__).parent / "inside_tensorflow" / "save_models.py"


def printed(show, *arguments):
    console = make_console()
    console.file = text = io.StringIO()
    show(console, *arguments)
    return text.getvalue()


def served(batch, seconds, calls=(1e-3,) * 50):
    record = synthetic_record(
        "m.keras", seconds=lambda _, __, mode: seconds[mode], params={"batch": batch}, is_model=True
    )
    for sample in (sample for arm in record.arms for sample in arm.samples):
        sample.single_calls = list(calls)
    return record


def test_percentiles_come_from_single_calls_and_need_enough_of_them():
    seconds = dict.fromkeys(("eager", "graph", "xla"), 1e-3)
    record = served(8, seconds, calls=[1e-3] * 49 + [0.5])
    found = serving(record, record.arms[0])
    assert (found.median_s, found.p99_s, found.timed_calls) == (1e-3, 0.5, 350)
    assert found.rows_per_s.low < 8000 < found.rows_per_s.high
    few = served(8, seconds, calls=[1e-3] * 14)
    assert serving(few, few.arms[0]).p99_s is None
    assert "too few calls" in printed(print_serving, [few])


def test_each_batch_size_gets_its_own_mode_and_a_wrong_one_is_never_advised():
    fastest_with_xla = {"eager": 1e-3, "graph": 4e-4, "xla": 1e-4}
    records = [served(1, fastest_with_xla), served(8, fastest_with_xla)]
    records[1].arms[2].fail("differs", "other values")
    *_, first, second = printed(print_serving, records).splitlines()
    assert first.startswith("At batch 1, serve m.keras under XLA")
    assert second.startswith("At batch 8, serve m.keras as a graph")
    cases = run_json(records)["cases"]
    assert [(c["params"]["batch"], c["serve_in"]) for c in cases] == [(1, "xla"), (8, "graph")]
    records[1].arms[1].fail("unsupported", "it raises")
    assert "At batch 8, serve m.keras eagerly" in printed(print_serving, records)
    assert not printed(print_serving, [synthetic_record()])


def test_outputs_are_called_the_same_only_where_all_were_compared():
    gate = Gate(steady_threshold=0.05, cold_threshold=0.2, finished=True, counts_only=True)
    record = synthetic_record(
        "m.keras", ("2.21.0", "2.22.0"), params={"batch": 1}, is_model=True, gate=gate
    )
    record.arm("2.22.0", None, "eager").result_changes = [ResultChange(kind="values", text="")]
    record.arm("2.21.0", None, "xla").random_results = 1
    (line,) = same_outputs(compare_records([record]))
    assert "m.keras(batch=1) (graph)" in line


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        ("m.kera.keras", {}, "There is no file m.kera.keras. Did you mean m.keras"),
        ("m.keras", {"batch": "1,,2"}, "--batch takes sizes"),
        ("m.keras", {"batch": 0}, "--batch takes sizes"),
        ("m.keras", {"batch": [1.5]}, "--batch takes sizes"),
        ("m.keras", {"inputs": "calls"}, "takes a file from np.savez"),
        ("m.keras", {"inputs": "gone.npz"}, "There is no file gone.npz"),
        ("tuple_maximum", {"batch": "8"}, "--batch is for a saved model"),
        ("tuple_maximum", {"shape": "8"}, "--shape is for a saved model"),
        ("tuple_maximum", {"inputs": "x.npz"}, "is for a saved model"),
    ],
)
def test_bad_options_are_named(tmp_path, monkeypatch, target, options, said):
    monkeypatch.chdir(tmp_path)
    Path("m.keras").touch()
    with pytest.raises(InputError, match=said):
        select_subjects([target], **options)


def test_other_weights_are_another_version(tmp_path):
    (tmp_path / "variables").mkdir()
    (tmp_path / "saved_model.pb").touch()

    def version_with(name, content):
        (tmp_path / name).write_text(content)
        return select_subjects([str(tmp_path)])[0].version

    first = version_with("variables/data", "1")
    assert first == version_with("notes.txt", "") != version_with("variables/data", "2")


@pytest.fixture(scope="module")
def models(environment, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([environment.python, SAVE_MODELS], cwd=folder, check=True, capture_output=True)
    (folder / "damaged.keras").write_bytes((folder / "dense.keras").read_bytes()[:200])
    (folder / "UPPER.KERAS").write_bytes((folder / "dense.keras").read_bytes())
    (folder / "hdf5.keras").write_bytes((folder / "dense.h5").read_bytes())
    np.savez(folder / "wide.npz", np.ones((2, 5)))
    np.savez(folder / "objects.npz", np.array([{}]))
    np.savez(folder / "halves.npz", words=np.full((2, 3), 0.5), extra=np.ones((2, 2)))
    return folder


def subject_in(models, target, inputs=None, batch=None):
    options = {"inputs": str(models / inputs)} if inputs else {}
    return select_subjects([f"{models}/{target}"], batch=batch, **options)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "inputs", "batch", "described"),
    [
        ("dense.h5", None, 2, "float32[2, 4], of random values"),
        ("UPPER.KERAS", None, 2, "float32[2, 4], of random values"),
        ("hdf5.keras", None, 2, "float32[2, 4], of random values"),
        ("two.keras", "two.npz", 8, "extra float32[8, 2], words int32[8, 6], from two.npz"),
        ("scorer:length", "text.npz", 3, "text string[3], from text.npz"),
    ],
)
def test_inputs_fit_the_signature(session, environment, models, target, inputs, batch, described):
    record = measure(session, environment, subject_in(models, target, inputs, batch))
    graph = record.arm(environment.label, None, "graph")
    assert (graph.status, graph.limits_of_agreement) == ("ok", [])
    assert described in graph.model_inputs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "inputs", "said"),
    [
        ("lambda.keras", None, "holds Python code.*safe mode"),
        ("lambda.h5", None, "holds Python code.*safe mode"),
        ("custom.keras", None, "needs custom objects.*: Doubler\\."),
        ("custom.h5", None, "needs custom objects.*: Doubler\\."),
        ("future.keras", None, "2.22.0 cannot load future.keras.*option_of_a_later_release"),
        ("damaged.keras", None, "is damaged"),
        ("only.weights.h5", None, "holds no model"),
        ("keras_2.h5", None, "It needs Keras 2, which saved it. Use TensorFlow 2.15"),
        ("two.keras", None, "Give --shape words=N,"),
        ("fixed.keras", None, "Give --batch 3"),
        ("scorer:length", None, "Random values will not do for the string input text"),
        ("scorer:size", None, "one of length, parse, serving_default"),
        ("scorer", "wide.npz", r"has the shape \(2, 5\)"),
        ("scorer", "objects.npz", "never unpickled"),
        ("two.keras", "wide.npz", "the model's inputs are extra, words"),
        ("two.keras", "halves.npz", "holds float64 values, but the model takes int32"),
    ],
)
def test_what_cannot_be_served_says_why(session, environment, models, target, inputs, said):
    with pytest.raises(InputError, match=said):
        measure(session, environment, subject_in(models, target, inputs))


@pytest.mark.slow
def test_a_shape_reaches_the_model(session, environment, models):
    (subject,) = select_subjects([str(models / "two.keras")], batch=2, shape="7")
    record = measure(session, environment, subject)
    assert record.title == "two.keras[7](batch=2)"
    assert "words int32[2, 7], of random values" in record.arms[0].model_inputs


@pytest.mark.slow
def test_rows_that_raise_are_reported(session, environment, models):
    """One of the four rows is no tf.Example. The others end in zero bytes, and must not raise."""
    subject = subject_in(models, "scorer:parse", "examples.npz")
    measurement = Measurement.new(session, subject, [environment], "test", "check")
    text = printed(print_checks, [examine(measurement, Progress()).advice()])
    assert "2 of 8 calls raised" in text


@pytest.mark.slow
def test_stored_code_is_refused_even_if_the_file_hides_it(session, environment, models, tmp_path):
    """Keras's own safe mode is off here, as in old releases, and the file is not read first."""
    source = f"""
        from tfspeedup.worker.loading.keras_files import refusing_bytecode
        def load():
            model = tf.keras.models.load_model({str(models / "lambda.h5")!r}, safe_mode=False)
            model(tf.ones([1, 4]))
        try:
            with refusing_bytecode():
                load()
        except BaseException as error:
            outcome = type(error).__name__
        marker = {str(models / "stored code ran")!r}
        guarded = os.path.exists(marker)
        load()
        raise SystemError(outcome, guarded, os.path.exists(marker))
    """
    with pytest.raises(InputError, match=r"_StoredCode.*False, True"):
        measure(session, environment, select_subjects([program(tmp_path, source)])[0])


@pytest.mark.slow
def test_a_keras_file_is_timed_call_by_call(session, environment, models):
    record = measure(session, environment, subject_in(models, "dense.keras", batch=4), rounds=2)
    (case,) = run_json([record])["cases"]
    assert (case["params"], list(case["modes"])) == ({"batch": 4}, ["eager", "graph", "xla"])
    for arm in record.arms:
        mode = case["modes"][arm.mode]
        assert mode["status"] == "ok"
        assert mode["timed_calls"] == sum(len(s.blocks) * s.calls_per_block for s in arm.samples)
        assert mode["rows_per_s"]["value"] * mode["steady_s"]["value"] == pytest.approx(4)
    assert (record.arms[2].counts.traces, record.arms[2].counts.xla_compiles) == (1, 1)


LOADED = """
    loaded = tf.saved_model.load({folder!r})
    step = {step}
    def inputs(): return [((), {{"x": tf.fill([2, 4], i / 8)}}) for i in range(8)]
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "step", [None, "loaded", "loaded.__call__", "loaded.signatures['serving_default']"]
)
def test_a_saved_graph_is_never_called_eager(session, environment, models, tmp_path, step):
    source = LOADED.format(folder=str(models / "scorer"), step=step)
    (subject,) = select_subjects([program(tmp_path, source) if step else str(models / "scorer")])
    measurement = Measurement.new(session, subject, [environment], "test", "check")
    examination = examine(measurement, Progress())
    time_rounds([measurement], until_round(0 if step else 2), Progress())
    advice = examination.advice()
    modes = checks_json([advice])["modes"]
    assert {mode: found["status"] for mode, found in modes.items()} == {"graph": "ok", "xla": "ok"}
    assert ("speedup" in modes["xla"]) == (step is None)
    assert advice.findings == []
    for text in (printed(print_checks, [advice]), advice_html(advice)):
        assert "eager" not in text.replace("no eager form", "")
        assert "@tf.function" not in text


@pytest.mark.parametrize(
    ("target", "inputs", "status"),
    [
        ("two.keras", "two.npz", "ok"),
        ("scorer", None, "ok"),
        ("scorer:length", "text.npz", "unsupported"),
    ],
)
def test_litert_is_vetted_like_any_mode(session, environment, models, target, inputs, status):
    (subject,) = select_subjects(
        [str(models / target)], inputs=str(models / inputs) if inputs else "inputs"
    )
    record = measure(session, environment, in_modes(with_rival_runtimes(subject), ["litert"]))
    assert (record.arms[-1].mode, record.arms[-1].status) == ("litert", status), record.arms[-1]
    text = printed(print_serving, [record])
    assert ("converter refuses" in text) == ("Not measured: LiteRT" in text) == (status != "ok")
