"""The pytest plugin, in a pytest of its own."""

import os
import subprocess
import sys

import pytest
from beside_tensorflow import ROOT, run_cases, with_tensorflow

from tfspeedup.environments.specs import resolve_environment


def test_the_assertions(environment, tmp_path):
    run_cases("plugin_cases.py", tmp_path, variables=with_tensorflow(environment))


@pytest.mark.slow
def test_the_assertions_beside_the_oldest_release(tmp_path):
    """With only what docs/python.md installs there."""
    old = resolve_environment("2.12.1", "cpu", print, ["pytest", "pydantic<2"])
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    run_cases("plugin_cases.py", tmp_path, old.python, variables, ["-ptfspeedup.testing.plugin"])


def test_a_run_that_does_not_use_it_imports_nothing_large(tmp_path):
    (tmp_path / "test_other.py").write_text(
        "import sys\n"
        "def test_other(tf_function):\n"
        "    ours = {name.partition('.')[0] for name in sys.modules}\n"
        "    assert not ours & {'tensorflow', 'numpy', 'pydantic', 'rich', 'scipy'}\n"
    )
    # Imported first, as a project's own runner may do.
    script = "import pytest, tfspeedup; raise SystemExit(pytest.main(['-Werror', '-ptfspeedup']))"
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert "1 passed" in done.stdout, done.stdout + done.stderr
