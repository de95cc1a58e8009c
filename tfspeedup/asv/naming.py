"""The names and parameters under which results appear in asv, for benchmarks/ and the export."""

import json
from collections.abc import Sequence
from pathlib import Path

from tfspeedup.records.hardware import Machine
from tfspeedup.stats.instructions import FIRST_CALL, PER_CALL
from tfspeedup.subjects.catalogue import Workload

ENVIRONMENT_TYPE = "tensorflow"
# Each release runs on whichever Python it supports. The records hold the exact version.
PYTHON = "3"
# asv files results under each value of this variable apart.
CONFIG_VARIABLE = "TFSPEEDUP_CONFIG"
DEVICES = ("cpu", "gpu")
HARDWARE_FIELDS = ("os", "arch", "cpu", "num_cpu", "fingerprint")
# Only costs are exported, since asv would report a rising speedup as a regression.
METRIC_OF_BENCHMARK = {
    "track_steady_state": "steady_s",
    "track_tracing": "trace_s",
    "track_first_call": "first_call_s",
    "track_trace_count": "traces",
    "track_op_count": "eager_ops",
}
# These exist only where instructions were counted, since even a skipped benchmark takes asv time.
INSTRUCTION_BENCHMARKS = {
    "track_instructions": PER_CALL,
    "track_first_call_instructions": FIRST_CALL,
}


def parameter_grid(workload: Workload, sweep: bool) -> dict[str, Sequence[object]]:
    sizes = workload.sweep if sweep else {n: [size] for n, size in workload.default_params.items()}
    forms = {"form": workload.forms} if workload.forms else {}
    return {**sizes, **forms, "mode": workload.modes, "device": DEVICES}


def machine_fields(machine: Machine) -> dict[str, str]:
    fields = {
        "machine": machine.name,
        "os": machine.os,
        "arch": machine.arch,
        "cpu": machine.cpu,
        "num_cpu": str(machine.cores),
        "ram": f"{machine.memory_bytes // 2**30} GiB",
    }
    # A new field would split the series that asv already has for a machine of an early record.
    return fields | {"fingerprint": machine.fingerprint} if machine.threads_per_core else fields


def filed_machine(machine: Machine, asv_results: Path) -> Machine:
    """The machine under the name of its folder in asv's results.

    asv pools all that is in one folder. So the hardware that first used a name keeps it, and other
    hardware has its fingerprint added.
    """
    apart = machine.model_copy(update={"name": f"{machine.name}-{machine.fingerprint}"})
    if (asv_results / apart.name).is_dir():
        return apart
    try:
        filed = json.loads((asv_results / machine.name / "machine.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return machine
    ours = machine_fields(machine)
    is_same = isinstance(filed, dict) and all(filed.get(k) == ours.get(k) for k in HARDWARE_FIELDS)
    return machine if is_same else apart
