"""Users' own workloads, and their settings in pyproject.toml."""

import json

import pytest
from support import cli, measure, write_files

from tfspeedup.cli import app
from tfspeedup.cli.project_settings import project_defaults
from tfspeedup.errors import InputError
from tfspeedup.subjects.selection import select_subjects

SUITE = """
import tensorflow as tf
import tfspeedup as ts
from tfspeedup import Case, workload as benchmark

SIZES = [2, 4]

@ts.workload(forms=["ops", "loop"], modes=["eager", "graph"], size=SIZES)
def total(size, form):
    steps = {"ops": tf.reduce_sum, "loop": lambda x: sum(tf.unstack(x)) + 1}
    return Case(steps[form], [(tf.ones(size),)])

@benchmark
def négation():
    return Case(tf.negative, [(tf.ones(1),)])

def plain(x): return x
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    write_files(tmp_path, {"bench/suite.py": SUITE, "bench/helper.py": "", "bench/.#x.py": "("})
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(
    ("target", "titles"),
    [
        ("bench/suite.py", ["total(size=2)", "total(size=4)", "négation"]),
        ("bench", ["total(size=2)", "total(size=4)", "négation"]),
        ("bench/suite.py:n*", ["négation"]),
        ("bench/suite.py:plain", ["suite.py:plain"]),
    ],
)
def test_a_file_a_folder_and_one_workload_are_targets(project, target, titles):
    assert [subject.title for subject in select_subjects([target], sweep=True)] == titles


def test_a_suite_as_people_save_it_equals_a_clean_one(project):
    clean = [subject.version for subject in select_subjects(["bench"])]
    (project / "bench" / "suite.py").write_text(
        f"# coding: cp1252{SUITE}", "cp1252", newline="\r\n"
    )
    assert [subject.version for subject in select_subjects(["bench"])] == clean


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("forms=", "form=", "Did you mean forms"),
        ("[2, 4]", "[0.5]", "whole-number sizes"),
        ("total(size,", "total(n,", "no parameter size"),
        ("def plain(", "def plain((", r"suite\.py:17: syntax error"),
    ],
)
def test_a_slip_in_a_suite_is_named(project, old, new, message):
    write_files(project, {"bench/suite.py": SUITE.replace(old, new)})
    with pytest.raises(InputError, match=message):
        select_subjects(["bench"])


@pytest.mark.parametrize("target", ["train.ipynb", "train.ipynb:step"])
def test_a_notebook_is_told_what_to_do(target):
    with pytest.raises(InputError, match=r"tfspeedup\.check\(function, calls\)"):
        select_subjects([target])


def test_a_suite_is_listed(project):
    cli("list", "bench", "--json", "list.json")
    first, _ = json.loads((project / "list.json").read_text())["workloads"]
    assert (first["name"], first["params"]) == ("total", {"size": [2, 4]})


def test_a_suites_forms_are_held_to_one_result(project, session, environment):
    record = measure(session, environment, select_subjects(["bench/suite.py:total"])[0])
    assert [(arm.form, arm.status) for arm in record.arms][:3] == [
        ("ops", "ok"),
        ("ops", "ok"),
        ("loop", "differs"),
    ]


def test_settings_are_relative_to_their_file_and_a_commands_own_win(project, monkeypatch):
    settings = """
        [tool.tfspeedup]
        targets = ["bench", "models"]
        with = [".[test]", "gpflow"]
        tf = "2.20"
        timeout = 9
        [tool.tfspeedup.run]
        timeout = 5
    """
    write_files(project, {"pyproject.toml": settings, "models/net.py": ""})
    monkeypatch.chdir(project / "bench")
    defaults = project_defaults(app)
    assert defaults["run"] == {
        "targets": ["../bench", "models"],
        "extras": ["../.[test]", "gpflow"],
        "tf": ["2.20"],
        "timeout": 5,
    }
    assert (defaults["check"]["tf"], defaults["check"]["timeout"]) == ("2.20", 9)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("treshold = 5", "Did you mean threshold"), ("tf = 2.20", "in quotes"), ("tf =", "line 2")],
)
def test_a_bad_setting_is_named(project, setting, message):
    write_files(project, {"pyproject.toml": f"[tool.tfspeedup]\n{setting}\n"})
    with pytest.raises(InputError, match=message):
        project_defaults(app)
