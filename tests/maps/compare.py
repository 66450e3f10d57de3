"""Compares Weft's maps with those of the real launchers: `make maps`.

It checks each line of expected.txt against its launcher, and then lines made at random. A launcher
that is not installed is left out, and named: launchers.py says where each is looked for.
"""

import argparse
import re
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import weft
from cases import EXPECTED, REFUSED, Case, Record, read_records
from launchers import COMMANDS, Bench, is_installed, isolate
from random_cases import SYNTAXES, random_case

AT_ONCE = 4  # the launchers mostly sleep


def is_known_difference(launcher: str, case: Case) -> bool:
    """Where Weft departs from the launcher, as docs/mapping.md says."""
    if launcher == "intel":
        numa_nodes = 4 if case.machine == "chiplets" else 1
        return int(case.line.split()[-1]) % numa_nodes != 0
    if launcher == "ompi4":  # without -n, it takes the slots for the size of most patterns
        return " -n " not in case.line and re.search(r"ppr:\d+:numa", case.line) is not None
    # With OVERSUBSCRIBE, Open MPI 5 maps every rank to the objects of the first host.
    mapping = re.search(r"--map-by (?!slot|node|ppr)(\S*OVERSUBSCRIBE)", case.line)
    has_hosts = "-H " in case.line or "--hostfile" in case.line
    return has_hosts and mapping is not None and "SPAN" not in mapping[1]


def verdict(launcher: str, case: Case, theirs: str, ours: str) -> str:
    if theirs.startswith(REFUSED):
        return "both refuse" if ours.startswith(REFUSED) else "only Weft runs"
    if theirs == ours:
        return "same"
    if is_known_difference(launcher, case):
        return "differ as documented"
    print(f"{launcher} {case.machine} {case.line}\n  theirs: {theirs}\n  Weft's: {ours}")
    return "DIFFER"


def check_records(bench: Bench, record_them: bool) -> bool:
    def ask(record: Record) -> str:
        answer = bench.map_of(record.launcher, record.case)
        return REFUSED if answer.startswith(REFUSED) else answer

    records = [record for record in read_records() if is_installed(record.launcher)]
    with ThreadPoolExecutor(AT_ONCE) as pool:
        answers = list(pool.map(ask, records))
    text, changed = EXPECTED.read_text(), 0
    for record, answer in zip(records, answers, strict=True):
        if answer != record.map:
            changed += 1
            line = f"{record.launcher} {record.case.machine} {record.case.line}\n"
            old = f"    {record.map}\n" if record.map else ""
            text = text.replace(line + old, f"{line}    {answer}\n")
            if not record_them:
                print(f"{line}  recorded: {record.map}\n  now:      {answer}")
    if record_them:
        EXPECTED.write_text(text)
    print(f"{len(records)} recorded lines, of which {changed} changed")
    return record_them or not changed


def check_at_random(bench: Bench, mpiexec: Path, launcher: str, seeds: range) -> bool:
    def compare(seed: int) -> str:
        case = random_case(launcher, seed)
        return verdict(launcher, case, bench.map_of(launcher, case), weft.map_of(mpiexec, case))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        verdicts = Counter(pool.map(compare, seeds))
    print(f"{launcher}: " + ", ".join(f"{count} {name}" for name, count in verdicts.most_common()))
    return not verdicts["DIFFER"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--random", type=int, default=200, help="lines for each launcher")
    parser.add_argument("--seed", type=int, default=0, help="of the first of those")
    parser.add_argument("--record", action="store_true", help="only rewrite expected.txt")
    options = parser.parse_args()
    isolate()
    for launcher in COMMANDS:
        if not is_installed(launcher):
            print(f"{launcher} is left out, for want of {COMMANDS[launcher][0]}")
    mpiexec = options.build.resolve() / "bin/mpiexec"
    seeds = range(options.seed, options.seed + options.random)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        bench = Bench(Path(folder))
        results = [check_records(bench, options.record)]
        if not options.record:
            launchers = filter(is_installed, SYNTAXES)
            results += [check_at_random(bench, mpiexec, launcher, seeds) for launcher in launchers]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
