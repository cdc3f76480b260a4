"""Snapshots that wait for a server, and results that wait for those before them."""

import heapq
from dataclasses import replace

import numpy as np

from ..backends import Answer
from .peer import Parcel


class Backlog:
    """Gives out the earliest snapshots first, and gives back answers in the order of the stream."""

    def __init__(self) -> None:
        self.submitted = self.collected = self.waiting = 0  # snapshots
        self._parcels: list[tuple[int, Parcel]] = []
        self._answers: dict[int, Answer] = {}

    @property
    def first(self) -> Parcel:
        return self._parcels[0][1]

    def put(self, parcel: Parcel) -> None:
        heapq.heappush(self._parcels, (parcel.start, parcel))
        self.waiting += len(parcel.x)

    def take(self, most: int) -> Parcel:
        """The earliest parcel, cut down to `most` snapshots or, if it is small, joined to more."""
        parcel = self._pop(most)
        parts, count = [parcel.x], len(parcel.x)
        while 2 * len(parcel.x) <= most and count < most and self._parcels:
            after = self.first
            if after.job is not parcel.job or after.rerouted != parcel.rerouted:
                break
            if after.start != parcel.start + count:
                break
            parts.append(self._pop(most - count).x)
            count += len(parts[-1])
        return parcel if len(parts) == 1 else replace(parcel, x=np.concatenate(parts))

    def finish(self, parcel: Parcel, answer: Answer) -> None:
        self._answers[parcel.start] = answer

    def collect(self) -> list[Answer]:
        ready = []
        while self.collected in self._answers:
            ready.append(self._answers.pop(self.collected))
            self.collected += len(ready[-1].result)
        return ready

    def _pop(self, most: int) -> Parcel:
        _, parcel = heapq.heappop(self._parcels)
        self.waiting -= len(parcel.x)
        if len(parcel.x) <= most:
            return parcel
        self.put(replace(parcel, start=parcel.start + most, x=parcel.x[most:]))
        return replace(parcel, x=parcel.x[:most])
