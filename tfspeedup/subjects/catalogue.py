"""Lists workloads by reading their source, so that nothing imports TensorFlow."""

import ast
import functools
import importlib.util
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfspeedup import paths
from tfspeedup.errors import InputError, did_you_mean
from tfspeedup.files import short_hash, visible_files
from tfspeedup.modes import WORKLOAD_MODES
from tfspeedup.subjects.definitions import (
    Definition,
    Definitions,
    by_name,
    code_with_helpers,
    helpers_of,
    in_written_order,
    undecorated,
)
from tfspeedup.subjects.same_work import SAME_WORK
from tfspeedup.subjects.subject import METHOD, Subject
from tfspeedup.worker.api import workload as decorator
from tfspeedup.worker.needs import NEEDS

FAMILY_ORDER = (
    *("containers", "scalars", "distribute", "vectorize"),
    *("data", "autograph", "state", "models", "applications"),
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
    """The workload as it is written, after the helpers that it has in its own file."""
    version: str
    """Results of any other version are outdated."""
    code_hash: str
    """The same as the version, unless `SAME_WORK` lists this code as reworded."""
    statements: list[Definition] = field(repr=False, compare=False)
    """The top level of the shared `_NAME.py` files, and then that of its own."""
    modes_by_form: dict[str | None, tuple[str, ...]]
    """The first form is the recommended one. A workload without forms has the one form None."""
    form_words: dict[str, str]
    """What a reader would call each form, from the docstring's lines `FORM: words`."""
    row_words: dict[str, str]
    """The same for a row whose mode is no decorator, from the lines `FORM, MODE: words`."""
    baseline: str | None
    sweep: dict[str, list[int]]
    default_params: dict[str, int]
    quick: bool
    parallel: bool
    replicas: int | str
    workers: int
    gpu: bool
    needs: tuple[str, ...]
    origin: str | None = None
    """Tells a user's workload from others of its name."""

    @property
    def is_reworded(self) -> bool:
        return (self.name, self.code_hash) in SAME_WORK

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
            origin=self.origin,
            params=params,
            baseline=self.baseline,
            parallel=self.parallel,
            replicas=params[self.replicas] if isinstance(self.replicas, str) else self.replicas,
            workers=self.workers,
            gpu=self.gpu,
        )


def family_rank(family: str) -> int:
    return FAMILY_ORDER.index(family) if family in FAMILY_ORDER else len(FAMILY_ORDER)


@functools.cache
def workloads(folder: Path = paths.WORKLOADS) -> dict[str, Workload]:
    """Read a folder's workloads from `FAMILY.py` and `FAMILY_TOPIC.py`. `_NAME.py` has helpers."""
    files = sorted(visible_files(folder, "*.py"), key=lambda p: family_rank(p.stem.split("_")[0]))
    return read_workloads(files)


def read_workloads(files: list[Path]) -> dict[str, Workload]:
    parsed = {path: _parse(path) for path in files}
    shared = [each for path, some in parsed.items() if path.name.startswith("_") for each in some]
    found: dict[str, Workload] = {}
    for path, statements in parsed.items():
        spellings = _spellings_of_decorator(statements)
        for statement in statements:
            node = statement.node
            if isinstance(node, ast.FunctionDef) and (call := _marking_call(node, spellings)):
                if node.name in found:
                    raise InputError(f"{path.name}: there is another workload named {node.name}.")
                try:
                    found[node.name] = _read_workload(statement, call, [*shared, *statements])
                except ValueError as error:
                    raise InputError(f"{path.name}:{node.lineno}: {node.name}: {error}") from error
    return found


def _parse(path: Path) -> list[Definition]:
    try:
        text = importlib.util.decode_source(path.read_bytes())
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{path.name}:{error.lineno}: {error.msg}") from error
    lines = text.split("\n")
    return [Definition(node, path, lines) for node in tree.body]


def _spellings_of_decorator(statements: list[Definition]) -> set[str]:
    spellings = {"workload", "tfspeedup.workload"}
    for node in (node for each in statements for node in ast.iter_child_nodes(each.node)):
        if isinstance(node, ast.alias) and node.asname:
            if node.name == "workload":
                spellings.add(node.asname)
            elif node.name == "tfspeedup":
                spellings.add(f"{node.asname}.workload")
    return spellings


def _marking_call(function: ast.FunctionDef, spellings: set[str]) -> ast.Call | None:
    """The function's `@workload(...)`. A bare `@workload` counts as a call without options."""
    for mark in function.decorator_list:
        call = mark if isinstance(mark, ast.Call) else ast.Call(mark, [], [])
        if ast.unparse(call.func) in spellings:
            return call
    return None


def _literal(node: ast.expr, definitions: Definitions) -> Any:
    if isinstance(node, ast.Name) and node.id in definitions:
        named = definitions[node.id].node
        if isinstance(named, ast.Assign) and isinstance(named.targets[0], ast.Name):
            node = named.value
    return ast.literal_eval(node)


def _check_needs(needs: Any) -> None:
    if not (isinstance(needs, list | tuple) and all(isinstance(need, str) for need in needs)):
        raise ValueError('needs must be a list of names, such as ["bfloat16"]')
    for need in needs:
        if need not in NEEDS:
            raise ValueError(f"unknown need {need}; a workload can need {', '.join(NEEDS)}")


def _read_workload(marked: Definition, call: ast.Call, statements: list[Definition]) -> Workload:
    assert isinstance(marked.node, ast.FunctionDef)
    node, path, definitions = undecorated(marked.node), marked.path, by_name(statements)
    try:
        given = {str(k.arg): _literal(k.value, definitions) for k in call.keywords}
    except ValueError:
        raise ValueError(
            "the arguments of @workload must be literals, or names of literals"
        ) from None
    options = OPTION_DEFAULTS | given
    sweep = {name: sizes for name, sizes in given.items() if name not in OPTION_DEFAULTS}
    if call.args:
        raise ValueError("@workload takes keywords only")
    for name, sizes in sweep.items():
        if not (isinstance(sizes, list | tuple) and sizes and all(type(s) is int for s in sizes)):
            hint = did_you_mean(name, OPTION_DEFAULTS)
            raise ValueError(f"{name} is no option, and no list of whole-number sizes.{hint}")
        if name not in [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]:
            raise ValueError(f"it has no parameter {name} to take the sizes")
        sweep[name] = list(dict.fromkeys(sizes))
    if len(sweep) > 1:
        raise ValueError(f"give at most one list of sizes, not {' and '.join(sweep)}")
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
    _check_needs(options["needs"])
    rows = [", ".join(filter(None, [form, m])) for form, some in modes.items() for m in some]
    if options["baseline"] not in (None, *rows):
        raise ValueError(f"baseline must be one of its rows, such as {rows[-1]!r}")
    docstring = ast.get_docstring(node) or f"What does tf.function gain for {node.name}?"
    words = dict(re.findall(r"^(\w+(?:, \w+)?): (.+)$", docstring, re.MULTILINE))
    measured = repr([METHOD, *(options[name] for name in MEASURED_OPTIONS)])
    code_hash = short_hash(measured + code_with_helpers(node, definitions))
    # A user's other files may have changed since the run, so only this one's code is shown.
    helpers = [each for each in helpers_of(node, definitions).values() if each.path == path]
    return Workload(
        name=node.name,
        family=path.stem.split("_")[0],
        question=" ".join(docstring.split("\n\n")[0].split()),
        path=path,
        source="\n\n\n".join(each.text for each in [*in_written_order(helpers), marked]),
        version=SAME_WORK.get((node.name, code_hash), code_hash),
        code_hash=code_hash,
        statements=statements,
        modes_by_form={form: tuple(listed) for form, listed in modes.items()},
        form_words={name: text for name, text in words.items() if name in modes},
        row_words={name: text for name, text in words.items() if name in rows},
        sweep=sweep,
        default_params=default,
        needs=tuple(options["needs"]),
        **{name: options[name] for name in ("baseline", "quick", "gpu", *MEASURED_OPTIONS)},
    )
