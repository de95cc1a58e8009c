"""Gives Keras's layers first weights that are the same under every version of Keras."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from tfspeedup.tf.hooks import wrap


def use_same_weights() -> None:
    """Replace each random initializer. The numbers depend on the shape, and how often it came."""
    made: Counter[tuple[int, ...]] = Counter()

    def add_weight(original: Callable[..., Any], layer: Any, *args: Any, **kwargs: Any) -> Any:
        is_random = hasattr(
            tf.keras.initializers.get(kwargs.get("initializer", "he_normal")), "seed"
        )
        if is_random and kwargs.get("shape"):
            lengths = tuple(map(int, kwargs["shape"]))
            made[lengths] += 1
            drawn = np.random.RandomState([made[lengths], *lengths]).standard_normal(lengths)
            values = drawn / math.sqrt(math.prod(lengths[:-1]))
            kwargs["initializer"] = lambda shape, dtype=None: tf.constant(values, dtype)
        return original(layer, *args, **kwargs)

    wrap(tf.keras.layers.Layer, "add_weight", add_weight)
