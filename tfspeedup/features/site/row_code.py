"""The code of a row on a workload's page: its form's function, and lines that run it."""

import ast
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfspeedup.modes import function_options
from tfspeedup.records.record import Arm
from tfspeedup.stats.estimates import estimate
from tfspeedup.subjects.catalogue import Workload
from tfspeedup.subjects.definitions import (
    Definition,
    Definitions,
    by_name,
    helpers_of,
    in_written_order,
    names_in,
    undecorated,
)

ENDLESS_CALLS = 20
# The added lines use these, whether or not the workload's files import them.
ADDED_IMPORTS = """
import collections, functools, io, itertools, json, multiprocessing, os, platform, socket, sys
import tempfile, time
import tensorflow as tf
"""
WARM_S, MOST_WARM_CALLS = 0.5, 1000
# Each stands in for what tfspeedup does, and is added to code that names it.
PRELUDE = {
    "Case": (
        'Case = collections.namedtuple("Case", "step inputs traces decorated", defaults=[0, False])'
    ),
    "Mode": 'Mode = collections.namedtuple("Mode", "name decorate")',
    "unchanged": "def unchanged(function=None, **options):\n    return function or unchanged",
    "print_times": '''\
def print_times(step, inputs, warm_calls):
    """Time the first call, the other inputs, and then the same inputs again."""
    first, *others = inputs
    again = list(itertools.islice(itertools.cycle([first, *others]), warm_calls))
    times, results = [], []
    for what, calls in ("first call", [first]), ("new inputs", others), ("warm", again):
        if calls:
            start = time.perf_counter()
            for arguments in calls:
                result = step(*arguments)
            if tf.config.list_physical_devices("GPU"):
                tf.test.experimental.sync_devices()
            times.append(f"{what} {1000 * (time.perf_counter() - start) / len(calls):.4f} ms")
            results += [] if calls is again else [result]
    print(", ".join(times), flush=True)
    return results[-1]''',
}
SCRATCH = 'os.environ["TFSPEEDUP_SCRATCH"] = tempfile.mkdtemp()'
LOGICAL_CPUS = """\
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * {count}
)"""
SIGNATURE = """\
specs = [tf.nest.map_structure(tf.TensorSpec.from_tensor, call) for call in {inputs}]
signature = tf.nest.map_structure(lambda a, *b: a.most_specific_common_supertype(b), *specs)
step = tf.function(case.step, input_signature=signature)"""


@dataclass(frozen=True)
class RowCode:
    setup: str
    """The imports and helpers that `main` needs in order to run."""
    main: str
    helpers: str
    """The part of `setup` that is the workload's own."""


def row_code(workload: Workload, params: Mapping[str, int], arm: Arm) -> RowCode:
    definitions = by_name(workload.statements)
    own = definitions[form_function(workload, arm.form)]
    assert isinstance(own.node, ast.FunctionDef)
    function = undecorated(own.node)
    helpers = helpers_of(function, definitions)
    shown = in_written_order(_makers_of_the_step(function, helpers))
    others = [helper.text for helper in in_written_order(helpers.values()) if helper not in shown]
    running = running_lines(workload, function, params, arm)
    main = "\n\n".join(
        [*(helper.text for helper in shown), own.text_from(function.lineno), running]
    )
    setup = [*preparations(workload, params, "\n".join([*others, main])), *others]
    if workload.workers > 1:
        setup.insert(0, f"# Start this in {workload.workers} processes, each with its TF_CONFIG.")
    return RowCode(with_imports_and_prelude(workload, setup, main), main, "\n".join(others))


def with_imports_and_prelude(workload: Workload, setup: Sequence[str], main: str) -> str:
    """Put before `setup` all else that it and `main` need, without tfspeedup."""
    used = names_in([ast.parse("\n".join([*setup, main]))])
    parts = [*(text for name, text in PRELUDE.items() if name in used), *setup]
    return "\n\n".join([_imports(workload.statements, "\n".join([*parts, main])), *parts])


def form_function(workload: Workload, form: str | None) -> str:
    """The name of the function that builds this form.

    It is the workload's own, unless all that the workload does is to pick one from a table:

        forms = {"first": one_function, "second": another}
        return forms[form](size)
    """
    definitions = by_name(workload.statements)
    builder = definitions[workload.name].node
    assert isinstance(builder, ast.FunctionDef)
    match builder.body[1:] if ast.get_docstring(builder) else builder.body:
        case [ast.Assign([ast.Name(table)], ast.Dict(keys, values)), ast.Return() as ending]:
            for key, value in zip(keys, values, strict=True):
                name = ast.unparse(value)
                chosen = definitions[name].node if name in definitions else None
                if getattr(key, "value", None) == form and isinstance(chosen, ast.FunctionDef):
                    passed_on = ", ".join(_parameters(chosen))
                    if ast.unparse(ending) == f"return {table}[form]({passed_on})":
                        return name
    return workload.name


def _parameters(function: ast.FunctionDef) -> list[str]:
    return [parameter.arg for parameter in function.args.args]


def _cases(nodes: Sequence[ast.AST]) -> list[ast.Call]:
    calls = (each for node in nodes for each in ast.walk(node) if isinstance(each, ast.Call))
    return [call for call in calls if ast.unparse(call.func) == "Case"]


def _makers_of_the_step(function: ast.FunctionDef, helpers: Definitions) -> list[Definition]:
    """The helpers to show first: those that build the Case, its step or its mode."""
    builders = [helper for helper in helpers.values() if "Case" in names_in([helper.node])]
    cases = _cases([function, *(builder.node for builder in builders)])
    in_steps = names_in(step for case in cases for step in case.args[:1]) & helpers.keys()
    return builders + [
        helper
        for name, helper in helpers.items()
        if isinstance(helper.node, ast.FunctionDef)
        if name in in_steps or "mode" in _parameters(helper.node)
    ]


def _decorates_itself(workload: Workload, form: str | None) -> bool:
    definitions = by_name(workload.statements)
    function = definitions[form_function(workload, form)].node
    assert isinstance(function, ast.FunctionDef)
    makers = _makers_of_the_step(function, helpers_of(undecorated(function), definitions))
    cases = _cases([function, *(maker.node for maker in makers)])
    return any(ast.unparse(given) == "decorated=True" for case in cases for given in case.keywords)


def running_lines(
    workload: Workload, function: ast.FunctionDef, params: Mapping[str, int], arm: Arm
) -> str:
    """Lines that do what worker/loading/decorating.py does in this mode."""
    options = "".join(f", {name}={value}" for name, value in function_options(arm.mode).items())
    decorator = f"functools.partial(tf.function{options})" if options else "tf.function"
    decorator = "unchanged" if arm.mode == "eager" else decorator
    # Where the mode is an option of Keras, only its name is used.
    code = [
        function,
        *(h.node for h in helpers_of(function, by_name(workload.statements)).values()),
    ]
    decorates = any("mode.decorate" in ast.unparse(node) for node in code)
    mode = f'Mode("{arm.mode}", {decorator if decorates else None})'
    values = {**params, "form": f'"{arm.form}"', "mode": mode}
    arguments = ", ".join(f"{name}={values[name]}" for name in _parameters(function))
    lines = ["tf.config.run_functions_eagerly(True)"] if arm.mode == "forced_eager" else []
    lines.append(f"case = {function.name}({arguments})")
    inputs = "case.inputs"
    if arm.endless:
        lines.append(f"inputs = list(itertools.islice(case.inputs, {ENDLESS_CALLS}))")
        inputs = "inputs"
    if arm.mode == "eager" or _decorates_itself(workload, arm.form):
        lines.append("step = case.step")
    elif arm.mode == "signature":
        lines.append(SIGNATURE.format(inputs=inputs))
    elif arm.mode == "concrete":
        lines.append(f"step = tf.function(case.step).get_concrete_function(*{inputs}[0])")
    else:
        lines.append(f"step = tf.function(case.step{options})")
    time = estimate(arm, "steady_s")
    calls = min(math.ceil(WARM_S / time.value), MOST_WARM_CALLS) if time else 1
    # A second pass over endless inputs would hide their traces.
    calls = 0 if arm.endless else int(float(f"{calls:.1g}"))
    return "\n".join([*lines, f"result = print_times(step, {inputs}, warm_calls={calls})"])


def preparations(workload: Workload, params: Mapping[str, int], code: str) -> list[str]:
    """What a worker sets up before it builds this workload."""
    lines = []
    if (replicas := workload.subject(dict(params)).replicas) > 1:
        lines.append(LOGICAL_CPUS.format(count=replicas))
    if "TFSPEEDUP_SCRATCH" in code:
        lines.append(SCRATCH)
    return lines


def _imports(statements: Sequence[Definition], code: str) -> str:
    """List the imports that the code uses. A helper from a `_NAME.py` file is copied instead."""
    used = names_in([ast.parse(code)])
    whole_modules, names_by_module = set(), dict[str, set[str]]()
    for node in (*ast.parse(ADDED_IMPORTS).body, *(statement.node for statement in statements)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                if (alias.asname or alias.name.partition(".")[0]) not in used:
                    continue
                if isinstance(node, ast.Import):
                    whole_modules.add(ast.unparse(alias))
                elif node.module and not node.module.startswith(("_", "tfspeedup")):
                    names_by_module.setdefault(node.module, set()).add(ast.unparse(alias))
    lines = [f"import {module}" for module in sorted(whole_modules)]
    for module, names in sorted(names_by_module.items()):
        lines.append(f"from {module} import {', '.join(sorted(names))}")
    return "\n".join(lines)
