"""Snapshots that wait for a server, and results that wait for those before them."""

import heapq
from dataclasses import replace

import numpy as np

from ..backends import Answer
from .peer import Piece


class Backlog:
    """Gives out the earliest snapshots first, and gives back answers in the order of the stream."""

    def __init__(self) -> None:
        self.submitted = self.collected = self.waiting = 0  # snapshots
        self._pieces: list[tuple[int, Piece]] = []
        self._answers: dict[int, Answer] = {}

    @property
    def first(self) -> Piece:
        return self._pieces[0][1]

    def put(self, piece: Piece) -> None:
        heapq.heappush(self._pieces, (piece.start, piece))
        self.waiting += len(piece.x)

    def take(self, most: int) -> Piece:
        """The earliest piece, cut down to `most` snapshots or, if it is small, joined to more."""
        piece = self._pop(most)
        parts, count = [piece.x], len(piece.x)
        while 2 * len(piece.x) <= most and count < most and self._pieces:
            after = self.first
            if after.job is not piece.job or after.rerouted != piece.rerouted:
                break
            if after.start != piece.start + count:
                break
            parts.append(self._pop(most - count).x)
            count += len(parts[-1])
        return piece if len(parts) == 1 else replace(piece, x=np.concatenate(parts))

    def finish(self, piece: Piece, answer: Answer) -> None:
        self._answers[piece.start] = answer

    def collect(self) -> list[Answer]:
        ready = []
        while self.collected in self._answers:
            ready.append(self._answers.pop(self.collected))
            self.collected += len(ready[-1].result)
        return ready

    def _pop(self, most: int) -> Piece:
        _, piece = heapq.heappop(self._pieces)
        self.waiting -= len(piece.x)
        if len(piece.x) <= most:
            return piece
        self.put(replace(piece, start=piece.start + most, x=piece.x[most:]))
        return replace(piece, x=piece.x[:most])
