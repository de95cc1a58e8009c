"""Configurations: how they are read, that they take effect, and which one is called best."""

import json

import pytest
from support import program, synthetic_record

from tfspeedup.asv.export import export_to_asv
from tfspeedup.engine.measurement import Measurement
from tfspeedup.environments.configs import configured, parse_config, parse_configs
from tfspeedup.errors import InputError
from tfspeedup.output.config_table import best_config, config_notes
from tfspeedup.records.configs import PASSES
from tfspeedup.records.record import ResultChange
from tfspeedup.stats.configs import variants
from tfspeedup.subjects.functions import function_subject
from tfspeedup.vetting.arms import Vetter, vet_arms

DENSE = (
    "model = tf.keras.Sequential([tf.keras.layers.Dense(4)])\ndef step(x): return model(x[None])"
)


@pytest.mark.parametrize(
    ("text", "config"),
    [
        ("default", ()),
        (" onednn = OFF , threads=01,", (("onednn", "off"), ("threads", "1"))),
        ("KMP_AFFINITY=compact,1,0,keras=2", (("KMP_AFFINITY", "compact,1,0"), ("keras", "2"))),
        ("XLA_FLAGS=--a=1 --b=2", (("XLA_FLAGS", "--a=1 --b=2"),)),
    ],
)
def test_a_configuration_is_read_as_people_type_it(text, config):
    assert parse_config(text) == config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("onedn=off", "Did you mean onednn?"),
        ("Threads=1", "Did you mean threads?"),
        ("threads=0", "from 1 to"),
        ("grappler=maybe", "on or off"),
        ("keras=1", "2 or 3"),
        ("threads=1,threads=2", "twice"),
        ("onednn", "KEY=VALUE"),
        ("", "KEY=VALUE"),
    ],
)
def test_a_bad_configuration_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parse_config(text)


def test_the_default_comes_first_and_none_comes_twice():
    found = parse_configs(["threads=1,keras=2", "default", "keras=2,threads=1"])
    assert [len(config) for config in found] == [0, 2]


def vetted(session, environment, folder, text, source="def step(x): return x + 1"):
    chosen = configured(environment, parse_config(text), print)
    subject = function_subject(program(folder, source), "inputs")
    measurement = Measurement.new(session, subject, [chosen], "test", "run")
    return Vetter(measurement, chosen).run(None, "eager").arm


def test_every_named_setting_takes_effect(session, environment, tmp_path):
    wanted = {name: "off" if is_on else "on" for name, is_on in PASSES.items()}
    wanted |= {"onednn": "on", "threads": "3", "op_threads": "5", "grappler": "off"}
    wanted |= {"auto_jit": "on", "keras": "3", "MY_FLAG": "a b"}
    text = ",".join(map("=".join, wanted.items()))
    assert vetted(session, environment, tmp_path, text).settings == wanted


def test_a_setting_that_the_code_undoes_is_not_measured(session, environment, tmp_path):
    source = "tf.config.threading.set_intra_op_parallelism_threads(4)\ndef step(x): return x"
    arm = vetted(session, environment, tmp_path, "threads=1", source)
    assert arm.status == "skipped"
    assert arm.reason == "threads=1 did not take effect: with the code loaded, it is 4"


def test_only_known_variables_are_stored(environment, monkeypatch):
    monkeypatch.setenv("TF_USE_TOKEN", "secret")
    monkeypatch.setenv("XLA_FLAGS", "--xla_dump_to=/home/me/dump --fast=1")
    assert environment.inherited_variables() == {"XLA_FLAGS": "--xla_dump_to=PATH --fast=1"}


@pytest.mark.slow
def test_keras_2_is_vetted_from_the_same_weights(session, environment, tmp_path):
    sides = [environment, configured(environment, parse_config("keras=2"), print)]
    drawn = f"{DENSE}\nis_old = 'tf_keras' in type(model).__module__\nrandom.seed(is_old)\n"
    drawn += "model.add(tf.keras.layers.Dense(2))\n"
    other = f"{drawn}def step(x): return model(x[None]) + float(is_old)"
    for source, outcome in ((drawn, "agrees"), (other, "differs")):
        subject = function_subject(program(tmp_path, source, f"{outcome}.py"), "inputs")
        vet_arms(measurement := Measurement.new(session, subject, sides, "test", "run"))
        arm = measurement.record.arms[-1]
        assert arm.settings["keras"] == "2"
        assert [change.from_same_weights for change in arm.result_changes] == [outcome]
    source = f"import keras\n{DENSE.replace('tf.keras', 'keras')}"
    assert "it is 3" in vetted(session, environment, tmp_path, "keras=2", source).reason


def record_of(speeds):
    """A run in which each configuration has this speed over the first, `default`."""
    labels = {f"2.22.0 [{c}]".removesuffix(" [default]"): c for c in ["default", *speeds]}
    record = synthetic_record(
        releases=list(labels),
        seconds=lambda label, form, mode: (
            (1e-3 if mode == "eager" else 2e-4) / speeds.get(labels[label], 1)
        ),
    )
    for install in record.installs:
        install.config, install.release = labels[install.label], "2.22.0"
    for arm in record.arms:
        arm.settings = {"threads": arm.install}
    return record


def test_the_best_configuration_is_named_only_if_it_is_clearly_better():
    rivals = variants(record_of({"threads=1": 1.3, "onednn=on": 1.1, "keras=2": 0.5}))
    assert "the best configuration is threads=1" in best_config(rivals)
    assert "no configuration is clearly" in best_config(variants(record_of({"threads=1": 1.02})))


def test_a_configuration_with_other_results_or_no_effect_is_never_best():
    record = record_of({"threads=1": 2, "onednn=off": 2})
    for arm in record.arms:
        if "threads" in arm.install:
            arm.result_changes = [ResultChange(kind="values", text="result is 1, but 2 before")]
        else:
            arm.settings = {"onednn": "off"}
    rivals = variants(record)
    assert "no configuration is clearly" in best_config(rivals)
    assert "its results differ" in next(config_notes(rivals[0]))
    assert "changes nothing" in next(config_notes(rivals[1]))


def test_asv_files_each_configuration_apart(tmp_path):
    export_to_asv([record_of({"threads=1": 2})], tmp_path)
    files = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("bench/2.22.0*"))]
    variables = sorted(str(file["env_vars"]) for file in files)
    assert variables == ["{'TFSPEEDUP_CONFIG': 'threads=1'}", "{}"]
