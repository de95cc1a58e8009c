"""Applies a configuration's named settings, and checks that the subject runs under them."""

from __future__ import annotations

import gc
import os
import sys

import tensorflow as tf

from tfspeedup.records.configs import CPU_JIT, PASSES, is_variable
from tfspeedup.tf import runtime
from tfspeedup.worker.process.failures import Skip

# TensorFlow's options for these say the opposite.
DISABLING = {"grappler": "disable_meta_optimizer", "model_pruning": "disable_model_pruning"}


def apply_config(config: dict[str, str]) -> None:
    """Call it before the runtime starts, which fixes the pools."""
    if "threads" in config:
        tf.config.threading.set_intra_op_parallelism_threads(int(config["threads"]))
    if at_once := config.get("op_threads") or config.get("threads"):
        tf.config.threading.set_inter_op_parallelism_threads(int(at_once))
    if "auto_jit" in config:
        tf.config.optimizer.set_jit("autoclustering" if config["auto_jit"] == "on" else False)
    for name in config.keys() & {*PASSES, "grappler"}:
        is_set = (config[name] == "on") != (name in DISABLING)
        tf.config.optimizer.set_experimental_options({DISABLING.get(name, name): is_set})


def _count_in(variable: str) -> int:
    return int(value) if (value := os.environ.get(variable, "")).isdecimal() else 0


def settings_in_effect(config: dict[str, str], cores: int) -> dict[str, str]:
    """Read the settings back once the subject is loaded. Raise Skip if one is not as asked.

    A pass is listed only if it is not at its default.
    """
    options = tf.config.optimizer.get_experimental_options()
    switches = {"onednn": runtime.uses_onednn(), "auto_jit": bool(tf.config.optimizer.get_jit())}
    switches |= {name: options.get(name, default) for name, default in PASSES.items()}
    switches |= {name: not options.get(option) for name, option in DISABLING.items()}
    per_op = tf.config.threading.get_intra_op_parallelism_threads()
    at_once = tf.config.threading.get_inter_op_parallelism_threads()
    found = {name: "on" if is_on else "off" for name, is_on in switches.items()}
    found["threads"] = str(per_op or _count_in("TF_NUM_INTRAOP_THREADS") or cores)
    found["op_threads"] = str(at_once or _count_in("TF_NUM_INTEROP_THREADS") or cores)
    found["keras"] = _keras_in_use(is_asked="keras" in config)
    for key, wanted in config.items():
        if is_variable(key) and os.environ.get(key, "").removesuffix(f" {CPU_JIT}") != wanted:
            raise Skip(f"{key}={wanted} did not take effect: the code, or tfspeedup, sets it too")
        if not is_variable(key) and found[key] != wanted:
            raise Skip(
                f"{key}={wanted} did not take effect: with the code loaded, it is {found[key]}"
            )
    at_default = {name for name, default in PASSES.items() if switches[name] == default}
    variables = {key: value for key, value in config.items() if is_variable(key)}
    return {name: value for name, value in found.items() if name not in at_default} | variables


def _keras_in_use(is_asked: bool) -> str:
    """Name its major version. Code that imports keras itself gets Keras 3 beside tf_keras."""
    keras = sys.modules.get("keras")
    if not (keras and keras.__version__.startswith("3")):
        return "2"
    if not tf.keras.layers.Layer.__module__.startswith("tf_keras"):
        return "3"
    kinds = keras.layers.Layer, keras.optimizers.Optimizer
    made = gc.get_objects() if is_asked else ()
    return "3" if any(issubclass(type(each), kinds) for each in made) else "2"
