"""Slowdowns whose causes are known, as two commits of a small library and its two dependencies."""

import subprocess
import textwrap
import zipfile
from pathlib import Path
from typing import NamedTuple

from tfspeedup.files import write_file


class Injection(NamedTuple):
    old: str
    new: str
    """Both define `step(x, i)`. The line to be named ends in MARK."""
    mode: str
    function: str
    """The function or op to be named first."""
    changes_counts: bool = True
    package: str = "library"


MARK = "# here"
INJECTIONS = {
    "new_helper": Injection(
        """
        def step(x, i):
            return tf.tanh(x)
        """,
        """
        def validate(x):
            return sorted(str(n) for n in range(400))  # here
        def step(x, i):
            validate(x)
            return tf.tanh(x)
        """,
        "eager",
        "validate",
    ),
    "more_calls": Injection(
        """
        def scale(x):
            return x * 1.0
        def step(x, i):
            return scale(x)
        """,
        """
        def scale(x):
            return x * 1.0  # here
        def step(x, i):
            for _ in range(6):
                x = scale(x)
            return x
        """,
        "eager",
        "scale",
    ),
    "standard_library": Injection(
        """
        SETTINGS = {str(n): [n] for n in range(50)}
        def settings():
            return SETTINGS
        def step(x, i):
            return x * float(len(settings()))
        """,
        """
        SETTINGS = {str(n): [n] for n in range(50)}
        def settings():
            return copy.deepcopy(SETTINGS)  # here
        def step(x, i):
            return x * float(len(settings()))
        """,
        "eager",
        "settings",
    ),
    "longer_loop": Injection(
        """
        def checksum():
            total = 0
            for n in range(10):
                total += n
        def step(x, i):
            checksum()
            return tf.tanh(x)
        """,
        """
        def checksum():  # here
            total = 0
            for n in range(10_000):
                total += n
        def step(x, i):
            checksum()
            return tf.tanh(x)
        """,
        "eager",
        "checksum",
        changes_counts=False,
    ),
    "added_ops": Injection(
        """
        def step(x, i):
            return tf.tanh(x)
        """,
        """
        def step(x, i):
            for _ in range(12):
                x = tf.linalg.inv(x)  # here
            return tf.tanh(x)
        """,
        "graph",
        "MatrixInverse",
    ),
    "larger_op": Injection(
        """
        def step(x, i):
            wide = tf.tile(x, [1, 1])
            return tf.matmul(wide, wide)[0, 0] * 0
        """,
        """
        def step(x, i):
            wide = tf.tile(x, [8, 8])
            return tf.matmul(wide, wide)[0, 0] * 0  # here
        """,
        "graph",
        "MatMul",
        changes_counts=False,
    ),
    "retrace": Injection(
        """
        @tf.function
        def decay(x, rate):
            return x * rate
        def step(x, i):
            return decay(x, i)
        """,
        """
        @tf.function  # here
        def decay(x, rate):
            return x * rate
        def step(x, i):
            return decay(x, float(i))
        """,
        "eager",
        "decay",
    ),
    "decorated_each_call": Injection(
        """
        def squash(x):
            return tf.tanh(x)
        compiled = tf.function(squash)
        def step(x, i):
            return compiled(x)
        """,
        """
        def squash(x):  # here
            return tf.tanh(x)
        def step(x, i):
            return tf.function(squash)(x)
        """,
        "eager",
        "squash",
    ),
    "dependency": Injection(
        """
        import guilty, innocent
        def step(x, i):
            return guilty.convert(innocent.convert(x)) + 1
        """,
        """
        import guilty, innocent
        def step(x, i):
            return guilty.convert(innocent.convert(x)) + 1
        """,
        "eager",
        "audit",
        package="guilty",
    ),
}
PLAIN_DEPENDENCY = "def convert(x):\n    return x\n"
SLOW_DEPENDENCY = """\
def audit():
    return [repr(n) for n in range(500)]  # here
def convert(x):
    audit()
    return x
"""
WORKLOAD = """
@workload(modes=["eager", "graph"])
def {name}():
    from library.{name} import step
    return Case(step, [(tf.eye(32), tf.constant(float(i))) for i in range(8)])
"""


def write_project(root: Path) -> None:
    """Its last commit has every injection. `suite.py` has a workload for each."""
    imports = "import tensorflow as tf\nfrom tfspeedup import Case, workload\n"
    write_file(root / "suite.py", imports + "".join(WORKLOAD.format(name=n) for n in INJECTIONS))
    write_file(root / "library" / "__init__.py", "")
    git = ["git", "-C", str(root), "-c", "user.name=validate", "-c", "user.email=v@example.com"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for version, guilty in enumerate([PLAIN_DEPENDENCY, SLOW_DEPENDENCY]):
        for name, injection in INJECTIONS.items():
            source = textwrap.dedent(injection.new if version else injection.old)
            write_file(root / "library" / f"{name}.py", f"import copy, tensorflow as tf{source}")
        wheels = [
            _wheel(root, "guilty", version, guilty),
            _wheel(root, "innocent", version, PLAIN_DEPENDENCY),
        ]
        write_file(root / "requirements.txt", "\n".join(wheels))
        subprocess.run([*git, "add", "--all"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", "Change"], check=True)


def marked_line(root: Path, name: str) -> int:
    path = root / "library" / f"{name}.py"
    source = path.read_text() if INJECTIONS[name].package == "library" else SLOW_DEPENDENCY
    return next(n for n, line in enumerate(source.splitlines(), 1) if line.endswith(MARK))


def _wheel(root: Path, name: str, version: int, source: str) -> str:
    stem = f"{name}-{version}"
    files = {
        f"{name}.py": source,
        f"{stem}.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        f"{stem}.dist-info/RECORD": f"{name}.py,,\n{stem}.dist-info/METADATA,,\n",
    }
    with zipfile.ZipFile(root / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, text in files.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    return f"./{stem}-py3-none-any.whl"
