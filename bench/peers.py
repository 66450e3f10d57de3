"""Installs the other MPIs, and knows how to build and start a program under each."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

BENCH = Path(__file__).resolve().parent
PROGRAMS = BENCH / "programs"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft"
PACKAGES = {
    "mpich": "mpich=5",
    "openmpi": "openmpi=5",
    "intel": "impi_rt",
    "mpi4py": "mpi4py numpy mpich=5",
    "mpi4py-openmpi": "mpi4py numpy openmpi=5",
    "lammps-openmpi": "lammps=2024.08.29=cpu*mpi_openmpi* openmpi=5",
    "petsc-mpich": "petsc4py petsc=3.25.6=real* mpich=5",
    "petsc-openmpi": "petsc4py petsc=3.26=real* openmpi=5",
    "nwchem-openmpi": "nwchem=7.3.1=*mpi_ts* openmpi=5",
}
SECONDS = 300
HEAP = "Weft, shared heap"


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
    abi: str  # "mpich", "standard", "debian" or "openmpi": which binary it runs
    environment: dict[str, str] = field(default_factory=dict)
    bound: list[str] = field(default_factory=list)  # flags when each rank has a core
    crowded: list[str] = field(default_factory=list)  # and when not
    unbound: list[str] = field(default_factory=list)  # and when each has several
    preload: str = ""  # its library, if a prebuilt program would find another of the same ABI

    def variant(self, name: str, *flags: str, **settings: str) -> Contestant:
        environment = self.environment | settings
        return replace(self, name=name, launcher=[*self.launcher, *flags], environment=environment)

    def under_prebuilt(self) -> Contestant:
        """For a program whose RPATH names conda-forge's MPICH."""
        if not self.preload:
            return self
        return self.variant(self.name, "-genv", "LD_PRELOAD", self.preload)

    def command(self, ranks: int, program: list[str], threads: int = 1) -> list[str]:
        if ranks * threads > len(os.sched_getaffinity(0)):
            placement = self.crowded
        else:
            placement = self.unbound if threads > 1 else self.bound
        return [*self.launcher, *placement, "-n", str(ranks), *program]

    def run(self, ranks: int, program: Path, *arguments: str, folder: str | None = None) -> str:
        command = self.command(ranks, [str(program), *arguments])
        result = subprocess.run(
            command,
            cwd=folder,
            env=os.environ | self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
        )
        if result.returncode:
            sys.exit(f"bench: {' '.join(command)} failed:\n{result.stdout}{result.stderr}")
        return result.stdout


def mpi_flags(abi: str) -> tuple[list[str], list[str]]:
    """For compiling against an MPI, and for linking with its C and Fortran libraries."""
    if abi == "debian":
        found = subprocess.check_output(["pkg-config", "--cflags-only-I", "mpich"], text=True)
        return found.split(), ["-lmpichfort", "-lmpich"]
    if abi == "standard":  # which has no Fortran library
        prefix = installed("mpich")
        paths = [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib"]
        return [f"-I{prefix}/include", "-DMPI_ABI"], [*paths, "-lmpi_abi"]
    prefix = installed(abi)
    fortran = "-lmpi_mpifh" if abi == "openmpi" else "-lmpifort"
    paths = [f"-L{prefix}/lib", f"-Wl,-rpath-link,{prefix}/lib"]
    return [f"-I{prefix}/include"], [*paths, fortran, "-lmpi"]


def build_for(abi: str, name: str, sources: list[Path], build: Path, flags: list[str]) -> Path:
    """Weft runs the very binary that MPICH and Intel MPI run."""
    program = build.resolve() / "bench" / f"{name}-{abi}"
    inputs = [*sources, *sources[0].parent.glob("*.h")]
    if program.exists() and all(program.stat().st_mtime > path.stat().st_mtime for path in inputs):
        return program
    program.parent.mkdir(exist_ok=True)
    includes, libraries = mpi_flags(abi)
    if any(source.suffix == ".f90" for source in sources):
        flags = [*flags, "-fallow-argument-mismatch"]
    # Bound lazily, a call that an MPI lacks spoils only the cases that make it.
    linking = ["-Wl,--as-needed,-z,lazy", *libraries, "-lm"]
    command = ["cc", "-w", *flags, *includes, *map(str, sources), "-o", str(program), *linking]
    subprocess.run(command, cwd=program.parent, check=True)
    return program


def compile_for(abi: str, source: str, build: Path) -> Path:
    return build_for(abi, Path(source).stem, [PROGRAMS / source], build, ["-O2"])


def weft(build: Path) -> Contestant:
    return Contestant("Weft", [str(build.resolve() / "bin/mpiexec")], "mpich")


def with_heap(weft: Contestant) -> Contestant:
    return weft.variant(HEAP, WEFT_HEAP="shared")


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
    bound, unbound = ["--bind-to", "core"], ["--bind-to", "none"]
    return Contestant("Open MPI", launcher, "openmpi", environment, bound, crowded, unbound)


def intel_mpi() -> Contestant:
    prefix = installed("intel")
    environment = {
        "LD_LIBRARY_PATH": f"{prefix}/lib",
        "PATH": f"{prefix}/bin:{os.environ['PATH']}",
        "I_MPI_ROOT": str(prefix),
        "I_MPI_FABRICS": "shm",
    }
    launcher, library = [f"{prefix}/bin/mpiexec"], f"{prefix}/lib/libmpi.so.12"
    return Contestant("Intel MPI", launcher, "mpich", environment, preload=library)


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


# Whichever of libfabric and UCX a peer was built on.
LOOPBACK = {
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
}


def over_tcp() -> list[Contestant]:
    # Open MPI's other components for windows use shared memory whatever the transport.
    apart = "--mca osc ucx --mca coll ^sm,xhc,han".split()
    apart += "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any".split()
    own = "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo".split()
    ucx = "--mca pml ucx --mca btl self".split()
    remote = {"MPIR_CVAR_NOLOCAL": "1", **LOOPBACK}
    return [
        mpich().variant("MPICH 5, UCX", MPIR_CVAR_CH4_NETMOD="ucx", **remote),
        mpich().variant("MPICH 5, OFI", MPIR_CVAR_CH4_NETMOD="ofi", **remote),
        debian_mpich().variant("MPICH (Debian)", **remote),
        open_mpi().variant("Open MPI", *apart, *own, **LOOPBACK),
        open_mpi().variant("Open MPI, UCX", *apart, *ucx, **LOOPBACK),
        intel_mpi().variant(
            "Intel MPI", I_MPI_FABRICS="ofi", I_MPI_COLL_INTRANODE="pt2pt", **LOOPBACK
        ),
    ]
