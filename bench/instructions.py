"""The instructions in an 8-byte MPI_Send and MPI_Recv, as callgrind counts them."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

import peers
from compare import line_up, parse_options, print_table
from peers import Contestant


def count(contestant: Contestant, build: Path) -> list[float]:
    """In a send, and in a receive."""
    program = peers.compile_for(contestant.abi, "instructions.c", build)
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--tool=callgrind", "--toggle-collect=counted", "--collect-atstart=no"]
        flags.append(f"--callgrind-out-file={folder}/%p")
        calls = int(contestant.run(2, Path("valgrind"), *flags, str(program)))
        profiles = [path.read_text() for path in Path(folder).iterdir()]
    profiles.sort(key=lambda profile: "MPI_Send" not in profile)
    return [int(re.findall(r"(?m)^totals: (\d+)", profile)[0]) / calls for profile in profiles]


def main() -> None:
    options = parse_options(__doc__)
    contestants = line_up(options, peers.weft(options.build), peers.on_one_host())
    counts = {each.name: count(each, options.build) for each in contestants}
    rows = [[name, *(f"{n:.0f}" for n in [*both, sum(both)])] for name, both in counts.items()]
    print_table("Instructions for 8 bytes on one host", [["MPI", "Send", "Receive", "Both"], *rows])


if __name__ == "__main__":
    main()
