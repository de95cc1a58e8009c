"""How the engine tells a display what it is doing."""


class Progress:
    """This one shows nothing."""

    def notify(self, message: str) -> None:
        pass

    def plan(self, steps: int) -> None:
        """Announce this many further steps. A step is one arm's trial or round."""

    def begin(self, activity: str) -> None:
        pass

    def advance(self, steps: int) -> None:
        pass
