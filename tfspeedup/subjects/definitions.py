"""Finds the functions, classes and constants that a workload is made of, without running it."""

import ast
import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Definition:
    """One statement at the top level of a file."""

    node: ast.stmt
    path: Path
    file_lines: list[str] = field(repr=False, compare=False)

    @property
    def text(self) -> str:
        """The statement as it is written, with its decorators."""
        decorators = getattr(self.node, "decorator_list", [])
        return self.text_from(min(node.lineno for node in (self.node, *decorators)))

    def text_from(self, line: int) -> str:
        return "\n".join(self.file_lines[line - 1 : self.node.end_lineno])


Definitions = Mapping[str, Definition]


def by_name(statements: Iterable[Definition]) -> dict[str, Definition]:
    """Index statements by what they define. A later one wins, and imports define nothing."""
    named = {}
    for statement in statements:
        node = statement.node
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            named[node.name] = statement
        elif isinstance(node, ast.Assign):
            named |= dict.fromkeys(names_in(node.targets), statement)
    return named


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {name.id for node in nodes for name in ast.walk(node) if isinstance(name, ast.Name)}


def undecorated(function: ast.FunctionDef) -> ast.FunctionDef:
    bare = copy.copy(function)
    bare.decorator_list = []
    return bare


def helpers_of(function: ast.FunctionDef, definitions: Definitions) -> dict[str, Definition]:
    """All that the function names, and all that those name in turn."""
    found: dict[str, Definition] = {}
    pending: list[ast.stmt] = [function]
    while pending:
        for name in names_in([pending.pop()]) & definitions.keys() - {function.name, *found}:
            found[name] = definitions[name]
            pending.append(found[name].node)
    return found


def in_written_order(definitions: Iterable[Definition]) -> list[Definition]:
    """Sort them as written, each once, with those of the shared `_NAME.py` files first."""

    def place(each: Definition) -> tuple[object, ...]:
        imports_shared = any(re.match(r"from _[^_]", line) for line in each.file_lines)
        return not each.path.name.startswith("_"), imports_shared, each.path, each.node.lineno

    return sorted(set(definitions), key=place)


def code_with_helpers(function: ast.FunctionDef, definitions: Definitions) -> str:
    """The text that a version hashes. It leaves out comments, docstrings and layout."""
    used = {name: helper.node for name, helper in helpers_of(function, definitions).items()}
    used[function.name] = function
    trees = [copy.deepcopy(used[name]) for name in sorted(used)]
    for node in (node for tree in trees for node in ast.walk(tree)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return "\n".join(map(ast.unparse, trees))
