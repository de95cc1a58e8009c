"""A container's limits, from files as each version of cgroups lays them out."""

import pytest
from support import write_files

from tfspeedup.environments import container, machine

GIB = 2**30
VERSION_2 = {
    "membership": "0::/pod/job\n",
    "pod/cpu.max": "50000 100000",
    "pod/job/cpu.max": "max 100000",
    "pod/job/memory.max": str(2 * GIB),
    "pod/job/memory.current": str(2 * GIB),
    "pod/job/memory.stat": f"active_file 0\ninactive_file {GIB // 8}",
}
VERSION_1 = {
    "membership": "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n",
    "cpu,cpuacct/cpu.cfs_quota_us": "100000",
    "cpu,cpuacct/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": str(2 * GIB),
    "memory/memory.usage_in_bytes": str(2 * GIB - GIB // 8),
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2])
def test_a_containers_limits_bound_the_machine(tmp_path, monkeypatch, files):
    write_files(tmp_path, files)
    monkeypatch.setattr(container, "MOUNT", tmp_path)
    monkeypatch.setattr(container, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda pid: set(range(64)), raising=False)
    assert machine.usable_cores() == [0]
    assert (machine.total_memory.__wrapped__(), machine.free_memory()) == (2 * GIB, GIB // 8)
