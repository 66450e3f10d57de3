"""How long a job takes to start and exit: launch.py [BUILD [ROUNDS]]

Weft's mpiexec and Hydra start the same programs on the testbed, in turn. One does nothing. The
others join their job and leave it: one is on Weft under both launchers, and one is built for MPICH,
and so is on MPICH under Hydra. It needs root.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RANKS, HOSTS = 64, 8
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
    places = ",".join(f"h{host}:{RANKS // HOSTS}" for host in range(HOSTS))
    print("| Program | `mpiexec` | Hydra | Ratio |\n|---|---|---|---|")
    for name, program in programs.items():
        job = ["-hosts", places, "-n", str(RANKS), program]
        times = [[seconds_of([*each, *job]) for each in launchers] for _ in range(rounds)]
        weft, hydra = (1000 * statistics.median(each) for each in zip(*times, strict=True))
        print(f"| {name} | {weft:.0f} ms | {hydra:.0f} ms | {weft / hydra:.2f} |", flush=True)


def build_joiner(compiler: str, path: str) -> str:
    subprocess.run([compiler, "-x", "c", "-", "-o", path], input=JOINER, text=True, check=True)
    return path


def main() -> None:
    build = Path(sys.argv[1] if len(sys.argv) > 1 else "build").resolve()
    rounds = int(sys.argv[2]) if len(sys.argv) > 2 else 3
    if not Path("/run/rsh").exists():
        testbed = str(ROOT / "tools/testbed")
        os.execv(testbed, [testbed, "--", sys.executable, __file__, str(build), str(rounds)])
    with tempfile.TemporaryDirectory(dir=build) as folder:  # which all the hosts see
        programs = {
            "`true`": "true",
            "Built for Weft": build_joiner(str(build / "bin/mpicc"), f"{folder}/weft"),
            "Built for MPICH": build_joiner("mpicc.mpich", f"{folder}/mpich"),
        }
        compare(build, programs, rounds)


if __name__ == "__main__":
    main()
