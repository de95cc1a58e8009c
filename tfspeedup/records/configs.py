"""What a configuration is, for the host and for workers."""

from __future__ import annotations

Config = tuple[tuple[str, str], ...]
"""Named settings and environment variables, with their values. The default has none."""
DEFAULT_CONFIG = "default"
# On a CPU, TensorFlow ignores its own switch for auto_jit without this flag.
CPU_JIT = "--tf_xla_cpu_global_jit"
# Grappler's passes, by the names of tf.config.optimizer, and whether each runs by default.
PASSES = {
    "arithmetic_optimization": True,
    "auto_mixed_precision": False,
    "auto_mixed_precision_onednn_bfloat16": False,
    "constant_folding": True,
    "debug_stripper": False,
    "dependency_optimization": True,
    "function_optimization": True,
    "implementation_selector": True,
    "layout_optimizer": True,
    "loop_optimization": True,
    "model_pruning": True,
    "pin_to_host_optimization": False,
    "remapping": True,
    "scoped_allocator_optimization": False,
    "shape_optimization": True,
}


def is_variable(key: str) -> bool:
    return key.isupper() and key.isidentifier() and key.isascii()


def config_text(config: Config) -> str:
    return ",".join(map("=".join, config)) or DEFAULT_CONFIG
