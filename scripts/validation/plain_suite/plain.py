import os

from .bare import bare_case, decorated

ARMS = os.environ.get("PLAIN_SUITE_ARMS", "").split(",")


class Steady:
    params = ARMS

    def setup(self, arm: str) -> None:
        name, self.mode = arm.split()
        self.case = bare_case(name)
        self.function = decorated(self.case.step, self.mode)
        self.function(*self.case.inputs[0])

    def time_call(self, arm: str) -> None:
        self.function(*self.case.inputs[0])

    def peakmem_call(self, arm: str) -> None:
        self.function(*self.case.inputs[0])


class Tracing:
    params = [arm for arm in ARMS if not arm.endswith("eager")]  # noqa: RUF012 - asv's form

    def setup(self, arm: str) -> None:
        name, self.mode = arm.split()
        self.case = bare_case(name)

    def time_trace(self, arm: str) -> None:
        decorated(self.case.step, self.mode).get_concrete_function(*self.case.inputs[0])
