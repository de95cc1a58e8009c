import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import cli, measure

from tfspeedup.environments.specs import resolve_environment
from tfspeedup.errors import InputError
from tfspeedup.subjects.catalogue import FAMILY_ORDER, workloads
from tfspeedup.subjects.selection import Shard, select_subjects

SOURCE = '''
def helper():
    return 1

@workload(size=[2, 4])
def added(size):
    """Is it listed?"""
    return helper()
'''


def catalogue_of(folder, source):
    folder.mkdir()
    (folder / "state_extra.py").write_text(source)
    return workloads(folder)


def test_one_function_adds_a_workload(tmp_path):
    added = catalogue_of(tmp_path / "a", SOURCE)["added"]
    assert (added.family, added.question) == ("state", "Is it listed?")
    assert added.all_params == [{"size": 2}, {"size": 4}]


def test_the_version_follows_helpers_but_not_wording(tmp_path):
    sources = SOURCE, SOURCE.replace("listed", "shown"), SOURCE.replace("return 1", "return 2")
    first, reworded, changed = (
        catalogue_of(tmp_path / str(i), source)["added"].version for i, source in enumerate(sources)
    )
    assert first == reworded != changed


def test_options_must_be_literals(tmp_path):
    with pytest.raises(InputError, match="literals"):
        catalogue_of(tmp_path / "a", SOURCE.replace("[2, 4]", "SIZES"))


def test_list_has_every_family(tmp_path):
    cli("list", "--json", tmp_path / "list.json")
    listed = json.loads((tmp_path / "list.json").read_text())["workloads"]
    assert {entry["family"] for entry in listed} == set(FAMILY_ORDER)
    assert all(entry["question"].endswith("?") and "eager" in entry["modes"] for entry in listed)


def test_the_command_line_loads_no_slow_library():
    code = "import sys, tfspeedup.cli; print({'tensorflow', 'matplotlib'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_targets_are_families_names_and_globs():
    names = [case.workload for case in select_subjects(["mlp_*", "mlp_training", "containers"])]
    assert names[:3] == ["mlp_inference", "mlp_training", "tuple_maximum"]


@given(st.integers(1, 70))
def test_shards_cover_each_case_once(count):
    cases = select_subjects([])
    shared = [case.title for i in range(count) for case in Shard(i + 1, count).of(cases)]
    assert sorted(shared) == sorted(case.title for case in cases)


def has_bfloat16_instructions():
    flags = Path("/proc/cpuinfo")
    return flags.exists() and "bf16" in flags.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("name", workloads())
def test_every_workload_agrees_and_traces_as_declared(name, release, session):
    if name == "bert_mixed_training" and not has_bfloat16_instructions():
        pytest.skip("without bfloat16 instructions, a step can take minutes")
    workload = workloads()[name]
    case = workload.subject(workload.all_params[0])
    record = measure(session, resolve_environment(release, "cpu", print), case)
    assert [(arm.form, arm.mode, arm.reason) for arm in record.arms if arm.status != "ok"] == []
    graphs = [arm for arm in record.arms if arm.mode not in ("eager", "forced_eager")]
    assert [arm.counts.traces for arm in graphs] == [arm.expected_traces for arm in graphs]
    assert all(arm.counts.xla_compiles for arm in graphs if arm.mode == "xla")


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2.20.0", "2.22.0"])
def test_each_xla_compilation_is_counted(version, session):
    """2.20 logs them in a way of its own."""
    (case,) = select_subjects(["xla_recompiles"])
    record = measure(session, resolve_environment(version, "cpu", print), case)
    compiles = {arm.form: arm.counts.xla_compiles for arm in record.arms if arm.mode == "xla"}
    assert compiles == {"padded": 1, "new_shapes": 8}
