"""The mode `litert`: a saved model's concrete function, converted and run by LiteRT on the CPU."""

from __future__ import annotations

import importlib
import importlib.util
import warnings
from typing import Any, Callable

import tensorflow as tf

from tfspeedup.worker.loading.calls import Call
from tfspeedup.worker.loading.decorating import Prepared
from tfspeedup.worker.loading.loaded import LoadedSubject
from tfspeedup.worker.process.failures import Misplaced


def prepare(subject: LoadedSubject, calls: list[Call]) -> Prepared:
    """Its calls take and give arrays, as a server's would. Its first call converts it."""
    interpreter_class, threads = _interpreter_class(), int(subject.settings["threads"])
    (example,) = calls[0].args

    def converted() -> Callable[..., Any]:
        concrete = tf.function(subject.case.step).get_concrete_function(example)
        interpreter = interpreter_class(model_content=_convert(concrete), num_threads=threads)
        interpreter.allocate_tensors()
        inputs = [each["index"] for each in interpreter.get_input_details()]
        outputs = [each["index"] for each in interpreter.get_output_details()]

        def serve(batch: list[Any]) -> Any:
            for index, array in zip(inputs, batch):
                interpreter.set_tensor(index, array)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in outputs]

        def serve_as_tensorflow_would(batch: list[Any]) -> Any:
            tensors = list(map(tf.constant, serve(batch)))
            return tf.nest.pack_sequence_as(concrete.structured_outputs, tensors)

        return serve_as_tensorflow_would if subject.job["observed"] else serve

    return Prepared(converted, [Call(([t.numpy() for t in c.args[0]],), {}) for c in calls])


def _interpreter_class() -> Any:
    """Prefer LiteRT's own package, which --with can add, to the interpreter in TensorFlow."""
    if not hasattr(getattr(tf, "lite", None), "TFLiteConverter"):
        raise Misplaced("this TensorFlow has no converter for LiteRT")
    if importlib.util.find_spec("ai_edge_litert"):
        return importlib.import_module("ai_edge_litert.interpreter").Interpreter
    if not hasattr(tf.lite, "Interpreter"):
        raise Misplaced("this TensorFlow has no LiteRT interpreter. --with ai-edge-litert adds one")
    warnings.filterwarnings("ignore", "(?s).*tf.lite.Interpreter is deprecated")
    return tf.lite.Interpreter


def _convert(concrete: Any) -> bytes:
    try:
        return tf.lite.TFLiteConverter.from_concrete_functions([concrete]).convert()
    except Exception as error:
        lines = [line.partition("error: ")[2] for line in str(error).splitlines()]
        reason = next(filter(None, lines), None) or str(error).partition("\n")[0]
        raise Misplaced(f"LiteRT's converter refuses it: {reason[:300]}") from error
