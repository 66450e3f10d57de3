"""Runs MPICH's test suite on Weft. A program passes if all of its runs do."""

from __future__ import annotations

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from math import ceil
from pathlib import Path

from suite import Run, configure, make, read_runs

EXCEPTIONS = Path(__file__).with_name("exceptions.txt")
# In a universe that their world fills, the tests of spawning pass without trying anything.
ROOM_TO_SPAWN = "MPIEXEC_UNIVERSE_SIZE=64"
OPENMPI = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
OPENMPI += ["--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo"]
MOST_REFUSED = 60
HARMLESS = re.compile(r"\s*(No [Ee]rrors|Test Passed)\s*|.*FORTRAN STOP.*")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="folders, programs or patterns, such as rma or 'coll/all*'")
    add("--build", type=lambda text: Path(text).resolve(), default="build", help="Weft's tree")
    for name, title in (("mpich", "MPICH"), ("openmpi", "Open MPI")):
        summary = f"compile the suite against Debian's {title} instead"
        add(f"--{name}", dest="debian", action="store_const", const=name, help=summary)
    add("--abi", action="store_true", help="compile its C programs for the standard ABI instead")
    add(
        "--further",
        type=float,
        default=0.1,
        metavar="SHARE",
        help="the share, from 0 to 1, of the runs after each program's first (default 0.1)",
    )
    add("--seed", type=int, default=1, help="chooses that share (default 1)")
    add("--quick", dest="further", action="store_const", const=0, help="the same as --further 0")
    add("--part", default="1/1", metavar="K/N", help="only the Kth of every N programs")
    add("--timeout", type=float, help="seconds for each run, in place of the suite's own limits")
    add("--jobs", type=int, default=1, help="programs to run at once")
    add("--verbose", action="store_true", help="print every run, and all output of failures")
    options = parser.parse_args()
    if not 0 <= options.further <= 1:
        parser.error("--further must be from 0 to 1")
    return options


def read_exceptions() -> dict[str, str]:
    lines = [line for line in EXCEPTIONS.read_text().splitlines() if line and line[0] != "#"]
    return {program: reason for program, reason in (line.split(maxsplit=1) for line in lines)}


def sample(runs: list[Run], share: float, seed: int) -> list[Run]:
    """The first run of each program, and a share of all the others."""
    first = {run.program: run for run in reversed(runs)}
    further = [run for run in runs if run != first[run.program]]
    left_out = set(further) - set(random.Random(seed).sample(further, ceil(share * len(further))))
    return [run for run in runs if run not in left_out]


def choose(suite: Path, options: argparse.Namespace) -> dict[str, list[Run]]:
    # The sample is drawn from the whole suite, so that naming a program repeats the same runs.
    runs = sample(list(dict.fromkeys(read_runs(suite))), options.further, options.seed)
    programs: dict[str, list[Run]] = {}
    for name in options.names or ["*"]:
        chosen = [r for r in runs if fnmatch(r.program, name) or r.program.startswith(f"{name}/")]
        if not chosen:
            sys.exit(f"conformance: the suite has no folder or program '{name}'")
        for run in chosen:
            known = programs.setdefault(run.program, [])
            if run not in known:
                known.append(run)
    part, parts = map(int, options.part.split("/"))
    return dict(list(programs.items())[part - 1 :: parts])


def judge(run: Run, status: int, output: str) -> str:
    """Why the run failed, or nothing."""
    if run.must_fail:
        return "" if status else "it should have ended with an error"
    if status:
        return f"exit status {status}"
    if not re.search(r"(?m)^\s*No [Ee]rrors\s*$", output):
        return "it did not print No Errors"
    return "" if all(map(HARMLESS.fullmatch, output.splitlines())) else "unexpected output"


def execute(
    suite: Path, run: Run, launcher: list[str], options: argparse.Namespace
) -> tuple[str, str]:
    """Runs in a folder of its own, with links to the neighbours that it may spawn."""
    program = suite / run.program
    if not program.exists():
        return f"it did not compile: see {suite}/build.log", ""
    seconds = options.timeout or run.seconds
    command = [*launcher, "-n", str(run.ranks), f"./{program.name}"]
    with tempfile.TemporaryDirectory(prefix="weft-conformance-") as folder:
        for neighbour in program.parent.iterdir():
            if os.access(neighbour, os.X_OK):
                Path(folder, neighbour.name).symlink_to(neighbour)
        try:
            done = subprocess.run(
                ["env", ROOM_TO_SPAWN, *run.settings, *command, *run.arguments],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired as late:
            return f"not finished in {seconds:g} s", (late.stdout or b"").decode(errors="replace")
    output = done.stdout.decode(errors="replace")
    return judge(run, done.returncode, output), output


def fails_on_openmpi(suite: Path, run: Run, options: argparse.Namespace) -> bool:
    # Its launcher ends its ranks if it is asked to stop, but not if it is killed.
    seconds = 0.9 * (options.timeout or run.seconds)
    return bool(execute(suite, run, ["timeout", f"{seconds}", *OPENMPI], options)[0])


def passes(
    suite: Path, runs: list[Run], excuse: str | None, shared: set[str], options: argparse.Namespace
) -> bool:
    """Adds the program to `shared` if the MPI that it was built with fails the same run."""
    for run in runs:
        start = time.monotonic()
        fault, output = execute(suite, run, [f"{options.build}/bin/mpiexec"], options)
        if fault and options.debian == "openmpi" and fails_on_openmpi(suite, run, options):
            shared.add(run.program)
            print(f"as on Open MPI, {run} fails: {fault}", flush=True)
            return False
        if fault and excuse:
            print(f"excepted {run.program}: {excuse}", flush=True)
        elif fault:
            shown = output.splitlines()[: None if options.verbose else 4]
            print("\n    ".join([f"FAILED {run}: {fault}", *shown]), flush=True)
        elif options.verbose:
            print(f"passed {run} in {time.monotonic() - start:.1f} s", flush=True)
        if fault:
            return False
    return True


def compiled(suite: Path, programs: dict[str, list[Run]]) -> dict[str, list[Run]]:
    """Leaves out the few that need more than Open MPI has, such as MPI 4."""
    refused = [program for program in programs if not (suite / program).exists()]
    print(f"{len(refused)} programs do not compile with Open MPI:", *refused, flush=True)
    if len(refused) > MOST_REFUSED:
        sys.exit(f"conformance: that is more than expected: see {suite}/build.log")
    return {program: runs for program, runs in programs.items() if program not in refused}


def summarise(results: dict[str, bool]) -> None:
    totals = Counter(program.split("/")[0] for program in results)
    passed = Counter(program.split("/")[0] for program in results if results[program])
    rows = [(folder, passed[folder], total) for folder, total in totals.items()]
    for folder, count, total in [*rows, ("all", passed.total(), totals.total())]:
        print(f"{folder:10}{count:5} of {total:<5}{count / max(total, 1):7.1%}")


def main() -> int:
    options, exceptions = parse_options(), read_exceptions()
    if not (options.build / "bin/mpiexec").exists():
        sys.exit(f"conformance: {options.build} has no bin/mpiexec: build Weft first")
    suite = configure(options.build, options.abi, options.debian)
    programs = choose(suite, options)
    make(suite, list(programs))
    if options.debian == "openmpi":
        programs = compiled(suite, programs)
        exceptions = {name: why for name, why in exceptions.items() if "--openmpi" in why}
    shared: set[str] = set()
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(
            lambda p: passes(suite, programs[p], exceptions.get(p), shared, options), programs
        )
        results = dict(zip(programs, outcomes, strict=True))
    summarise(results)
    further = sum(len(runs) - 1 for runs in programs.values())
    print(f"that is each program's first run, and {further} further runs")
    for program in results:
        if results[program] and program in exceptions:
            print(f"{program} passed, though {EXCEPTIONS.name} lists it")
    if shared:
        print(f"{len(shared)} of those that fail do so on Open MPI too")
    excused = shared | exceptions.keys()
    failed = [program for program in results if not results[program] and program not in excused]
    if failed:
        print("failed without an exception:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
