"""Outside programs that check their own results: how each is run, and what it must print."""

from __future__ import annotations

import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import applications
from case import HERE, SIZES, Case, installed, open_mpi


def debian_folder(pattern: str) -> Path:
    for folder in Path("/usr/lib").glob(f"*/{pattern}"):
        return folder
    sys.exit(f"ecosystem: /usr/lib has no {pattern}: run tools/setup ecosystem")


def inputs(folder: Path) -> dict[str, str]:
    return {path.name: path.read_text() for path in folder.glob("*.dat")}


def netpipe(build: Path) -> Iterator[Case]:
    """It is written for two ranks. Its -z hangs on MPICH too: it takes -1 for MPI_ANY_SOURCE."""
    modes = {"plain": [], "preposted": ["-a"], "synchronous": ["-S"]}
    for name, flags in modes.items():
        command = ["NPmpich2", "-i", "-n", "20", "-u", str(1 << 22), *flags]
        yield Case(name, 2, command, r"3145729 bytes.*Integrity check passed", "check failed")


def imb(build: Path) -> Iterator[Case]:
    """Intel builds these without their checks of the data, so they show only that the calls end."""
    for name in ("IMB-MPI1", "IMB-NBC", "IMB-RMA"):
        command = [installed("intel") / "bin" / name, "-msglog", "0:18", "-iter", "5"]
        for ranks in SIZES:
            success = r"(?s)\n +262144 .*All processes entering MPI_Finalize"
            yield Case(name, ranks, [*command, "-npmin", str(ranks)], success)


def scalapack(build: Path, mpi: str = "mpich") -> Iterator[Case]:
    """Most programs pass over the grids that are too large for the job. The others need 4 ranks.

    On a 2 x 2 grid, the ranks of three programs can part ways in the condition estimates and hang,
    on Open MPI too (issue 121 of Reference-ScaLAPACK/scalapack). They run without those.
    """
    folder = debian_folder(f"scalapack/{mpi}-tests")
    shipped = inputs(folder) | inputs(folder / "PBLAS")
    shorter = {n: re.sub(r"(?m)^T(?=\s.*Test Cond)", "F", text) for n, text in shipped.items()}
    failure = r"FAILED(?!  SKIPPED)|\bFailed|[1-9]\d* tests completed and failed"
    failure += r"|\|  P\w+ +\d+ +\d+ +[1-9]"  # a row of PBLAS's table: all, passed, failed
    for program in sorted([*folder.glob("x[sdcz]*"), *folder.glob("PBLAS/?pb?tst")]):
        name = program.name
        success = r"[1-9]\d* tests completed and passed"
        if name.endswith("tst"):
            success = r"(?s)\|  P\w+ +\d+ +[1-9].*End of Tests"
        elif name.endswith(("svd", "hseqr")):
            success = r"(?s)Passed.*End of tests" if name.endswith("svd") else "PASSED"
        for ranks in (4,) if name.endswith(("sep", "svd", "evr", "tst", "evc")) else SIZES:
            files = shorter if ranks == 4 and name in ("xslu", "xsllt", "xdllt") else shipped
            figures = r"\d+ tests (completed|skipped).*|\|  P\w+( +\d+)+"
            yield Case(name, ranks, [program], success, failure, files=files, figures=figures)


def blacs(build: Path) -> Iterator[Case]:
    """The inputs' grids need 4 ranks; smaller jobs get a row and a column. The auxiliary tests need
    2, and end by testing BLACS_ABORT."""
    folder = debian_folder("scalapack/mpich-tests/BLACS")
    for ranks in SIZES:
        files = inputs(folder)
        if ranks < 4:
            grids = f"2\n1 {ranks}\n{ranks} 1\n"
            files = {n: re.sub(r"(?s)\d+ +Number of grids.*", grids, t) for n, t in files.items()}
        if ranks == 1:
            files["bt.dat"] = re.sub(r"'T'( +Run AUX)", r"'F'\1", files["bt.dat"])
        success = r"(?s)DOUBLE COMPLEX AMN TESTS: [^\n]*PASSED.*"
        success += "killed other procs" if ranks > 1 else "NO FAILURES"
        failure = r"[1-9]\d* FAILED|^ *FAILED"
        for name in ("xCbtest", "xFbtest"):
            yield Case(name, ranks, [folder / name], success, failure, 255 * (ranks > 1), files)


# The sizes at which OpenCoarrays' tests are meant to run. The first match counts.
COARRAY_SIZES = {
    "image_fail*": (),  # they need a job to outlive one of its ranks
    "issue-488-*": (),  # it fails in reading a value, on MPICH too
    "increment_my_neighbor": (1, 2),  # it fails at 4, on MPICH too
    "issue-493-*": (8,),
    "sync_team": (8,),
    "team_number": (8,),
    "issue-515-*": (2,),
    "issue-552-*": (2,),
    "*sendget_convert_*": (4,),
    "*event_post*": (4,),
    "issue-422-send-get": (4,),
    "strided_sendget": (4,),
    "sync_image_ring_*": (4,),
    "co_*": SIZES,
    "register_*": SIZES,
    "atomics": SIZES,
    "coarray_*": SIZES,
    "*": (2, 4),
}


def coarrays(build: Path, mpi: str = "mpich") -> Iterator[Case]:
    folder = debian_folder(f"open-coarrays/{mpi}/bin/OpenCoarrays-*-tests")
    for program in sorted(folder.iterdir()):
        sizes = next(sizes for name, sizes in COARRAY_SIZES.items() if fnmatch(program.name, name))
        for ranks in sizes:
            yield Case(program.name, ranks, [program], "(?i)test passed", "(?i:test failed)")


def hdf5(build: Path, mpi: str = "mpich") -> Iterator[Case]:
    """Debian has no tests of its parallel HDF5, so this builds one."""
    program = build / f"ecosystem-hdf5-{mpi}"
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", f"hdf5-{mpi}"], text=True)
    command = [f"mpicc.{mpi}", "-O1", f"-I{HERE.parent}", HERE / "hdf5.c", "-o", program]
    subprocess.run([*command, *flags.split()], check=True)
    for layout in ("contiguous", "chunked", "compressed"):
        for ranks in SIZES:
            yield Case(layout, ranks, [program, layout], "all values are right")


def mpi4py(build: Path) -> Iterator[Case]:
    return mpi4py_in(installed("mpi4py") / "bin/python")


def mpi4py_in(python: Path) -> Iterator[Case]:
    script = ["-B", "-m", "mpi4py", HERE / "with_mpi4py.py"]
    for ranks in SIZES:
        for name in ("objects", "buffers", "files", "windows"):
            yield Case(name, ranks, [python, *script, name], f"{name}: right")
        command = [python, "-B", "-m", "mpi4py.futures", script[-1], "futures", str(ranks)]
        yield Case("futures", ranks, command, "futures: right")
        yield Case(
            f"futures-spawning-{ranks}", 1, [python, *script, *command[-2:]], "futures: right"
        )


def compared(cases: Iterator[Case], launcher: str | Path = "mpirun.openmpi") -> Iterator[Case]:
    return (replace(case, peer=open_mpi(launcher)) for case in cases)


def mpi4py_on_openmpi4(build: Path) -> Iterator[Case]:
    """With threads, Open MPI 4 has no way to create a window in a world of one."""
    for case in compared(mpi4py_in(Path("/usr/bin/python3"))):
        yield replace(case, peer=None) if (case.name, case.ranks) == ("windows", 1) else case


def mpi4py_on_openmpi5(build: Path) -> Iterator[Case]:
    prefix = installed("mpi4py-openmpi")
    return compared(mpi4py_in(prefix / "bin/python"), prefix / "bin/mpiexec")


PARTS: dict[str, Callable[[Path], Iterator[Case]]] = {
    "netpipe": netpipe,
    "imb": imb,
    "hdf5": hdf5,
    "mpi4py": mpi4py,
    "coarrays": coarrays,
    "blacs": blacs,
    "scalapack": scalapack,
    "lammps": lambda build: compared(applications.lammps()),
    "gromacs": lambda build: compared(applications.gromacs(build)),
    "espresso": lambda build: compared(applications.espresso()),
    "hpcc": lambda build: compared(applications.hpcc()),
    "hdf5-openmpi": lambda build: compared(hdf5(build, "openmpi")),
    "mpi4py-openmpi": mpi4py_on_openmpi4,
    "mpi4py-openmpi5": mpi4py_on_openmpi5,
    "coarrays-openmpi": lambda build: coarrays(build, "openmpi"),
    "scalapack-openmpi": lambda build: compared(scalapack(build, "openmpi")),
}
