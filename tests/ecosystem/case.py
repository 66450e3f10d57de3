"""One run of an outside program, and the launchers of Open MPI that it may be compared on."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "bench"))

from peers import installed  # noqa: E402

__all__ = ["HERE", "SIZES", "Case", "installed", "open_mpi"]

SIZES = (1, 2, 4)


@dataclass(frozen=True)
class Case:
    name: str
    ranks: int
    command: list[str | Path]
    success: str  # a regular expression that the output must hold
    failure: str = "FAILED"  # and one that it must not
    status: int = 0
    files: dict[str, str] = field(default_factory=dict)  # for its working directory
    report: str = ""  # a file that it writes, which counts as output
    peer: list[str] | None = None  # the launcher of the Open MPI that it was built with
    figures: str = ""  # a regular expression for the text whose numbers must be the same there
    tolerance: float = 0  # relative


def open_mpi(launcher: str | Path = "mpirun.openmpi") -> list[str]:
    flags = "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
    flags += " --mca pml ob1 --mca btl_tcp_if_include lo"
    return [str(launcher), *flags.split()]
