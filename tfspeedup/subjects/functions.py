"""A user's function, named as FILE.py:FUNCTION or package.module:function."""

from pathlib import Path

from tfspeedup.errors import InputError, readable
from tfspeedup.files import short_hash
from tfspeedup.modes import DEFAULT_MODES
from tfspeedup.subjects.sources import origin_of, read_code
from tfspeedup.subjects.subject import METHOD, Subject

USER_FAMILY = "user"
DEFAULT_INPUTS = "inputs"


def function_subject(target: str, inputs: str = DEFAULT_INPUTS) -> Subject:
    refuse_notebook(target)
    source, _, function = target.rpartition(":")
    if not source or not _is_dotted_name(function):
        raise InputError(f"{target} names no function. Write FILE.py:FUNCTION.")
    path = Path(source).expanduser()
    if path.suffix == ".py" or path.is_file() or not _is_dotted_name(source):
        name, code, place = readable(path.name), read_code(path), path.resolve()
        source = str(place)
    else:  # a module is looked up from the current folder
        name, code, place = source, "", Path.cwd() / source
    other_calls = "" if inputs == DEFAULT_INPUTS else f"[{inputs}]"
    return Subject(
        workload=f"{name}:{function}{other_calls}",
        family=USER_FAMILY,
        question=f"What does tf.function gain for {function}?",
        version=short_hash(f"{METHOD} {inputs} {code}"),
        source=source,
        function=function,
        modes_by_form={None: DEFAULT_MODES},
        origin=origin_of(place),
        inputs=inputs,
    )


def refuse_notebook(target: str) -> None:
    if ".ipynb" in (Path(target).suffix, Path(target.rpartition(":")[0]).suffix):
        raise InputError(
            f"{target} is a notebook. In one of its cells, call tfspeedup.check(function, calls). "
            "Or export it with `jupyter nbconvert --to script`, and give FILE.py:FUNCTION."
        )


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))
