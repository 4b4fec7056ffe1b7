"""How training tells its caller where it is."""


class Progress:
    """Says nothing. The command line overrides it."""

    def start(self, stage: str, steps: int | None = None) -> None:
        pass

    def advance(self, steps: int = 1) -> None:
        pass
