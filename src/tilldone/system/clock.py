"""A clock that stands still while the machine sleeps or this process is frozen.

No clock of the system does both: the monotonic one runs on while a process is stopped or its
container is paused. So a thread reads this clock several times a second, and a long gap between
two readings is time in which nothing here could run.
"""

import threading
import time

PULSE_SECONDS = 0.25
LONGEST_GAP_SECONDS = 2.0  # a busy machine may hold a thread up for a while, but hardly for longer


class _AwakeClock:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pulse: threading.Thread | None = None
        self._read_at = time.monotonic()
        self._seconds = 0.0

    def read(self) -> float:
        with self._lock:
            now = time.monotonic()
            if now - self._read_at <= LONGEST_GAP_SECONDS:
                self._seconds += now - self._read_at
            self._read_at = now
            if self._pulse is None:
                self._pulse = threading.Thread(target=self._beat, name="clock", daemon=True)
                self._pulse.start()
            return self._seconds

    def _beat(self) -> None:
        while True:
            time.sleep(PULSE_SECONDS)
            self.read()


_CLOCK = _AwakeClock()


def awake() -> float:
    """Return the seconds that this process has been able to run. Only differences mean anything.

    Use it in place of `time.monotonic` for every limit and timeout.
    """
    return _CLOCK.read()


class SleepMeter:
    """Measures how much of the time of day has passed in sleep."""

    def __init__(self) -> None:
        self._behind = time.time() - awake()

    def take(self) -> float:
        """Return the seconds slept since the last call, or since the meter was made."""
        before = self._behind
        self._behind = time.time() - awake()
        slept = self._behind - before
        if slept < LONGEST_GAP_SECONDS / 2:  # the two clocks drift a little
            return 0
        return round(slept, 3)
