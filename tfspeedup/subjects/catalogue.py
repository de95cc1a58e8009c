"""Lists the built-in workloads by reading their source, so that nothing imports TensorFlow."""

import ast
import copy
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfspeedup import paths
from tfspeedup.errors import InputError
from tfspeedup.files import short_hash, visible_files
from tfspeedup.modes import WORKLOAD_MODES
from tfspeedup.probe.api import workload as decorator
from tfspeedup.subjects.subject import METHOD, Subject

FAMILY_ORDER = (
    *("containers", "scalars", "distribute", "vectorize"),
    *("data", "autograph", "state", "models"),
)
OPTION_DEFAULTS: dict[str, Any] = dict(decorator.__kwdefaults__ or {})
# The options that change what is measured, rather than how much of it.
MEASURED_OPTIONS = ("parallel", "replicas", "workers")


@dataclass(frozen=True)
class Workload:
    name: str
    family: str
    question: str
    path: Path
    source: str
    version: str
    modes_by_form: dict[str | None, tuple[str, ...]]
    """The first form is the recommended one. A workload without forms has the one form None."""
    sweep: dict[str, list[int]]
    default_params: dict[str, int]
    quick: bool
    parallel: bool
    replicas: int | str
    workers: int
    gpu: bool

    @property
    def forms(self) -> list[str]:
        return [form for form in self.modes_by_form if form]

    @property
    def modes(self) -> list[str]:
        return [m for m in WORKLOAD_MODES if any(m in some for some in self.modes_by_form.values())]

    @property
    def all_params(self) -> list[dict[str, int]]:
        return [{name: size} for name, sizes in self.sweep.items() for size in sizes] or [{}]

    def subject(self, params: dict[str, int]) -> Subject:
        return Subject(
            workload=self.name,
            family=self.family,
            question=self.question,
            version=self.version,
            source=str(self.path),
            function=self.name,
            modes_by_form=self.modes_by_form,
            params=params,
            parallel=self.parallel,
            replicas=params[self.replicas] if isinstance(self.replicas, str) else self.replicas,
            workers=self.workers,
            gpu=self.gpu,
        )


def family_rank(family: str) -> int:
    return FAMILY_ORDER.index(family) if family in FAMILY_ORDER else len(FAMILY_ORDER)


@functools.cache
def workloads(folder: Path = paths.WORKLOADS) -> dict[str, Workload]:
    """A file `FAMILY.py` or `FAMILY_TOPIC.py` holds workloads; `_NAME.py` holds helpers."""
    files = sorted(visible_files(folder, "*.py"), key=lambda p: family_rank(p.stem.split("_")[0]))
    parsed = {path: _parse(path) for path in files}
    shared = [n for path, (_, tree) in parsed.items() if path.name[0] == "_" for n in tree.body]
    found: dict[str, Workload] = {}
    for path, (text, tree) in parsed.items():
        definitions = _definitions([*shared, *tree.body])
        for node in tree.body:
            if isinstance(node, ast.FunctionDef) and (call := _workload_decorator(node)):
                if node.name in found:
                    raise InputError(f"{path.name}: there is another workload named {node.name}.")
                try:
                    found[node.name] = _read_workload(node, call, path, text, definitions)
                except ValueError as error:
                    raise InputError(f"{path.name}:{node.lineno}: {node.name}: {error}") from error
    return found


def _parse(path: Path) -> tuple[str, ast.Module]:
    text = path.read_text(encoding="utf-8-sig")
    try:
        return text, ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path.name}:{error.lineno}: {error.msg}") from error


def _workload_decorator(function: ast.FunctionDef) -> ast.Call | None:
    for node in function.decorator_list:
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "workload":
            return node
    return None


def _read_workload(
    node: ast.FunctionDef, call: ast.Call, path: Path, text: str, definitions: dict[str, ast.stmt]
) -> Workload:
    try:
        given = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except ValueError:
        raise ValueError("the arguments of @workload must be literals") from None
    options = OPTION_DEFAULTS | given
    sweep = {name: sizes for name, sizes in given.items() if name not in OPTION_DEFAULTS}
    if len(sweep) > 1 or not all(isinstance(sizes, list) and sizes for sizes in sweep.values()):
        raise ValueError(f"give at most one list of sizes, not {', '.join(sweep)}")
    default = {name: given.get("default", sizes[0]) for name, sizes in sweep.items()}
    if any(default[name] not in sweep[name] for name in sweep):
        raise ValueError("default must be one of the sizes")
    modes = options["modes"]
    if not isinstance(modes, dict):
        modes = dict.fromkeys(options["forms"] or [None], modes)
    if unknown := {mode for listed in modes.values() for mode in listed} - set(WORKLOAD_MODES):
        raise ValueError(f"unknown mode {unknown.pop()}; the modes are {', '.join(WORKLOAD_MODES)}")
    if "eager" not in next(iter(modes.values())):
        raise ValueError("the first form needs the mode eager, with which all others must agree")
    docstring = ast.get_docstring(node)
    if not docstring:
        raise ValueError("state the question that it answers in a docstring")
    measured = repr([METHOD, *(options[name] for name in MEASURED_OPTIONS)])
    return Workload(
        name=node.name,
        family=path.stem.split("_")[0],
        question=" ".join(docstring.split("\n\n")[0].split()),
        path=path,
        source="\n".join(text.splitlines()[call.lineno - 1 : node.end_lineno]),
        version=short_hash(measured + _code_with_helpers(node, definitions)),
        modes_by_form={form: tuple(listed) for form, listed in modes.items()},
        sweep=sweep,
        default_params=default,
        **{name: options[name] for name in ("quick", "gpu", *MEASURED_OPTIONS)},
    )


def _definitions(statements: list[ast.stmt]) -> dict[str, ast.stmt]:
    named: dict[str, ast.stmt] = {}
    for node in statements:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            named[node.name] = node
        elif isinstance(node, ast.Assign):
            targets = [n for target in node.targets for n in ast.walk(target)]
            named |= {n.id: node for n in targets if isinstance(n, ast.Name)}
    return named


def _code_with_helpers(function: ast.FunctionDef, definitions: dict[str, ast.stmt]) -> str:
    """The workload and all that it names, less its options, comments, docstrings and layout."""
    bare = copy.copy(function)
    bare.decorator_list = []
    used: dict[str, ast.stmt] = {function.name: bare}
    pending: list[ast.stmt] = [bare]
    while pending:
        for node in ast.walk(pending.pop()):
            if isinstance(node, ast.Name) and node.id in definitions and node.id not in used:
                used[node.id] = definitions[node.id]
                pending.append(used[node.id])
    trees = [copy.deepcopy(used[name]) for name in sorted(used)]
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return "\n".join(map(ast.unparse, trees))
