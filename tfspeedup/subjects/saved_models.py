"""A saved model as a subject: a .keras or .h5 file, or a SavedModel's folder."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tfspeedup.errors import InputError, did_you_mean, readable
from tfspeedup.files import short_hash
from tfspeedup.modes import DEFAULT_MODES, RIVAL_RUNTIMES
from tfspeedup.subjects.catalogue import FAMILY_ORDER
from tfspeedup.subjects.functions import DEFAULT_INPUTS, USER_FAMILY
from tfspeedup.subjects.sources import origin_of
from tfspeedup.subjects.subject import METHOD, Subject
from tfspeedup.worker.loading.input_files import require_undamaged
from tfspeedup.worker.loading.model_files import (
    GRAPH_FILES,
    files_of,
    is_keras_file,
    is_saved_model,
    names_arrays,
)

Batch = int | str | Sequence[int] | None
"""One size or several, or the text of --batch."""
Shape = str | Sequence[int] | Sequence[str] | Mapping[str, Sequence[int]] | None
"""One input's lengths, those of each input by name, or the texts of --shape."""
OTHER_FORMATS = (".tflite", ".onnx", ".pb", ".pt", ".pth", ".safetensors", ".ckpt", ".index")
MODELS = "a saved model: a .keras or .h5 file, or a SavedModel's folder"
DEFAULT_BATCH = 1
MAX_BATCH = 1_000_000


def names_a_model(target: str) -> bool:
    path, _ = _split(target)
    if path.suffix.lower() in OTHER_FORMATS and os.path.isfile(path):  # noqa: PTH113 - never raises
        raise InputError(f"{path.name} is in a format that cannot be measured. Give {MODELS}.")
    return is_keras_file(path) or is_saved_model(path)


def _split(target: str) -> tuple[Path, str]:
    """The model's path, and the signature that FOLDER:NAME names."""
    source, _, name = target.rpartition(":")
    if source and is_saved_model(folder := _newest_version(source)):
        return folder, name
    path = Path(target) if target in FAMILY_ORDER else _newest_version(target)
    return (path.parent if path.name in GRAPH_FILES and path.is_file() else path), ""


def _newest_version(name: str) -> Path:
    """Find the highest of a model's numbered folders, as TensorFlow Serving does."""
    path = Path(name).expanduser()
    if not (name and os.path.isdir(path)) or is_saved_model(path):  # noqa: PTH112 - never raises
        return path
    versions = [each for each in path.glob("*") if each.name.isdecimal() and is_saved_model(each)]
    return max(versions, key=lambda each: int(each.name), default=path)


def model_subjects(target: str, inputs: str, batch: Batch, shape: Shape) -> list[Subject]:
    """Make a subject for each batch size. Its name shows its inputs, and its version fixes them."""
    path, signature = _split(target)
    if not path.exists():
        siblings = [str(sibling) for sibling in path.parent.glob(f"*{path.suffix}")]
        raise InputError(f"There is no file {path}.{did_you_mean(str(path), siblings)}")
    # A link keeps its name, which is the one that the user knows.
    path = path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    arrays = _arrays_file(inputs)
    digest = _digest([*files_of(path), *filter(None, [arrays])])
    shapes = input_shapes(shape)
    name = f"{path.parent.name}/{path.name}" if path.name.isdecimal() else path.name
    name += f":{signature}" if signature else ""
    name += f"[{arrays.name}]" if arrays else ""
    for input_name, lengths in shapes:
        name += f"[{input_name}{'=' if input_name else ''}{'x'.join(map(str, lengths))}]"
    modes = tuple(mode for mode in DEFAULT_MODES if mode != "eager" or not is_saved_model(path))
    return [
        Subject(
            workload=readable(name),
            family=USER_FAMILY,
            question="In which mode should it be served?",
            version=short_hash(f"{METHOD} {signature} {digest} {shapes}"),
            source=str(path),
            function=signature,
            modes_by_form={None: modes},
            origin=origin_of(path),
            inputs=str(arrays or DEFAULT_INPUTS),
            params={"batch": size},
            is_model=True,
            shapes=shapes,
        )
        for size in batch_sizes(batch)
    ]


def with_rival_runtimes(subject: Subject) -> Subject:
    if not subject.is_model:
        return subject
    return replace(subject, modes_by_form={None: (*subject.modes_by_form[None], *RIVAL_RUNTIMES)})


def batch_sizes(batch: Batch) -> list[int]:
    if batch is None:
        return [DEFAULT_BATCH]
    if isinstance(batch, str):
        texts = batch.split(",")
    else:
        texts = [str(size) for size in (batch if isinstance(batch, Iterable) else [batch])]
    sizes = [int(text) if re.fullmatch(r"\s*[0-9]{1,9}\s*", text) else 0 for text in texts]
    if not sizes or not all(1 <= size <= MAX_BATCH for size in sizes):
        raise InputError(f"--batch takes sizes from 1 to {MAX_BATCH:,}, as in 1,8,64, not {batch}.")
    return list(dict.fromkeys(sizes))


def input_shapes(shape: Shape) -> tuple[tuple[str, tuple[int, ...]], ...]:
    if isinstance(shape, Mapping):
        texts = [f"{name}={lengths}" for name, lengths in shape.items()]
    elif isinstance(shape, str) or not isinstance(shape, Iterable | None):
        texts = [str(shape)]
    else:
        texts = list(map(str, () if shape is None else shape))
        if shape is not None and not all(isinstance(item, str) for item in shape):
            texts = [",".join(texts)]
    shapes: dict[str, tuple[int, ...]] = {}
    for text in texts:
        name, _, lengths = (part.strip() for part in text.rpartition("="))
        parts = re.split(r"\s*[,x\u00d7]\s*", lengths.strip("()[], "))
        if not all(re.fullmatch(r"[1-9][0-9]{0,8}", part) for part in parts):
            raise InputError(
                "--shape takes an input's lengths without its batch axis, as in 224,224,3 or "
                f"image=224,224,3, not {text}."
            )
        if name in shapes:
            raise InputError("Give each input one --shape. For several inputs, use NAME=N,N...")
        shapes[name] = tuple(map(int, parts))
    return tuple(sorted(shapes.items()))


def refuse_model_options(inputs: str, batch: Batch, shape: Shape) -> None:
    """Refuse a model's options in a command without a model, which would ignore them."""
    if batch is not None:
        raise InputError(f"--batch is for {MODELS}.")
    if input_shapes(shape):
        raise InputError(f"--shape is for {MODELS}.")
    if names_arrays(inputs):
        raise InputError(f"--inputs {Path(inputs).name} is for {MODELS}.")


def _arrays_file(inputs: str) -> Path | None:
    if inputs == DEFAULT_INPUTS:
        return None
    path = Path(inputs).expanduser()
    if not names_arrays(inputs):
        raise InputError(
            f"For a saved model, --inputs takes a file from np.savez or np.save, not {inputs}."
        )
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    require_undamaged(path)
    return path.parent.resolve() / path.name


def _digest(files: list[Path]) -> str:
    digests = []
    for file in files:
        try:
            with file.open("rb") as opened:
                digests.append(hashlib.file_digest(opened, "sha256").hexdigest())
        except OSError as error:
            raise InputError(f"Cannot read {file}: {error.strerror}.") from error
    return " ".join(digests)
