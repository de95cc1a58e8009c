"""Names a file's functions and loops so that a patch changes no name. The host uses it too."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator
from typing import Union

MODULE = "<module>"
FIT_LOOP = "<fit>"
# A lap of `fit` starts at every batch whose number is a multiple of this, so that a run with
# several steps in each execution can stop at the same place.
BATCHES_PER_LAP = 64
FIRST_INPUT = "x[0]"
"""It stands for the rows of `x`, where that is a list of a model's inputs."""
DEFAULT_BATCH_SIZE = 32
# The calls of a function, or laps of a loop, that a forecast needs.
REPLAYED_LAPS = 6
Function = Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
LOOPS = (ast.For, ast.While)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield a scope's nodes in order. A nested function is given, but not what is in it."""
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, FUNCTIONS):
            yield from own_nodes(child)


def scopes(tree: ast.Module, file: str) -> dict[str, ast.AST]:
    """The module and its functions, by keys such as `FILE::Agent.act`, and `#2` for a namesake.

    A key leaves out enclosing functions, since hoisting moves a function out of them. A call of
    tf.function has a key too, which stands for what it wraps if that is a library's, as a model is.
    """
    found: dict[str, ast.AST] = {f"{file}::{MODULE}": tree}
    counts: Counter[str] = Counter()

    def add(name: str, node: ast.AST) -> None:
        counts[name] += 1
        found[f"{file}::{name}" + (f"#{counts[name]}" if counts[name] > 1 else "")] = node

    def visit(parent: ast.AST, prefix: str) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, FUNCTIONS):
                add(prefix + getattr(node, "name", "<lambda>"), node)
                visit(node, "")
            else:
                if isinstance(node, ast.Call) and node.args and _last(node.func) == "function":
                    add(f"<function of {_last(node.args[0]) or 'an object'}>", node)
                visit(node, f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix)

    visit(tree, "")
    return found


def _last(node: ast.AST) -> str | None:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def loops(key: str, scope: ast.AST) -> dict[str, ast.For | ast.While]:
    """Name a scope's loops by their first lines, since a patch may move those before them."""
    found: dict[str, ast.For | ast.While] = {}
    for loop in (node for node in own_nodes(scope) if isinstance(node, LOOPS)):
        head = [loop.target, loop.iter] if isinstance(loop, ast.For) else [loop.test]
        name = f"{key}@{' in '.join(map(ast.unparse, head))}"
        while name in found:
            name += "'"
        found[name] = loop
    return found


def first_line(function: Function) -> int:
    """Return the line that its code object has, which is that of its first decorator."""
    return min(node.lineno for node in [function, *getattr(function, "decorator_list", [])])


def is_generator(function: ast.AST) -> bool:
    yields = (isinstance(node, (ast.Yield, ast.YieldFrom)) for node in own_nodes(function))
    return isinstance(function, ast.AsyncFunctionDef) or any(yields)
