"""Scripts that time a workload, or one of its regressions, in plain TensorFlow."""

import ast
import textwrap
from collections.abc import Iterator, Mapping, Sequence

from tfspeedup import units
from tfspeedup.features.site.row_code import (
    preparations,
    running_lines,
    with_imports_and_prelude,
)
from tfspeedup.features.site.views import SubjectView, View
from tfspeedup.files import slug
from tfspeedup.output.provenance import hardware
from tfspeedup.records.record import Arm
from tfspeedup.stats.current import Result
from tfspeedup.stats.history import Step
from tfspeedup.subjects.catalogue import Workload
from tfspeedup.subjects.definitions import by_name, helpers_of, in_written_order, undecorated

MAIN = """\
def run_row(label, cluster, index):
    if len(cluster) > 1:
        task = {{"type": "worker", "index": index}}
        os.environ["TF_CONFIG"] = json.dumps({{"cluster": {{"worker": cluster}}, "task": task}})
    if index:
        sys.stdout = io.StringIO()
    print(label, end=": ", flush=True)
    ROWS[label]()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{{server.getsockname()[1]}}"


if __name__ == "__main__":
    print("TensorFlow", tf.__version__, "on", platform.platform(), flush=True)
    for label in ROWS:  # Each row has a new process, as it had when it was measured.
        cluster = {cluster}
        workers = [
            multiprocessing.Process(target=run_row, args=(label, cluster, index))
            for index in range(len(cluster))
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
        if any(worker.exitcode for worker in workers):
            sys.exit(f"{{label}} failed")"""
MAIN_ALONE = """\
if __name__ == "__main__":
    print("TensorFlow", tf.__version__, "on", platform.platform(), flush=True)
    for label, row in ROWS.items():  # Each has a new process, as it had when it was measured.
        print(label, end=": ", flush=True)
        process = multiprocessing.Process(target=row)
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{label} failed")"""


def script(workload: Workload, params: Mapping[str, int], arms: Sequence[Arm], about: str) -> str:
    """Join the workload's own code, a function for each row, and the lines that run them."""
    definitions = by_name(workload.statements)
    own = definitions[workload.name]
    assert isinstance(own.node, ast.FunctionDef)
    function = undecorated(own.node)
    helpers = in_written_order(helpers_of(function, definitions).values())
    parts = [*(helper.text for helper in helpers), own.text_from(function.lineno)]
    code, names = "\n".join(parts), {}
    for arm in arms:
        name = names[arm.label] = f"time_{slug(arm.label).replace('-', '_')}"
        running = running_lines(workload, function, params, arm).replace("result = ", "")
        body = "\n".join([*preparations(workload, params, code), running])
        parts.append(f"def {name}():\n{textwrap.indent(body, '    ')}")
    parts.append("\n".join(["ROWS = {", *(f'    "{k}": {v},' for k, v in names.items()), "}"]))
    cluster = f"[free_address() for _ in range({workload.workers})]"
    parts.append(MAIN.format(cluster=cluster) if workload.workers > 1 else MAIN_ALONE)
    comment = "\n".join(f"# {line}".rstrip() for line in about.splitlines())
    main = "\n\n\n".join(parts)
    return f"{comment}\n\n{with_imports_and_prelude(workload, [], main)}\n\n\n{main}\n"


def workload_script_name(subject: SubjectView) -> str | None:
    has_one = subject.is_built_in and not subject.headline.outdated and _working(_usual(subject))
    return f"scripts/{subject.name}.py" if has_one else None


def regression_script_name(step: Step, view: View) -> str | None:
    """Only a confirmed slowdown from one release to the next has a script."""
    is_next = any(step is other for other in view.confirmed_neighbour_steps.get(step.timing, []))
    is_ours = view.by_name[step.new.name].is_built_in and not step.new.outdated
    if not (is_next and is_ours and step.verdict == "slower"):
        return None
    words = [*map(str, step.new.record.params.values()), step.arm.label, step.old.release]
    return f"scripts/{step.new.name}-{slug(' '.join([*words, step.new.release]))}.py"


def scripts(view: View) -> Iterator[tuple[str, str]]:
    """Yield each script's name and text."""
    for subject in view.subjects:
        if subject.workload and (name := workload_script_name(subject)):
            result = _usual(subject)
            about = f"{result.title}: {result.record.question}\nIt needs only TensorFlow."
            yield name, script(subject.workload, result.record.params, _working(result), about)
    by_script: dict[str, list[Step]] = {}
    for step in view.neighbour_steps:
        if name := regression_script_name(step, view):
            by_script.setdefault(name, []).append(step)
    for name, steps in by_script.items():
        step, workload = steps[0], view.by_name[steps[0].new.name].workload
        assert workload
        yield name, script(workload, step.new.record.params, [step.arm], _about_regression(steps))


def _usual(subject: SubjectView) -> Result:
    """Choose the default size, since the largest can take minutes."""
    default = subject.workload and subject.workload.default_params
    return next((r for r in subject.sizes if r.record.params == default), subject.sizes[0])


def _working(result: Result) -> list[Arm]:
    return [arm for arm in result.arms if arm.status == "ok"]


def _about_regression(steps: Sequence[Step]) -> str:
    old, new = steps[0].old, steps[0].new
    lines = [f"{new.title}, {steps[0].arm.label}, from TensorFlow {old.release} to {new.release}:"]
    for step in steps:
        change = units.times_with_bounds(step.ratio)
        lines.append(
            f"  {units.METRIC_NAMES[step.metric]}: {change} the time, on {hardware([new])}"
        )
    lines += ["", "Run it once in each of these environments:"]
    for versions in (old.install.versions, new.install.versions):
        pins = (f"{name}=={version}" for name, version in versions.items() if name != "python")
        lines.append(f"  pip install {' '.join(pins)}  (Python {versions.get('python', '3')})")
    return "\n".join(lines)
