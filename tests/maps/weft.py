"""Asks Weft's mpiexec for a case's map. It starts nothing, and contacts no host."""

import os
import subprocess
import tempfile
from pathlib import Path

from cases import MACHINES, REFUSED, Case, Place, spell


def processors_in(text: str) -> set[int]:
    ranges = [] if text == "any" else [part.split("-") for part in text.split(",")]
    return {number for ends in ranges for number in range(int(ends[0]), int(ends[-1]) + 1)}


def map_of(mpiexec: Path, case: Case) -> str:
    """Host a is this one. If Weft refuses the line, this gives REFUSED and its complaint."""
    with tempfile.TemporaryDirectory() as scratch:
        variables, words = case.with_host_a_as("localhost").prepare(Path(scratch))
        kept = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        environment = {
            "HWLOC_SYNTHETIC": MACHINES[case.machine].shape,
            "WEFT_RSH": "false",
            **kept,
            **variables,
        }
        command = [mpiexec, "--do-not-launch", *words]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=60
        )
    if result.returncode == 2:
        return f"{REFUSED} {result.stderr.strip()}"
    result.check_returncode()
    rows = [line.split() for line in result.stdout.splitlines()[1:]]
    here = os.uname().nodename
    places = [
        Place("a" if host == here else host, program, processors_in(processors))
        for _, host, processors, program in rows
    ]
    return spell(places, case.machine)
