"""Command lines at random, in the syntax of each launcher."""

from random import Random

from cases import MACHINES, Case


def sometimes(random: Random, chance: float, *choices: str) -> str:
    return random.choice(choices) if random.random() < chance else ""


def open_mpi_hosts(random: Random) -> str:
    names = "abc"[: random.choice([2, 2, 3])]
    even = random.choice([2, 4, 6, 8])
    slots = [even if random.random() < 0.7 else random.randint(1, 8) for _ in names]
    counted = list(zip(names, slots, strict=True))
    return random.choice(
        [
            "",
            "",
            "-H " + ",".join(f"{name}:{count}" for name, count in counted),
            "--hostfile <" + "|".join(f"{name} slots={count}" for name, count in counted) + ">",
            "--hostfile <" + "|".join(names) + ">",
        ]
    )


def programs(random: Random, most: int) -> str:
    if random.random() < 0.1:
        return f"-n {random.randint(1, most // 3)} x : -n {random.randint(1, most // 3)} y"
    return sometimes(random, 0.75, f"-n {random.randint(1, most)}")


def open_mpi_4(random: Random) -> list[str]:
    objects = "socket socket numa core l3cache hwthread".split()
    pattern = f"ppr:{random.randint(1, 4)}:{random.choice(['node', 'socket', 'numa'])}"
    mapping = random.choice([*objects, "slot", "node", "node", pattern, pattern, pattern])
    mapping += sometimes(random, 0.15 * (mapping in objects), ":span")
    mapping += sometimes(random, 0.3, ":PE=2", ":PE=2", ":PE=3", ":PE=1")
    ranking = random.choice(["socket", "numa", "core"]) + sometimes(random, 0.4, ":span", ":fill")
    binding = random.choice([*objects, "core", "core", "core", "none"])
    binding += sometimes(random, 0.1, ":overload-allowed")
    older = sometimes(random, 0.1, "--npersocket 2", "--pernode", "--bynode", "--cpus-per-proc 2")
    return [
        open_mpi_hosts(random),
        older or f"--map-by {mapping}",
        sometimes(random, 0.3, "--rank-by slot", "--rank-by node", *[f"--rank-by {ranking}"] * 2),
        sometimes(random, 0.35 if "PE" in mapping else 0.65, f"--bind-to {binding}"),
        sometimes(random, 0.12, "--use-hwthread-cpus"),
        sometimes(random, 0.12, "--oversubscribe"),
        programs(random, 12),
    ]


def open_mpi_5(random: Random) -> list[str]:
    objects = "package package numa core l3cache hwthread".split()
    pattern = f"ppr:{random.randint(1, 4)}:{random.choice(['node', 'package', 'numa'])}"
    mapping = random.choice([*objects, "slot", "node", "node", pattern, pattern, pattern])
    mapping += sometimes(random, 0.15 * (mapping in objects), ":SPAN")
    mapping += sometimes(random, 0.3, ":PE=2", ":PE=2", ":PE=3", ":PE=1")
    mapping += sometimes(random, 0.12, ":OVERSUBSCRIBE")
    mapping += sometimes(random, 0.2, ":HWTCPUS") or ("" if "package" in mapping else ":CORECPUS")
    binding = random.choice([*objects, "core", "core", "core", "none"])
    binding += sometimes(random, 0.1, ":overload-allowed")
    return [
        open_mpi_hosts(random),
        f"--map-by {mapping}",
        sometimes(random, 0.3, f"--rank-by {random.choice(['slot', 'node', 'fill', 'span'])}"),
        sometimes(random, 0.35 if "PE" in mapping else 0.65, f"--bind-to {binding}"),
        programs(random, 12),
    ]


def hydra(random: Random) -> list[str]:
    def objects() -> str:
        kind = random.choice("socket numa l3cache l2cache core core core hwthread".split())
        return kind + sometimes(random, 0.45, ":2", ":2", ":3", ":4", ":5")

    hosts = [name + sometimes(random, 0.6, ":2", ":3", ":4") for name in "abc"]
    hosts = random.sample(hosts, random.randint(2, 3))
    return [
        sometimes(random, 0.4, "-hosts " + ",".join(hosts), "-f <" + "|".join(hosts) + ">"),
        sometimes(random, 0.2, f"-ppn {random.randint(1, 6)}"),
        f"-bind-to {objects()}",
        sometimes(random, 0.7, f"-map-by {objects()}"),
        programs(random, 26) or "-n 4",
    ]


def intel(random: Random) -> list[str]:
    domain = random.choice("core socket numa cache2 cache3 node omp omp omp:compact 2 4".split())
    return [
        f"I_MPI_PIN_DOMAIN={domain} OMP_NUM_THREADS={random.choice([1, 2, 2, 4, 6])}",
        sometimes(random, 0.3, "I_MPI_PIN_ORDER=compact", "I_MPI_PIN_ORDER=bunch"),
        f"-n {random.randint(1, 12)}",
    ]


SYNTAXES = {"ompi4": open_mpi_4, "ompi5": open_mpi_5, "hydra4": hydra, "intel": intel}


def random_case(launcher: str, seed: int) -> Case:
    random = Random(f"{launcher} {seed}")
    line = " ".join(filter(None, SYNTAXES[launcher](random)))
    return Case(random.choice(list(MACHINES)), line)
