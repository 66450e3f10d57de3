"""Installs the other MPIs, and knows how to build and start a program under each."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

BENCH = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft"
PACKAGES = {
    "mpich": "mpich=5",
    "openmpi": "openmpi=5",
    "intel": "impi_rt",
    "mpi4py": "mpi4py numpy mpich=5",  # for tests/ecosystem
    "neuron-mpich": "neuron=9.0=mpi_mpich* mpich=5",
    "neuron-openmpi": "neuron=9.0=mpi_openmpi* openmpi=5",
}
SECONDS = 300


def installed(name: str) -> Path:
    """The prefix of a peer from conda-forge."""
    prefix = CACHE / name
    if not (prefix / "bin/mpiexec").exists():
        if not shutil.which("micromamba"):
            sys.exit("install micromamba, which fetches the other MPIs from conda-forge")
        command = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run([*command, *PACKAGES[name].split()], check=True)
    return prefix


@dataclass(frozen=True)
class Contestant:
    """One MPI with one set of options."""

    name: str
    launcher: list[str]
    abi: str  # "mpich", "debian" or "openmpi": which binary it runs
    environment: dict[str, str] = field(default_factory=dict)
    bound: list[str] = field(default_factory=list)  # flags when each rank has a core
    crowded: list[str] = field(default_factory=list)  # and when not

    def variant(self, name: str, *flags: str, **settings: str) -> Contestant:
        environment = self.environment | settings
        return replace(self, name=name, launcher=[*self.launcher, *flags], environment=environment)

    def run(self, ranks: int, program: Path, *arguments: str) -> str:
        placement = self.crowded if ranks > len(os.sched_getaffinity(0)) else self.bound
        command = [*self.launcher, *placement, "-n", str(ranks), str(program), *arguments]
        result = subprocess.run(
            command,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        if result.returncode:
            sys.exit(f"bench: {' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result.stdout


def compile_for(abi: str, source: str, build: Path) -> Path:
    """Builds a program of this folder. Weft runs the very binary that MPICH and Intel MPI run."""
    program = build / "bench" / f"{Path(source).stem}-{abi}"
    inputs = [BENCH / source, *BENCH.glob("*.h")]
    if program.exists() and all(program.stat().st_mtime > path.stat().st_mtime for path in inputs):
        return program
    program.parent.mkdir(exist_ok=True)
    words = ["-O2", "-w", str(BENCH / source), "-o", str(program)]
    if abi == "debian":
        subprocess.run(["mpicc.mpich", *words], check=True)
    else:
        prefix = installed(abi)
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib"]
        subprocess.run(["cc", *words, *paths, "-lmpi"], check=True)
    return program


def weft(build: Path) -> Contestant:
    return Contestant("Weft", [str(build.resolve() / "bin/mpiexec")], "mpich")


def mpich() -> Contestant:
    prefix = installed("mpich")
    environment = {"LD_LIBRARY_PATH": f"{prefix}/lib"}
    return Contestant(
        "MPICH 5", [f"{prefix}/bin/mpiexec"], "mpich", environment, ["-bind-to", "core"]
    )


def debian_mpich() -> Contestant:
    return Contestant("MPICH (Debian)", ["mpiexec.mpich"], "debian", {}, ["-bind-to", "core"])


def open_mpi() -> Contestant:
    prefix = installed("openmpi")
    environment = {
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    }
    crowded = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    launcher = [f"{prefix}/bin/mpiexec"]
    return Contestant("Open MPI", launcher, "openmpi", environment, ["--bind-to", "core"], crowded)


def intel_mpi() -> Contestant:
    prefix = installed("intel")
    environment = {
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "I_MPI_ROOT": str(prefix),
        "I_MPI_FABRICS": "shm",
    }
    return Contestant("Intel MPI", [f"{prefix}/bin/mpiexec"], "mpich", environment)


def preloaded(peer: Contestant, name: str) -> Contestant:
    """For a prebuilt program whose RPATH names another MPI of the same ABI."""
    return peer.variant(peer.name, "-genv", "LD_PRELOAD", f"{installed(name)}/lib/libmpi.so.12")


def on_one_host() -> list[Contestant]:
    """Which of Open MPI's ways of copying is best depends on the machine, so both take part."""
    tuned = "--mca pml ob1 --mca btl sm,self --mca coll_xhc_priority 100".split()
    return [
        mpich(),
        debian_mpich(),
        open_mpi(),
        open_mpi().variant("Open MPI, tuned", *tuned, "--mca", "smsc", "^cma"),
        open_mpi().variant("Open MPI, tuned, CMA", *tuned),
        intel_mpi(),
    ]
