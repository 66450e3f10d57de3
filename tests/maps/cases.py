"""Command lines, the machines that they run on, and how a map is written.

A case is one line: a machine, perhaps variables, and the launcher's arguments. `<a|b>` stands for a
file with the lines a and b, and the programs are x (the default) and y. A map has a word for each
rank: its host, /y if it runs y, and its hardware threads in hwloc's logical order, as in `b:4-7`.
"""

import re
import shlex
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

REFUSED = "refused"


@dataclass
class Machine:
    shape: str  # for HWLOC_SYNTHETIC
    numbers: list[int]  # the kernel's, in logical order


def siblings_apart(cores: int) -> list[int]:
    return [core + thread * cores for core in range(cores) for thread in range(2)]


MACHINES = {
    # Two sockets of four cores, with a core's two threads numbered far apart, as Intel's are.
    "plain": Machine(
        "pack:2 numa:1 l3:1 l2:4 l1d:1 core:1 pu:2(indexes=2*8:1*2)", siblings_apart(8)
    ),
    # Two sockets of two NUMA nodes of three cores.
    "chiplets": Machine("pack:2 numa:2 l3:1 l2:3 l1d:1 core:1 pu:2", list(range(24))),
}


@dataclass
class Place:
    host: str
    program: str
    processors: set[int]  # empty if the rank is not bound


@dataclass
class Case:
    machine: str
    line: str

    def with_host_a_as(self, name: str) -> "Case":
        return Case(self.machine, re.sub(r"\ba\b", name, self.line))

    def prepare(self, folder: Path) -> tuple[dict[str, str], list[str]]:
        """Writes the files in the folder. Returns the variables and the arguments."""

        def write_file(match: re.Match[str]) -> str:
            path = folder / f"file{match.start()}"
            path.write_text(match[1].replace("|", "\n") + "\n")
            return str(path)

        words = shlex.split(re.sub("<(.*?)>", write_file, self.line))
        variables = {}
        while words and re.match(r"\w+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            variables[name] = value
        names_program = {"x", "y", "--app", "-configfile"} & set(words)
        return variables, words if names_program else [*words, "x"]


def spell_ranges(numbers: list[int]) -> str:
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def spell(places: list[Place], machine: str) -> str:
    """A rank that is bound to everything is written as one that is not bound."""
    numbers = MACHINES[machine].numbers
    words = []
    for place in places:
        threads = [index for index, number in enumerate(numbers) if number in place.processors]
        program = "" if place.program == "x" else f"/{place.program}"
        binding = f":{spell_ranges(threads)}" if 0 < len(threads) < len(numbers) else ""
        words.append(place.host + program + binding)
    return " ".join(words)


EXPECTED = Path(__file__).with_name("expected.txt")


@dataclass
class Record:
    """What a real launcher made of a case."""

    launcher: str
    case: Case
    map: str


def read_records() -> list[Record]:
    """Each is a line `LAUNCHER MACHINE ARGUMENTS`, and then an indented one with the map."""
    found = re.findall(r"^(\w+) (\w+) (.+)\n(?: +(.+))?", EXPECTED.read_text(), re.MULTILINE)
    return [Record(launcher, Case(machine, line), map) for launcher, machine, line, map in found]
