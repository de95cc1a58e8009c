"""Reads a CONFIG, such as `onednn=off,threads=1`, and makes it part of an environment."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from tfspeedup.environments.environment import Environment
from tfspeedup.environments.overlays import installed_in, with_requirements
from tfspeedup.errors import InputError, Notify, did_you_mean
from tfspeedup.records.configs import (
    CPU_JIT,
    DEFAULT_CONFIG,
    PASSES,
    Config,
    config_text,
    is_variable,
)
from tfspeedup.worker.package_names import HOLDS_TENSORFLOW

MOST_THREADS = 1024
SWITCHES = ("onednn", "grappler", "auto_jit", *PASSES)
COUNTS = ("threads", "op_threads")
STATES = dict.fromkeys(["on", "true", "1"], "on") | dict.fromkeys(["off", "false", "0"], "off")


def parse_config(text: str | None) -> Config:
    """Raise InputError unless it is `default`, or KEY=VALUE pairs that are joined by commas."""
    if text is None or text.strip() == DEFAULT_CONFIG:
        return ()
    found: dict[str, str] = {}
    # A variable's value may hold commas of its own.
    for pair in re.split(r",(?=\s*[\w-]+\s*=)", text.strip().rstrip(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (equals and key and pair.isprintable()):
            raise InputError(
                "A configuration is `default`, or KEY=VALUE pairs joined by commas, as in "
                f"onednn=off,threads=1. {text!r} is neither."
            )
        if key in found:
            raise InputError(f"The configuration {text} sets {key} twice.")
        found[key] = value if is_variable(key) else _named_value(key, value.lower())
    return tuple(found.items())


def _named_value(key: str, value: str) -> str:
    known = (*SWITCHES, *COUNTS, "keras")
    if key not in known:
        hint = did_you_mean(key.lower(), known) or f" There are {', '.join(known)}."
        raise InputError(f"There is no setting {key}.{hint} A key in capitals is a variable.")
    if key in SWITCHES and value in STATES:
        return STATES[value]
    if key in COUNTS and re.fullmatch(r"[0-9]{1,4}", value) and 1 <= int(value) <= MOST_THREADS:
        return str(int(value))
    if key == "keras" and value in ("2", "3"):
        return value
    counts = dict.fromkeys(COUNTS, f"a number from 1 to {MOST_THREADS}")
    wanted = {**counts, "keras": "2 or 3"}.get(key, "on or off")
    raise InputError(f"The setting {key} is {wanted}, not {value!r}.")


def parse_configs(texts: Sequence[str]) -> list[Config]:
    """The first is what the others are compared with, so `default` comes first if it is there."""
    distinct = {frozenset(config): config for config in map(parse_config, texts)}
    return sorted(distinct.values(), key=bool) or [()]


def configured(environment: Environment, config: Config, notify: Notify) -> Environment:
    """Add what must be there before TensorFlow is imported. Workers apply the other settings."""
    if not config:
        return environment
    settings = dict(config)
    variables = {key: value for key, value in config if is_variable(key)}
    if "onednn" in settings:
        variables["TF_ENABLE_ONEDNN_OPTS"] = str(int(settings["onednn"] == "on"))
    if settings.get("auto_jit") == "on":
        flags = variables.get("TF_XLA_FLAGS", os.environ.get("TF_XLA_FLAGS", ""))
        variables["TF_XLA_FLAGS"] = f"{flags} {CPU_JIT}".strip()
    if "keras" in settings:
        versions = installed_in(environment.python).versions
        is_legacy = settings["keras"] == "2" and not versions.get("keras", "").startswith("2.")
        variables["TF_USE_LEGACY_KERAS"] = str(int(is_legacy))
        if is_legacy and not {"tf-keras", "tf-keras-nightly"} & versions.keys():
            tensorflow = next((v for n, v in versions.items() if HOLDS_TENSORFLOW.fullmatch(n)), "")
            series = ".".join(tensorflow.split(".")[:2])
            added = with_requirements(environment, [f"tf_keras=={series}.*"], notify)
            # The package is part of the configuration, and makes no other build of the release.
            environment = replace(added, contents=environment.contents)
    label = f"{environment.label} [{config_text(config)}]"
    return replace(environment.with_variables(variables), label=label, config=config)
