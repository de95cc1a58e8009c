"""The order of turns, with workers that only note what they are asked."""

from types import SimpleNamespace

from tfspeedup.engine.session import Settings
from tfspeedup.engine.timing.heat import MAX_TURNS, TURNS, Heat
from tfspeedup.engine.worker import WorkerError
from tfspeedup.observations import Failure
from tfspeedup.records import Arm

COLD = {"first_call_s": 1, "trace_s": 0, "autograph_s": 0, "calls_left": None, "inputs": 1}


class NotingWorker:
    subject = SimpleNamespace(is_built_in=True)

    def __init__(self, install, mode, log, seconds):
        self.arm, self.log, self.seconds = Arm(install=install, mode=mode), log, seconds

    load = close = kill = lambda self: None

    def ask(self, request, **arguments):
        if request == "block":
            self.log.append((self.arm.mode, self.arm.install))
            return {"seconds": self.seconds(self.arm, len(self.log))}
        return COLD | {"alike": True} if request == "start" else {}


def run_heat(seconds=lambda arm, count: 1e-3):
    log = []
    modes = ("eager", "graph", "xla")
    workers = [NotingWorker(side, mode, log, seconds) for side in "ab" for mode in modes]
    heat = Heat(workers, 0, 0)
    list(heat.start(on_gpu=False))
    log.clear()
    while heat.wants_turn(Settings(span_s=0, turns_budget_s=1000)):
        heat.take_turn()
    heat.collect()
    return [worker.arm for worker in workers], [log[i : i + 6] for i in range(0, len(log), 6)]


def test_each_order_is_followed_by_its_reverse_and_a_modes_sides_are_neighbours():
    _, turns = run_heat()
    assert len(turns) == TURNS
    assert [turn[::-1] for turn in turns[::2]] == turns[1::2]
    assert len(set(map(tuple, turns[::2]))) > 1
    assert all([m for m, _ in turn[::2]] == [m for m, _ in turn[1::2]] for turn in turns)


def test_noise_buys_more_turns_up_to_a_limit():
    _, turns = run_heat(lambda arm, count: 1e-3 * (1 + count * count % 7))
    assert len(turns) == MAX_TURNS


def test_an_arm_that_fails_midway_leaves_the_others_paired():
    def seconds(arm, count):
        if (arm.install, arm.mode) == ("b", "xla") and count > 30:
            raise WorkerError(Failure(kind="crashes", reason="gone"))
        return 1e-3

    (*others, failed), _ = run_heat(seconds)
    assert (failed.status, failed.samples) == ("failed", [])
    assert [len(arm.samples[0].blocks) for arm in others] == [TURNS] * 5
