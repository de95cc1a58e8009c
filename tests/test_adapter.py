"""The adapter holds every private name of TensorFlow and Keras, and works under each release."""

import ast
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfspeedup.environments.releases import listed_releases
from tfspeedup.environments.specs import resolve_environment
from tfspeedup.tf import own_code
from tfspeedup.tf.hooks import wrap

ROOT = Path(__file__).parents[1]
PRIVATE_MODULE = re.compile(
    r"\b(tensorflow\.(python|core|tsl|compiler)|(tf_)?keras\.(src|_(?!_version__)\w+)|__internal__)\b"
)
# These belong to Python: its named tuples and frames, and its way out of a process.
PYTHONS_OWN = {"_fields", "_make", "_asdict", "_replace", "_getframe", "_current_frames", "_exit"}


def private_names(source):
    """Private modules, and underscore attributes of anything but the object itself."""
    nodes = list(ast.walk(ast.parse(source)))
    defined = {getattr(node, "name", None) for node in nodes}
    for node in nodes:
        names = []
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            paths = (f"{module}.{alias.name}" if module else alias.name for alias in node.names)
            yield from (path for path in paths if PRIVATE_MODULE.search(path))
        elif isinstance(node, ast.Constant) and PRIVATE_MODULE.match(str(node.value)):
            yield node.value
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            if PRIVATE_MODULE.search(ast.unparse(node).replace("tf.", "tensorflow.")):
                yield ast.unparse(node)
            names = [node.attr]
        elif isinstance(node, ast.Call) and re.search(r"attr$|^wrap$", ast.unparse(node.func)):
            names = [str(getattr(argument, "value", "")) for argument in node.args[1:2]]
        yield from (n for n in names if re.match(r"_[^_]", n) and n not in defined | PYTHONS_OWN)


@pytest.mark.parametrize(
    "source",
    [
        "from tensorflow.python.eager import context",
        "from tensorflow import python",
        "import keras.src.layers",
        "importlib.import_module('tensorflow.python.ops')",
        "tf.__internal__.EagerTensor",
        "tf.keras.src.backend",
        "function._jit_compile",
        "getattr(variable, '_handle')",
        "wrap(tf.Graph, '_create_op_internal', around)",
    ],
)
def test_the_search_for_private_names_finds_each_kind(source):
    assert list(private_names(source))


def test_only_the_adapter_uses_private_names():
    files = [*(ROOT / "tfspeedup").rglob("*.py"), *(ROOT / "workloads").glob("*.py")]
    outside = [file for file in files if ROOT / "tfspeedup/tf" not in file.parents]
    found = {
        str(file.relative_to(ROOT)): list(private_names(file.read_text("utf-8")))
        for file in outside
    }
    # One workload measures pfor itself, which has no public name.
    measured = {
        "workloads/vectorize.py": ["tensorflow.python.ops.parallel_for.control_flow_ops.pfor"]
    }
    assert {name: uses for name, uses in found.items() if uses} == measured


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_hooks_can_be_removed_in_any_order(order):
    owner = SimpleNamespace(letters=(original := lambda: ""))
    hooks = [wrap(owner, "letters", lambda inner, c=c: inner() + c) for c in "abc"]
    left = "abc"
    for index in order:
        assert owner.letters() == left
        hooks[index].remove()
        left = left.replace("abc"[index], "")
    assert owner.letters is original


def test_removing_a_hook_leaves_another_tools_patch_in_place():
    owner = SimpleNamespace(letters=lambda: "a")
    hook = wrap(owner, "letters", lambda inner: inner() + "b")
    owner.letters = lambda inner=owner.letters: inner() + "c"
    hook.remove()
    assert owner.letters() == "ac"


@pytest.mark.parametrize(
    ("file", "folder", "is_own"),
    [
        ("/project/model.py", "/project", True),
        ("/project/model.py", None, True),
        ("/elsewhere/model.py", "/project", False),
        ("/project/.venv/lib/site-packages/keras/a.py", "/project", False),
        ("/usr/lib/python3/dist-packages/keras/a.py", "/usr", False),
        ("/env/site-packages/mine/a.py", "/env/site-packages/mine", True),
        ("/env/site-packages/mine/a.py", None, False),
        ("/project/__autograph_generated_file1.py", "/project", False),
        (os.__file__, "/", False),
        (own_code.__file__, None, False),
    ],
)
def test_whose_code_a_file_is(file, folder, is_own):
    assert own_code.is_own_source(file, folder and Path(folder)) is is_own


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "extras", "keras"),
    [
        ("2.12.1", [], r"^keras\.engine"),
        ("2.15.1", [], r"^keras\.src\.engine"),
        ("2.16.2", [], r"^keras\.src\.layers"),
        ("2.16.2", ["tf-keras==2.16.0"], r"^tf_keras\."),
        (listed_releases()[-1].version, [], r"^keras\.src\.layers"),
    ],
)
def test_the_contract(version, extras, keras, tmp_path):
    python = resolve_environment(version, "cpu", print, extras).python
    variables = {
        **os.environ,
        "PYTHONPATH": str(ROOT),
        "TMPDIR": str(tmp_path),
        "LOG": str(tmp_path / "log"),
        "KERAS": keras,
        "TF_USE_LEGACY_KERAS": "1" if extras else "0",
        "TF_CPP_MIN_LOG_LEVEL": "0",
        "TF_CPP_VMODULE": "device_compilation_profiler=1",
    }
    with (tmp_path / "log").open("wb") as log:
        command = [python, "-B", ROOT / "tests/inside_tensorflow/adapter_contract.py"]
        done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=log, text=True)
    assert done.returncode == 0, done.stdout or (tmp_path / "log").read_text()
    assert re.search(r"Ran [1-9]\d* tests.*\n\nOK\n", done.stdout)


LACKING = """
import operator, sys, tensorflow as tf
for name in sys.argv[1:]:
    try:
        operator.attrgetter(name.removeprefix("tf."))(tf)
    except AttributeError:
        print(name)
"""


@pytest.mark.slow
def test_every_public_name_that_is_used_is_in_the_oldest_release():
    files = [*(ROOT / "tfspeedup").rglob("*.py"), *(ROOT / "workloads").glob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text("utf-8"))))
    used = {ast.unparse(node) for node in nodes if isinstance(node, ast.Attribute)}
    names = [name for name in used if re.fullmatch(r"tf(\.\w+)+", name)]
    python = resolve_environment("2.12.1", "cpu", print).python
    lacking = subprocess.check_output([python, "-Bc", LACKING, *names], text=True).split()
    assert lacking == ["tf.keras.version"]  # which is used only where it exists
