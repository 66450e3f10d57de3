"""How long a job takes to start and exit: launch.py [BUILD [ROUNDS]]

Weft's mpiexec and Hydra start the same programs on the testbed, in turn. One program does nothing,
and the other joins its job and leaves it, on Weft under both launchers. It needs root.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYOUTS = [(2, 1), (64, 8)]  # ranks, and hosts
JOINER = "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n"


def seconds_of(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def compare(build: Path, programs: dict[str, str], rounds: int) -> None:
    launchers = [
        [str(build / "bin/mpiexec")],
        ["mpiexec.hydra", "-launcher", "ssh", "-launcher-exec", os.environ["WEFT_RSH"]],
    ]
    print("| Ranks | Hosts | Program | `mpiexec` | Hydra | Ratio |\n|---|---|---|---|---|---|")
    for ranks, hosts in LAYOUTS:
        places = ",".join(f"h{host}:{ranks // hosts}" for host in range(hosts))
        for name, program in programs.items():
            job = ["-hosts", places, "-n", str(ranks), program]
            times = [[seconds_of([*each, *job]) for each in launchers] for _ in range(rounds)]
            weft, hydra = (1000 * statistics.median(each) for each in zip(*times, strict=True))
            figures = f"{weft:.1f} ms | {hydra:.1f} ms | {weft / hydra:.2f}"
            print(f"| {ranks} | {hosts} | {name} | {figures} |", flush=True)


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve()
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 11
    if not Path("/run/rsh").exists():
        testbed = str(ROOT / "tools/testbed")
        os.execv(testbed, [testbed, "--", sys.executable, __file__, str(build), str(rounds)])
    with tempfile.TemporaryDirectory(dir=build) as folder:  # which all the hosts see
        joiner = f"{folder}/joiner"
        compiler = [str(build / "bin/mpicc"), "-x", "c", "-", "-o", joiner]
        subprocess.run(compiler, input=JOINER, text=True, check=True)
        compare(build, {"`true`": "true", "`MPI_Init`, `MPI_Finalize`": joiner}, rounds)


if __name__ == "__main__":
    main()
