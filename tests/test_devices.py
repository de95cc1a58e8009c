"""The GPU's path, as far as a second logical CPU can take it."""

import pytest
from support import cli

from tfspeedup.commands.device_check import verify_device
from tfspeedup.engine.progress import Progress
from tfspeedup.engine.session import Settings


def test_placement_is_verified_on_a_second_logical_cpu():
    checks = verify_device("2.22.0", Settings(device="cpu:1", span_s=0), Progress())
    *placement, (_, clock) = checks
    assert [passed for passed, _ in placement] == [True] * 4
    assert "on CPU:0, not on cpu:1" in placement[-1][1]
    assert "of a call that fetches its result" in clock


@pytest.mark.parametrize("arguments", [["run", "--device", "gpu"], ["verify-gpu"]])
def test_asking_for_an_absent_gpu_is_an_error(arguments):
    output = cli(*arguments, status=2, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert "Cannot measure on a GPU" in output
