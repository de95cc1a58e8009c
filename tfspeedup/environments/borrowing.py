"""Gives a revision the benchmark that it lacks, and nothing else of the working tree."""

import ast
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path


def lend_benchmark(working: Path, old: Path, names: Collection[str]) -> list[str]:
    """Makes the file `old` define these names. Returns what it had to add.

    Whatever the revision does define stays its own, or the new code would be compared with itself.
    """
    if not old.exists():
        return _lend_file(working, old)
    try:
        ours, theirs = ast.parse(old.read_bytes()), ast.parse(working.read_bytes())
    except (SyntaxError, ValueError):  # loading it will say so
        return []
    known = {name for statement in ours.body for name in _bound(statement)}
    if "*" in known or not (needed := set(names) - known):
        return []
    lent: list[ast.stmt] = []
    while more := [s for s in theirs.body if s not in lent and _serves(s, needed, lent, known)]:
        lent += more
        needed |= {name for statement in more for name in _mentioned(statement)} - known
    ours.body += sorted(lent, key=lambda statement: statement.lineno)
    old.unlink()  # it may be a link
    old.write_text(ast.unparse(ours), encoding="utf-8")
    return [f"{old.name}:{name}" for name in sorted(set(names) - known)]


def _lend_file(working: Path, old: Path) -> list[str]:
    """With the new neighbours that it imports, and the files that make its folder a package."""
    old.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(working, old)
    try:
        nodes = list(ast.walk(ast.parse(working.read_bytes())))
    except (SyntaxError, ValueError):
        nodes = []
    imported = [node.name for node in nodes if isinstance(node, ast.alias)]
    imported += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    lent = [old.name]
    for module in sorted({"__init__", *(name.rpartition(".")[2] for name in imported)}):
        neighbour = working.with_name(f"{module}.py")
        if neighbour.is_file() and not old.with_name(neighbour.name).exists():
            lent += _lend_file(neighbour, old.with_name(neighbour.name))
    return lent


def _serves(statement: ast.stmt, needed: set[str], lent: list[ast.stmt], known: set[str]) -> bool:
    if isinstance(statement, ast.Expr):  # such as model.compile(), on a model that is lent
        made = {name for s in lent if isinstance(s, ast.Assign) for name in _bound(s)}
        return bool(made & set(_mentioned(statement)))
    bound = set(_bound(statement))
    is_import = isinstance(statement, ast.Import | ast.ImportFrom)
    return bool(bound & needed) and (is_import or not bound & known)


def _bound(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield (node.asname or node.name).partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound(child)


def _mentioned(statement: ast.stmt) -> Iterator[str]:
    return (node.id for node in ast.walk(statement) if isinstance(node, ast.Name))
