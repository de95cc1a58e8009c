"""The GitHub Action, run as a runner would, on clones of a local repository."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import git, repository, write_files

from tfspeedup.environments.git import write_commit
from tfspeedup.errors import InputError

ROOT = Path(__file__).parents[1]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
EXPRESSION = re.compile(r"\$\{\{ (\S+) \}\}")
spec = importlib.util.spec_from_file_location("action", ROOT / "scripts/action.py")
action = importlib.util.module_from_spec(spec)
spec.loader.exec_module(action)

LIBRARY = """
    import tensorflow as tf

    @tf.function
    def scale(x, rate):
        return x * rate

    def step(x, rate):
        return scale(x, {})
"""
BENCHMARK = """
    import tensorflow as tf
    from library import step

    def inputs():
        return [(tf.ones([3]), 1 / i) for i in range(1, 9)]
"""


class Hub:
    """Has a pull request, whose base moved on both before and after the event was sent."""

    def __init__(self, folder, proposed_rate="rate"):
        self.folder, self.python = folder, sys.executable
        files = {
            "my lib/library.py": LIBRARY.format("tf.constant(rate)"),
            "my lib/$(bench).py": BENCHMARK,
        }
        self.origin = repository(folder / "origin", {"first": ""}, files)
        self.fork_point = self.commit()
        git(self.origin, "checkout", "-b", "proposal")
        self.commit({"notes": ""})
        self.proposed = self.commit({"my lib/library.py": LIBRARY.format(proposed_rate)})
        git(self.origin, "checkout", "main")
        self.base_in_event, self.base = self.commit({"a": ""}), self.commit({"b": ""})
        git(self.origin, "checkout", "-b", "trial-merge")
        git(self.origin, "merge", "--no-edit", "proposal")
        base, head = {"sha": self.base_in_event}, {"sha": self.proposed}
        self.event = {"pull_request": {"base": base, "head": head}}

    def commit(self, files=None):
        if files:
            write_files(self.origin, files)
            git(self.origin, "add", "--all")
            git(self.origin, "commit", "--message", "Change")
        return git(self.origin, "rev-parse", "HEAD").strip()

    def checkout(self, branch, event=None, shallow=True):
        depth = ["--depth=1"] * shallow
        git(self.folder, "clone", *depth, "--branch", branch, self.origin.as_uri(), "work")
        (self.folder / "runner temp").mkdir()
        (self.folder / "event").write_text(json.dumps(self.event if event is None else event))
        names = {"EVENT_PATH": "event", "STEP_SUMMARY": "summary", "OUTPUT": "output"}
        self.variables = {f"GITHUB_{key}": str(self.folder / name) for key, name in names.items()}
        self.variables["RUNNER_TEMP"] = str(self.folder / "runner temp")
        return self.folder / "work"

    def run_steps(self, skipping=(), **inputs):
        """The exit status, the summary and the action's outputs."""
        known = {f"inputs.{name}": fields["default"] for name, fields in ACTION["inputs"].items()}
        known |= {f"inputs.{name.replace('_', '-')}": value for name, value in inputs.items()}
        known["steps.python.outputs.python-path"] = str(self.python)  # the one step that is not run

        def filled(text):
            return EXPRESSION.sub(lambda match: known[match[1]], text)

        for name in ("summary", "output"):
            (self.folder / name).write_text("")
        for step in ACTION["runs"]["steps"]:
            if "run" in step and step["name"] not in skipping:
                variables = {name: filled(value) for name, value in step["env"].items()}
                done = subprocess.run(
                    [step["shell"], "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
                    cwd=self.folder / "work" / filled(step.get("working-directory", ".")),
                    env=os.environ | self.variables | variables | {"GITHUB_ACTION_PATH": str(ROOT)},
                )
                if done.returncode:
                    break
        for line in (self.folder / "output").read_text().splitlines():
            known[f"steps.gate.outputs.{line.partition('=')[0]}"] = line.partition("=")[2]
        outputs = {name: filled(fields["value"]) for name, fields in ACTION["outputs"].items()}
        return done.returncode, (self.folder / "summary").read_text(), outputs


@pytest.fixture
def hub(tmp_path):
    return Hub(tmp_path)


@pytest.fixture
def find_base(hub, monkeypatch):
    def find(branch, event=None, base="", shallow=True):
        work = hub.checkout(branch, event, shallow)
        for name, value in (hub.variables | {"INPUT_BASE": base}).items():
            monkeypatch.setenv(name, value)
        found = action.find_base(work)
        assert git(work, "show", f"{found}:first") == ""  # it has been fetched
        assert shallow or git(work, "rev-parse", "--is-shallow-repository") == "false\n"
        return found

    return find


def test_no_input_becomes_shell_text():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


def test_inputs_become_options(monkeypatch):
    assert action.compare_options() == ["--counts", "--explain"]
    monkeypatch.setenv("INPUT_TIMING", "True")
    monkeypatch.setenv("INPUT_WITH", ".\r\n\r\n  a >= 1; python_version > '3'\r\n")
    monkeypatch.setenv("INPUT_ARGUMENTS", "--results 'my results'\n--sweep")
    assert action.compare_options() == [
        *("--timed", "--explain", "--with=.", "--with=a >= 1; python_version > '3'"),
        *("--results", "my results", "--sweep"),
    ]


@pytest.mark.parametrize("shallow", [True, False])
@pytest.mark.parametrize(("branch", "base"), [("trial-merge", "base"), ("proposal", "fork_point")])
def test_the_base_is_the_checkout_without_the_pull_request(hub, find_base, branch, base, shallow):
    assert find_base(branch, shallow=shallow) == getattr(hub, base)


@pytest.mark.parametrize(
    ("name", "base"),
    [("main", "base"), ("origin/main~1", "base_in_event"), ("HEAD~2", "fork_point")],
)
def test_a_named_base_is_fetched(hub, find_base, name, base):
    assert find_base("proposal", base=name) == getattr(hub, base)


def test_a_push_is_compared_with_what_was_there(hub, find_base):
    assert find_base("main", {"before": hub.fork_point}) == hub.fork_point


def test_a_merge_group_is_compared_with_its_base(hub, find_base):
    assert find_base("trial-merge", {"merge_group": {"base_sha": hub.base}}) == hub.base


@pytest.mark.parametrize(
    ("branch", "event", "base", "message"),
    [
        ("main", None, "", "lacks the pull request's commit"),
        ("main", {"before": "0" * 40}, "", "no base to compare with"),
        ("main", {}, "mian", "couldn't find remote ref mian"),
        ("main", {}, "main:other", "a branch, a tag or a commit"),
    ],
)
def test_without_a_base_it_refuses(find_base, branch, event, base, message):
    with pytest.raises(InputError, match=message):
        find_base(branch, event, base)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"timing": "yes"}, "timing is true or false"),
        ({"timing": "true", "instructions": "true"}, "Choose timing or instructions"),
        ({"arguments": "--json out.json"}, "sets --json itself"),
        ({"targets": "<b>none.py:step"}, "There is no file <b>none.py"),
    ],
)
def test_bad_input_reaches_the_summary_as_text(hub, inputs, message):
    hub.checkout("trial-merge")
    Path(hub.variables["RUNNER_TEMP"], "tfspeedup").symlink_to(sys.prefix)
    status, summary, outputs = hub.run_steps(["Install tfspeedup"], **inputs)
    assert (status, outputs["status"]) == (2, "2")
    assert re.match(f"### tfspeedup compared nothing.*\n\n    Error: .*{message}", summary)


def test_instructions_install_valgrind_once(tmp_path, monkeypatch):
    """A script stands in for apt-get."""
    monkeypatch.setenv("INPUT_INSTRUCTIONS", "true")
    assert action.compare_options() == ["--counts", "--instructions", "--explain"]
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "apt-get").write_text('#!/bin/sh\necho "$@" >>"$PATH/log"')
    (tmp_path / "apt-get").chmod(0o755)
    action.install_valgrind()
    (tmp_path / "valgrind").touch(0o755)
    action.install_valgrind()
    asked = (tmp_path / "log").read_text().splitlines()
    assert asked == ["-qq update", "-qq install --no-install-recommends valgrind"]


def test_the_commit_that_the_base_pins_a_submodule_to_is_fetched(tmp_path):
    local = ("-c", "protocol.file.allow=always")
    inner = repository(tmp_path / "inner", {"value": "old"})
    origin = repository(tmp_path / "origin", {"first": ""})
    git(origin, *local, "submodule", "add", inner.as_uri(), "inner")
    git(origin, "commit", "--message", "Add it")
    repository(inner, {"value": "new"})
    git(origin / "inner", "pull")
    git(origin, "commit", "--all", "--message", "Bump it")
    shallow = ("--depth=1", "--recurse-submodules", "--shallow-submodules")
    git(tmp_path, *local, "clone", *shallow, origin.as_uri(), "work")
    base = action.commit_named(tmp_path / "work", "HEAD~1")
    with pytest.raises(InputError, match="has no revision"):
        write_commit(tmp_path / "work", base, tmp_path / "failed")
    action.fetch_submodules(tmp_path / "work", base)
    write_commit(tmp_path / "work", base, tmp_path / "old")
    assert (tmp_path / "old" / "inner" / "value").read_text() == "old"


def test_a_checkout_of_another_owner_is_read_and_other_settings_stay(hub, monkeypatch, tmp_path):
    work = hub.checkout("main")
    (tmp_path / "own").write_text("[some]\nsetting = kept")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "own"))
    monkeypatch.setenv("GITHUB_WORKSPACE", str(work))
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    with pytest.raises(InputError, match="dubious ownership"):
        action.repository_around(work)
    action.trust_the_workspace(tmp_path / "settings")
    assert action.repository_around(work / "my lib") == work
    assert git(work, "config", "some.setting") == "kept\n"
    with pytest.raises(InputError, match="dubious ownership"):
        action.repository_around(hub.origin)


@pytest.mark.parametrize("skipping", [[], ["Install tfspeedup"]])
def test_each_step_lets_python_find_its_own_library(hub, tmp_path, skipping):
    hub.checkout("main")
    hub.python = tmp_path / "tool cache" / "bin" / "python"
    for python in (hub.python, Path(hub.variables["RUNNER_TEMP"], "tfspeedup/bin/python")):
        python.parent.mkdir(parents=True)
        python.write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH" >"$GITHUB_STEP_SUMMARY"\n'
                          'printf "status=\\nreport=\\n" >"$GITHUB_OUTPUT"; exit 9')  # fmt: skip
        python.chmod(0o755)
    status, summary, _ = hub.run_steps(skipping)
    assert (status, summary.strip().split(":")[-1]) == (9, str(tmp_path / "tool cache" / "lib"))


@pytest.mark.slow
def test_a_retrace_fails_with_its_cause_and_a_refactoring_passes(hub, environment):
    work = hub.checkout("trial-merge")
    inputs = {
        "targets": "$(bench).py:step\n",
        "tensorflow": "2.22.0",
        "working_directory": "my lib",
    }
    status, summary, outputs = hub.run_steps(**inputs)
    assert (status, outputs["status"]) == (1, "1"), summary
    assert re.search(r"scale \(my lib/library.py:4\).* 1 to 8 traces.*`rate", summary), summary
    report = sorted(path.name for path in Path(outputs["report"]).iterdir())
    assert report == ["compare.html", "compare.json", "compare.md"]
    assert git(work, "status", "--porcelain", "--ignored") == ""

    write_files(work, {"my lib/library.py": LIBRARY.format("rate=tf.constant(rate)")})
    configs = {"old_config": "threads=1", "new_config": "threads=1\ngrappler=off\n"}
    status, summary, outputs = hub.run_steps(["Install tfspeedup"], **inputs, **configs)
    assert (status, outputs["status"]) == (0, "0"), summary
    assert summary.startswith("### ")
    compared = json.loads(Path(outputs["report"], "compare.json").read_text())
    sides = compared["old"]["config"], compared["new"]["config"]
    assert sides == ("threads=1", "threads=1,grappler=off")


@pytest.mark.slow
def test_a_watched_command_fails_on_a_retrace_beyond_its_baseline(hub, environment):
    work = hub.checkout("trial-merge")
    python = Path(hub.variables["RUNNER_TEMP"], "tfspeedup/bin/python")
    python.parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"')
    python.chmod(0o755)
    job = "import library\nfor rate in range(4): library.step(1, rate)"
    write_files(work, {"my lib/job.py": job, "base.json": '{"format": 1, "retraces": {}}'})
    inputs = {"watch": f"cd 'my lib'; echo private >&2\n'{environment.python}' job.py"}
    status, summary, outputs = hub.run_steps(["Install tfspeedup"], baseline="base.json", **inputs)
    assert status == 1 and "my lib/library.py::scale has 3 retraces" in summary, summary
    assert "private" not in summary and Path(outputs["report"], "watch.html").exists()
    status, summary, _ = hub.run_steps(["Install tfspeedup"], baseline="none.json", **inputs)
    assert status == 2 and "There is no baseline none.json" in summary
