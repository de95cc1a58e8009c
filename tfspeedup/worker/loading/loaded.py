"""A subject that has been imported and built in this process, for one mode."""

from __future__ import annotations

import contextlib
import dataclasses
import importlib
import json
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf

from tfspeedup.modes import RUNNERS, function_options
from tfspeedup.tf import runtime
from tfspeedup.tf.tf_functions import is_saved_graph, is_tf_function
from tfspeedup.worker.api import Case
from tfspeedup.worker.loading import decorating, in_place, loader, seeds, written
from tfspeedup.worker.loading.calls import Calls
from tfspeedup.worker.loading.model_case import model_case
from tfspeedup.worker.loading.model_files import is_saved_model
from tfspeedup.worker.loading.same_weights import use_same_weights
from tfspeedup.worker.loading.variables import stopping_at_new_variables
from tfspeedup.worker.observing.counters import TraceCounters
from tfspeedup.worker.process import pinning as threads
from tfspeedup.worker.process.channel import Message
from tfspeedup.worker.process.configuring import apply_config, settings_in_effect
from tfspeedup.worker.process.devices import Device
from tfspeedup.worker.timing.memory import MemoryGauge


class LoadedSubject:
    def __init__(self, job: Message) -> None:
        self.job = job
        source = Path(job["target"]["source"])
        self.source_folder = source.parent if source.is_absolute() else Path.cwd()
        self.is_model: bool = job["target"]["is_model"]
        self._scopes = contextlib.ExitStack()
        self._placement: Message | None = job["placement"]
        self._edit: in_place.SourceEdit | None = None
        self._as_edited: Any = None
        """What a caller calls, in a mode whose decorator is in the source."""
        self._is_inside_layer = False
        self._runner = RUNNERS.get(job["mode"].partition("+")[0])

    def load(self) -> Message:
        job = self.job
        sys.dont_write_bytecode = True  # the user's folders stay as they are
        os.environ["TFSPEEDUP_SCRATCH"] = job["scratch"]
        if job["cluster"]:
            os.environ["TF_CONFIG"] = json.dumps(job["cluster"])
        threads.prepare_pools(threads.in_lane(job["layout"], job["lane"]))
        apply_config(job["config"])
        self.device = Device(job["device"], job["replicas"])
        self.counters = TraceCounters()
        seeds.seed_everything()
        if job["same_weights"]:
            use_same_weights()
        self.memory = MemoryGauge()
        self._scopes.enter_context(self.device.scope())
        self.module = ModuleType("saved_model") if self.is_model else self._import_source()
        tf.keras.layers.Layer  # noqa: B018 - Keras loads lazily, and must not do so on the clock
        if file := getattr(self.module, "__file__", None):
            self.source_folder = Path(file).parent
        self._mode = decorating.enter_mode("eager" if self._runner else job["mode"])
        self._written: written.Written | None = None
        case, facts = self._model_case() if self.is_model else self._python_case()
        if facts["saved_graph"] and job["mode"] == "graph":
            case = dataclasses.replace(case, decorated=True)
        self.case = case
        self.calls = Calls(case.inputs, case.step)
        next(iter(self.calls))
        runtime.start()
        cores = job["layout"].get("pool_size") or len(job["layout"]["pool_cores"])
        self.settings = settings_in_effect(job["config"], cores)
        expected = case.traces
        return {
            "settings": self.settings,
            "expected_traces": expected
            if expected is None or isinstance(expected, int)
            else expected.get(job["mode"]),
            "decorates_itself": case.decorated,
            "written": self._written and self._written.mode,
            **facts,
        }

    def _import_source(self) -> ModuleType:
        with contextlib.ExitStack() as importing:
            if self.job["watch_variables"]:
                importing.enter_context(stopping_at_new_variables(self.job["fixed_variables"]))
            if self._is_edited and self._placement and self._placement["definition"]:
                decorator = tf.function(**function_options(self.job["mode"]))
                self._edit = in_place.SourceEdit(self._placement["definition"], decorator)
                importing.enter_context(self._edit.on_import())
            return loader.load_module(self.job["target"]["source"])

    @property
    def _is_edited(self) -> bool:
        return "edited" in self.job["mode"].split("+")

    def _model_case(self) -> tuple[Case, Message]:
        target = self.job["target"]
        case, inputs = model_case(target)
        return case, {"saved_graph": is_saved_model(Path(target["source"])), "model_inputs": inputs}

    def _python_case(self) -> tuple[Case, Message]:
        target = self.job["target"]
        case = loader.build_case(self.module, target, self._mode)
        if target["inputs"] is None:
            return case, {"saved_graph": False}
        if is_saved_graph(graph := case.step):
            # tf.function cannot read the parameters of every kind of loaded object.
            case = dataclasses.replace(case, step=written.forwarding_to(graph))
            return case, {"saved_graph": True}
        if not self._placement:
            step, self._written = written.undecorate(self.module, target["function"], case.step)
            return dataclasses.replace(case, step=step), {"saved_graph": False}
        step, facts = self._as_callers_reach_it(case.step, self._placement)
        return dataclasses.replace(case, step=step), {"saved_graph": False, **facts}

    def _as_callers_reach_it(self, function: Any, placement: Message) -> tuple[Any, Message]:
        """Return what a caller calls. For a layer's `call` that is the layer, which builds it."""
        dotted, layer = self.job["target"]["function"], in_place.layer_behind(function)
        # The source of a live function is never imported, and so cannot be edited.
        if self._is_edited and (not self._edit or self._edit.is_made):
            self._as_edited = function if layer is None else layer
            is_traced = is_tf_function(function) and function.experimental_get_tracing_count() > 0
            is_traced |= getattr(function, "__name__", None) in self.counters.traced_names
            return self._as_edited, {"is_traced_on_import": is_traced}
        step, self._written = written.undecorate(self.module, dotted, function)
        facts = {
            "definition": in_place.definition_of(
                step, dotted.rpartition(".")[2], self.source_folder
            ),
            "is_layer_call": layer is not None,
        }
        if layer is None:
            return step, facts
        if self._written:
            vars(layer)["call"] = step
        self._is_inside_layer = self._is_edited or placement["inside_layer"]
        return layer, facts

    def prepare(self) -> decorating.Prepared:
        if self._as_edited is not None:
            return decorating.Prepared(lambda: self._as_edited, self.calls)
        prepared = decorating.prepare(
            self._mode, self.case, self.calls, self._written, self._is_inside_layer
        )
        if not self._runner:
            return prepared
        return importlib.import_module(self._runner.module).prepare(self, list(prepared.calls))
