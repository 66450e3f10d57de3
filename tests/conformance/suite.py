"""Fetches MPICH's test suite from Debian, builds it, and reads its lists of tests."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "weft/conformance"
MEMORY_GB = 8  # runs that need more are left out
# The suite uses functions that MPI 3.0 removed, which Open MPI declares only if it is asked.
C_FLAGS = "-O1 -w -DOMPI_OMIT_MPI1_COMPAT_DECLS=0"
FORTRAN_FLAGS = "-O0 -w -fallow-argument-mismatch"


@dataclass(frozen=True)
class Run:
    """One line of a test list."""

    program: str  # from the top of the suite, such as pt2pt/sendrecv1
    ranks: int
    arguments: tuple[str, ...]
    settings: tuple[str, ...]
    must_fail: bool
    seconds: int

    def __str__(self) -> str:
        return " ".join([self.program, f"-n {self.ranks}", *self.arguments])


def source_lists() -> tuple[str, str]:
    """The system's own package sources, as sources of source, in each of apt's two formats."""
    folder = Path("/etc/apt/sources.list.d")
    lines = [p.read_text() for p in (folder.with_suffix(""), *folder.glob("*.list")) if p.exists()]
    stanzas = [path.read_text() for path in folder.glob("*.sources")]
    return (
        "\n".join(
            f"deb-src {rest}" for rest in re.findall(r"(?m)^deb (.* main\b.*)", "\n".join(lines))
        ),
        re.sub(r"(?m)^Types:.*", "Types: deb-src", "\n\n".join(stanzas)),
    )


def fetch() -> Path:
    """Downloads with a private apt state, which needs no privilege and changes nothing."""
    download = CACHE / "download"
    if not any(download.glob("mpich_*.orig.tar.*")):
        print("conformance: fetching MPICH's source", flush=True)
        for folder in ("lists/partial", "parts"):
            (download / folder).mkdir(parents=True, exist_ok=True)
        for name, text in zip(("all.list", "all.sources"), source_lists(), strict=True):
            (download / "parts" / name).write_text(text)
        apt = ["apt-get", "-qq", "-oDir::Etc::SourceList=/dev/null"]
        apt += [f"-oDir::Etc::SourceParts={download}/parts", f"-oDir::Cache={download}"]
        apt += [f"-oDir::State::Lists={download}/lists"]
        # An unrelated source that offers no source packages must not stop the download.
        subprocess.run([*apt, "update"], check=False, capture_output=True)
        subprocess.run([*apt, "source", "--download-only", "mpich"], cwd=download, check=True)
    return next(download.glob("mpich_*.orig.tar.*"))


def unpack(suite: Path) -> None:
    shutil.rmtree(suite, ignore_errors=True)
    archive = fetch()
    with tarfile.open(archive) as source:
        top = next(iter(source)).name.split("/")[0]
    suite.mkdir(parents=True)
    subprocess.run(
        ["tar", "-xf", archive, "-C", suite, "--strip-components=3", f"{top}/test/mpi"], check=True
    )
    # The mpi_f08 tests are otherwise offered only inside a build of MPICH.
    script = suite / "configure"
    condition = '"$enable_f08" = "yes"'
    script.write_text(
        script.read_text().replace(f'{condition} -a "$FROM_MPICH" = "yes"', condition)
    )


def logged(suite: Path, command: list[str]) -> bool:
    with (suite / "build.log").open("a") as log:
        return subprocess.run(command, cwd=suite, stdout=log, stderr=log).returncode == 0


def configure(build: Path, abi: bool, debian: str | None) -> Path:
    """Gives a suite for Weft's compiler wrappers in `build`, or for Debian's mpich or openmpi."""
    if not debian:
        digest = hashlib.sha256(bytes(build))
        for header in sorted((build / "include").glob("mpi*.h")):
            digest.update(header.read_bytes())
        wrapper, fortran = ("mpicc_abi", "none") if abi else ("mpicc", "all")
        suite = CACHE / f"weft-{wrapper}-{digest.hexdigest()[:12]}"
        compilers = [f"MPICC={build}/bin/{wrapper}"]
        compilers += [f"{name}={build}/bin/mpifort" for name in ("MPIF77", "MPIFC")]
    else:
        suite, fortran = CACHE / f"debian-{debian}", "f77,f90" if debian == "mpich" else "all"
        compilers = [f"MPICC=mpicc.{debian}", f"MPIF77=mpif77.{debian}", f"MPIFC=mpif90.{debian}"]
    if (suite / ".configured").exists():
        return suite
    unpack(suite)
    print(f"conformance: configuring {suite}", flush=True)
    command = ["./configure", *compilers, "MPIEXEC=/bin/true", f"CFLAGS={C_FLAGS}"]
    command += [f"FFLAGS={FORTRAN_FLAGS}", f"FCFLAGS={FORTRAN_FLAGS}", "--enable-strictmpi"]
    command += ["--enable-threads=multiple", f"--enable-fortran={fortran}"]
    unwanted = ("cxx", "collalgo-tests", "maintainer-mode", "dependency-tracking", "shared")
    if not logged(suite, command + [f"--disable-{feature}" for feature in unwanted]):
        sys.exit(f"conformance: the suite could not be configured: see {suite}/build.log")
    (suite / ".configured").touch()
    return suite


def make(suite: Path, programs: list[str]) -> None:
    """Builds those that are missing. One that does not compile fails when it is run."""
    missing: dict[str, list[str]] = {}
    for program in map(Path, programs):
        if not (suite / program).exists():
            missing.setdefault(str(program.parent), []).append(program.name)
    if missing:
        missing = {"dtpools": [], "util": [], **missing}
    for folder, names in missing.items():
        print(f"conformance: building {folder}", flush=True)
        logged(suite, ["make", "-sk", f"-j{len(os.sched_getaffinity(0))}", "-C", folder, *names])


def read_runs(suite: Path, folder: Path = Path()) -> Iterator[Run]:
    """Every run that a strict MPI must pass, including those that MPICH itself is known to fail."""
    lists = [suite / folder / name for name in ("testlist", "testlist.dtp")]
    for line in "\n".join(path.read_text() for path in lists if path.exists()).splitlines():
        words = line.partition("#")[0].split()
        if not words or words[0] == "impls":  # that folder tests MPICH's extensions
            continue
        if (suite / folder / words[0]).is_dir():
            yield from read_runs(suite, folder / words[0])
            continue
        pairs = [(key, value) for key, _, value in (word.partition("=") for word in words[2:])]
        options = dict(pairs)
        if options.get("strict", "").lower() == "false" or float(options.get("mem", 0)) > MEMORY_GB:
            continue
        if words[0] == "timeout":  # it tests that the launcher ends a job in time
            pairs.append(("env", "MPIEXEC_TIMEOUT=2"))
        pairs = [(k, v.replace("MPIR_CVAR_CH4_COMM_CONNECT", "WEFT_CONNECT")) for k, v in pairs]
        yield Run(
            program=str(folder / words[0]),
            ranks=int(words[1]),
            arguments=tuple(value for key, value in pairs if key == "arg"),
            settings=tuple(v for k, v in pairs if k == "env" and not v.startswith("MPIR_CVAR")),
            must_fail=options.get("resultTest") in ("TestStatus", "TestErrFatal"),
            seconds=int(options.get("timeLimit", 180)),
        )
