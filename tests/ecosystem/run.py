"""Runs programs that others built for MPICH or Open MPI on Weft, and checks their results."""

from __future__ import annotations

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from math import isclose
from pathlib import Path

from case import Case
from parts import PARTS

TIMED_OUT = 124
NUMBER = re.compile(r"-?\d+\.?\d*(?:[eE][-+]?\d+)?")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"parts ({', '.join(PARTS)}), or patterns like 'scalapack/x?lu'")
    add("--build", type=lambda text: Path(text).resolve(), default="build", help="Weft's tree")
    add("--ranks", type=int, help="only the runs of this size")
    add("--timeout", type=float, default=600, help="seconds for each run")
    add("--jobs", type=int, default=1, help="programs to run at once")
    add("--verbose", action="store_true", help="print every run, and all output of failures")
    return parser.parse_args()


def execute(case: Case, launcher: list[str], seconds: float) -> tuple[int | None, str]:
    """Runs in a folder of its own. The status is None after a time-out."""
    # Asked to stop, a launcher also ends its ranks.
    limited = ["timeout", "--kill-after=10", str(seconds), "env", "OMP_NUM_THREADS=1"]
    with tempfile.TemporaryDirectory(prefix="weft-ecosystem-") as folder:
        for name, text in case.files.items():
            Path(folder, name).write_text(text)
        done = subprocess.run(
            [*limited, *launcher, "-n", str(case.ranks), *case.command],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        report = Path(folder, case.report)
        output = done.stdout + (report.read_bytes() if report.is_file() else b"")
    return None if done.returncode == TIMED_OUT else done.returncode, output.decode(
        errors="replace"
    )


def on_weft(case: Case, options: argparse.Namespace, *settings: str) -> tuple[int | None, str]:
    return execute(case, [*settings, f"{options.build}/bin/mpiexec"], options.timeout)


def judge(case: Case, status: int | None, output: str) -> str:
    """Why the run failed, or nothing."""
    if status != case.status:
        return "it did not finish in time" if status is None else f"exit status {status}"
    if found := re.search(f"(?m)^.*({case.failure}).*", output):
        return f"it printed '{found[0].strip()}'"
    return "" if re.search(case.success, output) else f"it printed nothing like '{case.success}'"


def figures_of(case: Case, output: str) -> list[float]:
    texts = (found[0] for found in re.finditer(case.figures, output))
    return [float(number) for text in texts for number in NUMBER.findall(text)]


def compare(case: Case, output: str, options: argparse.Namespace) -> str:
    """How the output differs from that on Open MPI, or nothing."""
    if not case.peer:
        return ""
    status, reference = execute(case, case.peer, options.timeout)
    if fault := judge(case, status, reference):
        return f"on Open MPI, {fault}"
    ours, theirs = figures_of(case, output), figures_of(case, reference)
    if len(ours) != len(theirs) or (case.tolerance and not ours):
        return f"it printed {len(ours)} figures, and {len(theirs)} on Open MPI"
    for mine, other in zip(ours, theirs, strict=True):
        if not isclose(mine, other, rel_tol=case.tolerance):
            return f"it printed {mine}, and {other} on Open MPI"
    return ""


def passes(part: str, case: Case, options: argparse.Namespace) -> bool:
    start = time.monotonic()
    status, output = on_weft(case, options)
    title = f"{part}/{case.name} -n {case.ranks}"
    if fault := judge(case, status, output) or compare(case, output, options):
        shown = output.splitlines()[0 if options.verbose else -12 :]
        print("\n    ".join([f"FAILED {title}: {fault}", *shown]), flush=True)
    elif options.verbose:
        print(f"passed {title} in {time.monotonic() - start:.1f} s", flush=True)
    return not fault


def run_part(part: str, pattern: str, options: argparse.Namespace) -> bool:
    cases = [
        case
        for case in PARTS[part](options.build)
        if fnmatch(case.name, pattern) and options.ranks in (None, case.ranks)
    ]
    if not cases:
        print(f"{part}: no run is left to make")
        return False
    # The programs would pass on the MPI that they were built with too, but only Weft refuses this.
    output = on_weft(cases[0], options, "WEFT_TRANSPORT=absent")[1]
    if "WEFT_TRANSPORT" not in output:
        print(f"FAILED {part}: {cases[0].name} does not start on Weft\n{output}")
        return False
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = sum(pool.map(lambda case: passes(part, case, options), cases))
    print(f"{part:18}{passed:4} of {len(cases)} runs passed", flush=True)
    return passed == len(cases)


def main() -> int:
    options = parse_options()
    if not os.access(options.build / "bin/mpiexec", os.X_OK):
        sys.exit(f"ecosystem: {options.build} has no bin/mpiexec: build Weft first")
    chosen = [name.partition("/") for name in options.names or PARTS]
    for part, _, _ in chosen:
        if part not in PARTS:
            sys.exit(f"ecosystem: there is no part '{part}'; there are {', '.join(PARTS)}")
    results = [run_part(part, pattern or "*", options) for part, _, pattern in chosen]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
