"""The cases whose calls are made through mpi4py: python.PATTERN. The argument is the harness."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable

import numpy
from mpi4py import MPI

harness = ctypes.CDLL(sys.argv[1])
harness.next_case.restype = ctypes.c_char_p
world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
left, right = (rank - 1) % ranks, (rank + 1) % ranks


class Case:
    """Each step fills what it sends with one value, and compares all that it receives."""

    def __init__(self, length: int) -> None:
        self.sent, self.received = numpy.zeros(length), numpy.zeros(length)
        self.steps = 0

    def write(self) -> None:
        self.sent.fill(self.steps + rank)

    def read(self, sender: int) -> None:
        if numpy.count_nonzero(self.received != self.steps + sender):
            harness.require(False)

    def pingpong(self) -> None:
        partner = rank ^ 1
        if rank < partner:
            self.write()
            world.Send(self.sent, partner)
        world.Recv(self.received, partner)
        self.read(partner)
        if rank > partner:
            self.write()
            world.Send(self.sent, partner)

    def exchange(self) -> None:
        self.write()
        MPI.Request.Waitall([world.Irecv(self.received, left), world.Isend(self.sent, right)])
        self.read(left)

    def allreduce(self) -> None:
        self.write()
        world.Allreduce(self.sent, self.received, MPI.MAX)
        self.read(ranks - 1)

    def pickled_sendrecv(self) -> None:
        self.write()
        self.received = world.sendrecv(self.sent, right, source=left)
        self.read(left)

    def pickled_allgather(self) -> None:
        self.write()
        self.received = world.allgather(self.sent)[left]
        self.read(left)

    def measure(self, step: Callable[[], None]) -> None:
        def batch(steps: int) -> None:
            try:
                for _ in range(steps):
                    self.steps += 1
                    step()
            except Exception:  # which ctypes would print and forget
                harness.require(False)
                raise

        harness.measure_batches(ctypes.CFUNCTYPE(None, ctypes.c_long)(batch))


harness.open_plan()
while name := harness.next_case():
    case = Case(ctypes.c_int.in_dll(harness, "length").value)
    case.measure(getattr(case, name.decode().split(".")[1].replace("-", "_")))
