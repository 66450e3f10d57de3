"""What starting costs one rank of a large job: scale.py [BUILD [RANKS...]]

The rank is real, and so is its PMI connection. The rest of the job is a server that passes every
barrier at once, so the figures are the rank's own share and leave out the launcher's.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

FIXED_ANSWERS = {
    "init": "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0",
    "get_my_kvsname": "cmd=my_kvsname kvsname=simulated",
    "get_universe_size": "cmd=universe_size size=-1",
    "get_appnum": "cmd=appnum appnum=0",
    "barrier_in": "cmd=barrier_out",
    "finalize": "cmd=finalize_ack",
}


@dataclass
class Cost:
    seconds: float = 0
    requests: int = 0
    resident_bytes: int = 0
    reserved_bytes: int = 0  # private and writable, whether touched or not


def answer(fields: dict[str, str], values: dict[str, str]) -> str:
    if fields["cmd"] == "put":
        values[fields["key"]] = fields["value"]
        return "cmd=put_result rc=0"
    if fields["cmd"] == "get":
        value = values.get(fields["key"])
        return f"cmd=get_result rc=0 value={value}" if value else "cmd=get_result rc=-1"
    return FIXED_ANSWERS[fields["cmd"]]


def serve(connection: socket.socket, values: dict[str, str], cost: Cost) -> None:
    with connection, connection.makefile() as requests:
        for line in requests:
            cost.requests += 1
            fields = dict(re.findall(r"(\w+)=(\S*)", line))
            connection.sendall(answer(fields, values).encode() + b"\n")


def run_rank(program: Path, rank: int, size: int, values: dict[str, str]) -> Cost:
    cost = Cost()
    ours, theirs = socket.socketpair()
    threading.Thread(target=serve, args=(ours, values, cost), daemon=True).start()
    identity = {"PMI_FD": str(theirs.fileno()), "PMI_RANK": str(rank), "PMI_SIZE": str(size)}
    with theirs:
        process = subprocess.Popen(
            [program],
            env=os.environ | identity,
            pass_fds=[theirs.fileno()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
    assert process.stdout
    cost.seconds = float(process.stdout.readline())
    status = dict(re.findall(r"(\w+):\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text()))
    cost.resident_bytes = int(status["VmRSS"]) << 10
    cost.reserved_bytes = int(status["VmData"]) << 10
    process.communicate(timeout=30)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, program)
    return cost


def measure(build: Path, sizes: list[int], runs: int) -> list[Cost]:
    """For each size, the run of the last rank that took the median time."""
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "scale"), Path(__file__).parent / "programs/scale.c"
        subprocess.run([build / "bin/mpicc", source, "-o", program], check=True)
        for size in sizes:
            values: dict[str, str] = {}
            run_rank(program, 0, size, values)  # leaves what the others fetch from rank 0
            found = [run_rank(program, size - 1, size, values) for _ in range(runs)]
            costs.append(sorted(found, key=lambda cost: cost.seconds)[runs // 2])
    return costs


def main() -> None:
    build = Path(sys.argv[1] if sys.argv[1:] else "build").resolve()
    sizes = [int(word) for word in sys.argv[2:]] or [1000, 100000]
    print("    ranks  MPI_Init, ms  PMI requests  resident, KiB  reserved, KiB")
    for size, cost in zip(sizes, measure(build, sizes, runs=21), strict=True):
        print(
            f"{size:9} {cost.seconds * 1000:13.2f} {cost.requests:13}"
            f" {cost.resident_bytes >> 10:14} {cost.reserved_bytes >> 10:14}"
        )


if __name__ == "__main__":
    main()
