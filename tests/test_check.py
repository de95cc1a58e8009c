"""Findings, from real TensorFlow. Timing is left to test_commands."""

import dataclasses

import pytest
from check_programs import COSTLY, FAULTY, HEALTHY
from support import program, synthetic_record

from tfspeedup.advice.findings import Finding
from tfspeedup.advice.verdict import decide
from tfspeedup.commands.check import Examination
from tfspeedup.engine.measurement import Measurement
from tfspeedup.engine.progress import Progress
from tfspeedup.subjects.functions import function_subject


@pytest.fixture
def examine(session, environment):
    def advice(target):
        measurement = Measurement.new(
            session, function_subject(target), [environment], "test", "check"
        )
        return Examination(measurement, Progress()).advice()

    return advice


def outline(advice):
    return [" ".join(filter(None, [f.kind, f.mode, f.argument])) for f in advice.findings]


@pytest.mark.parametrize("name", [*FAULTY, *COSTLY])
def test_findings(examine, tmp_path, name):
    source, findings, remedy = (FAULTY | COSTLY)[name]
    advice = examine(program(tmp_path, source))
    assert outline(advice) == findings
    assert remedy in advice.findings[-1].remedy
    assert (advice.verdict == "fix-first") == (name in FAULTY)


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_function_has_no_finding(examine, tmp_path, name):
    advice = examine(program(tmp_path, HEALTHY[name]))
    assert advice.findings == []
    assert [arm.status for arm in advice.record.arms] == ["ok"] * 3


def test_an_error_shows_the_line_in_a_sibling_file(examine, tmp_path, monkeypatch):
    package = tmp_path / "project"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "helpers.py").write_text("def total(x):\n    return x.numpy()\n")
    program(package, "from .helpers import total\ndef step(x): return total(x)")
    (finding,) = examine(f"{package}/program.py:step").findings
    assert "helpers.py:2: return x.numpy()" in finding.message


def test_a_keras_model_is_a_target(examine, tmp_path):
    source = """
        step = tf.keras.Sequential([tf.keras.Input([3]), tf.keras.layers.Dense(2)])
        def inputs(): return [np.ones([2, 3], "float32")] * 3
    """
    assert examine(program(tmp_path, source) + ".call").findings == []


def test_a_hang_leaves_the_other_modes(examine, session, environment, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "settings", dataclasses.replace(session.settings, timeout_s=4))
    source = "def step(x):\n    time.sleep(0 if tf.executing_eagerly() else 99)\n    return x"
    advice = examine(program(tmp_path, source))
    assert (outline(advice), advice.record.arms[0].status) == (["timeout graph"], "ok")


@pytest.mark.parametrize(
    ("graph", "xla", "findings", "verdict"),
    [
        (0.5, 0.5, [], "decorate"),
        (0.5, 0.2, [], "compile"),
        (2.0, 0.5, [], "compile"),
        (0.5, 0.2, [Finding("xla-recompile", "xla", "")], "decorate"),
        (0.1, 0.1, [Finding("side-effect", "graph", "")], "fix-first"),
        (0.5, 0.5, [Finding("unrolled-loop", "graph", "")], "decorate"),
        (3.0, 2.0, [], "keep-eager"),
        (0.92, 0.92, [], "unsure"),
    ],
)
def test_verdicts(graph, xla, findings, verdict):
    seconds = {"eager": 1.0, "graph": graph, "xla": xla}
    record = synthetic_record(seconds=lambda release, form, mode: seconds[mode], noise=0.02)
    assert decide(record, findings, written=None) == verdict
