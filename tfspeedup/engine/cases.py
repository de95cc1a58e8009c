"""Turns the TARGETs on a command line into the cases to measure."""

import ast
import fnmatch
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfspeedup.catalogue import METHOD, Workload, short_hash, workloads
from tfspeedup.errors import InputError, did_you_mean

USER_FAMILY = "user"
USER_MODES = ("eager", "graph", "xla")
MAX_SOURCE_BYTES = 5_000_000


@dataclass(frozen=True)
class CaseSpec:
    workload: str
    family: str
    question: str
    version: str
    source: str
    """A file's absolute path, or a module's name."""
    function: str
    modes_by_form: dict[str | None, tuple[str, ...]]
    inputs: str | None = None
    """The name that gives a user's calls. None for a built-in workload, which builds a Case."""
    params: dict[str, int] = field(default_factory=dict)
    parallel: bool = False
    replicas: int = 0
    workers: int = 1
    gpu: bool = True

    @property
    def title(self) -> str:
        return case_title(self.workload, self.params)


def case_title(workload: str, params: dict[str, int]) -> str:
    return workload + "".join(f"({name}={size})" for name, size in params.items())


def built_in_case(workload: Workload, params: dict[str, int]) -> CaseSpec:
    replicas = workload.replicas
    return CaseSpec(
        workload=workload.name,
        family=workload.family,
        question=workload.question,
        version=workload.version,
        source=str(workload.path),
        function=workload.name,
        modes_by_form=workload.modes_by_form,
        params=params,
        parallel=workload.parallel,
        replicas=params[replicas] if isinstance(replicas, str) else replicas,
        workers=workload.workers,
        gpu=workload.gpu,
    )


def user_case(target: str, inputs: str = "inputs") -> CaseSpec:
    """`target` is FILE.py:FUNCTION or package.module:function."""
    source, _, function = target.rpartition(":")
    if not source or not _is_dotted_name(function):
        raise InputError(f"{target} names no function. Write FILE.py:FUNCTION.")
    name, code = source, b""
    path = Path(source).expanduser()
    if path.suffix == ".py" or path.is_file() or not _is_dotted_name(source):
        name, code, source = path.name, _read_source(path), str(path.resolve())
    return CaseSpec(
        workload=f"{name}:{function}",
        family=USER_FAMILY,
        question=f"What does tf.function gain for {function}?",
        version=short_hash(f"{METHOD} {inputs} ".encode() + code),
        source=source,
        function=function,
        modes_by_form={None: USER_MODES},
        inputs=inputs,
    )


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _read_source(path: Path) -> bytes:
    """The file's code in a form that its encoding, line ends and comments do not change."""
    if not path.is_file():
        siblings = [str(sibling) for sibling in path.parent.glob("*.py")]
        raise InputError(f"There is no file {path}.{did_you_mean(str(path), siblings)}")
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_SOURCE_BYTES // 10**6} MB.")
    try:
        return ast.unparse(ast.parse(path.read_bytes())).encode()
    except SyntaxError as error:
        place = f"{path}:{error.lineno}" if error.lineno else path
        raise InputError(f"{place}: syntax error: {error.msg}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path} as Python source: {error}") from error


def select_cases(
    targets: Sequence[str], quick: bool = False, sweep: bool = False
) -> list[CaseSpec]:
    """With no target: the whole catalogue, or its headline workloads for a quick run."""
    if not targets:
        targets = [name for name, workload in workloads().items() if workload.quick or not quick]
    cases: dict[tuple[str, str], CaseSpec] = {}
    for target in targets:
        if ":" in target or target.endswith(".py"):
            found = [user_case(target)]
        else:
            found = [
                built_in_case(workload, params)
                for workload in _matching_workloads(target)
                for params in (workload.all_params if sweep else [workload.default_params])
            ]
        cases |= {(case.source, case.title): case for case in found}
    titles = [title for _, title in cases]
    if repeated := [title for title in titles if titles.count(title) > 1]:
        raise InputError(
            f"Two targets are both named {repeated[0]}. Measure them in separate runs."
        )
    return list(cases.values())


def _matching_workloads(target: str) -> list[Workload]:
    known = workloads().values()
    matches = [w for w in known if w.family == target or fnmatch.fnmatchcase(w.name, target)]
    if not matches:
        names = {name for workload in known for name in (workload.name, workload.family)}
        raise InputError(
            f"No workload or family matches {target}.{did_you_mean(target, names)} "
            "`tfspeedup list` shows them all."
        )
    return matches


@dataclass(frozen=True)
class Shard:
    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d+)/(\d+)", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"--shard takes I/N with I from 1 to N, as in 2/4, not {text}.")
        return cls(int(match[1]), int(match[2]))

    def of(self, cases: list[CaseSpec]) -> list[CaseSpec]:
        return cases[self.number - 1 :: self.count]
