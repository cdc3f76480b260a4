"""Real-time pacing for a source, in steps far shorter than its buffers."""

import time

STEP_S = 0.005
LONGEST_WAIT_S = 0.1  # so that a slow stream still stops promptly
STALL_S = 0.5  # further behind, it carries on at the right pace instead of racing to catch up


class Pace:
    def __init__(self, samp_rate: float) -> None:
        self._rate = samp_rate
        self.start(0)

    def start(self, position: int) -> None:
        """The sample with this index is due now."""
        self._epoch_s = time.monotonic() - position / self._rate

    def samples_due(self, position: int) -> int:
        """How many may follow the `position` samples sent so far, after a short wait."""
        rate = self._rate
        wait_s = self._epoch_s + position / rate + max(STEP_S, 1 / rate) - time.monotonic()
        time.sleep(min(max(wait_s, 0.0), LONGEST_WAIT_S))
        self._epoch_s += max(0.0, -wait_s - STALL_S)
        return max(0, int((time.monotonic() - self._epoch_s) * rate) - position)
