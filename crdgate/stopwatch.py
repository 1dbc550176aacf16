"""Where a run's time went. It stays out of the report, which is the same on every run."""

import time


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._started = self._last = time.monotonic()

    def lap(self, step: str) -> None:
        """Counts the time since the last lap for this step."""
        last, self._last = self._last, time.monotonic()
        self.seconds[step] = self.seconds.get(step, 0) + self._last - last

    def elapsed(self) -> float:
        return time.monotonic() - self._started
