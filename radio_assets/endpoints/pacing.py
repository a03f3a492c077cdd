"""When the next request may start. All threads share one, so a rate limit holds them all back."""

import threading
import time


class Pacer:
    def __init__(self, per_minute: float | None) -> None:
        self._gap = 60 / per_minute if per_minute else 0.0
        self._next, self._lock = 0.0, threading.Lock()
        self.stopped = threading.Event()

    def hold(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)

    def wait(self) -> bool:
        """False if the work was stopped meanwhile."""
        while not self.stopped.is_set():
            with self._lock:
                if (left := self._next - time.monotonic()) <= 0:
                    self._next = time.monotonic() + self._gap
                    return True
            self.stopped.wait(left)
        return False
