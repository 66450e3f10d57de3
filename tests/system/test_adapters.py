"""RDMA adapters: which one a rank takes, and what a job does when they do not work.

The stand-in programs/strict_fabric.c poses as the providers, and each rank sees a /sys/class of the
test's making.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("testbed")

VERBS = "verbs;ofi_rxm"
PORT = {"infiniband/mock0/ports/1/state": "4: ACTIVE"}
DOWN = {"infiniband/mock0/ports/1/state": "1: DOWN"}
EMULATED = {**PORT, "infiniband/mock0/parent": "eth0"}
TCP = "weft: this job uses TCP between hosts, not RDMA: "


def offer(device="mock0", fault="none", provider=VERBS, fabric="IB", gigabits=100):
    return f"{provider},{fabric},{device},{gigabits},{fault}"


@pytest.fixture(scope="module")
def strict(program, root):
    return program("strict_fabric", root / "tests/system/programs/talk.c", "-rdynamic")


@pytest.fixture
def seeing(tmp_path):
    """seeing(files) gives the words that run a command with only those files in /sys/class."""

    def words(files):
        folder = tmp_path / f"class{len(list(tmp_path.iterdir()))}"
        folder.mkdir()
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f"{text}\n")
        return [
            "unshare",
            "--mount",
            "sh",
            "-ec",
            'mount --bind "$0" /sys/class; exec "$@"',
            folder,
        ]

    return words


@pytest.fixture
def rank(seeing, strict):
    """One rank's part of mpiexec's command."""

    def words(host, *offers, files=PORT, before=(), command=(strict, "everyone", "sizes")):
        settings = ["-env", "WEFT_HOST", host, "-env", "POSE_OFFERS", " ".join(offers) or offer()]
        return [*settings, *before, *seeing(files), *command]

    return words


def job(*ranks):
    return ["mpiexec", *[word for words in ranks for word in (":", *words)][1:]]


def opened(result, key):
    """By rank, what the stand-in says of the adapter that it last opened."""
    lines = re.findall(r"(?m)^rank=.*", result.stdout)
    reports = [dict(word.split("=") for word in line.split()) for line in lines]
    return [report[key] for report in sorted(reports, key=lambda report: int(report["rank"]))]


def ranks_that_read(result):
    return len(re.findall(r"(?m)^read [1-9]", result.stdout))


def notice(result):
    """The one line in which a job says that it has fallen back."""
    (line,) = result.stderr.splitlines()
    return line


def test_it_is_the_default_on_hardware(run, rank):
    result = run(*job(rank("a"), rank("a"), rank("b")))
    # Rank 1 hears from rank 0, through shared memory.
    assert (ranks_that_read(result), result.stderr) == (2, "")


@pytest.mark.parametrize(
    ("hosts", "files", "told", "loaded"),
    [
        ("ab", DOWN, "", False),
        ("ab", EMULATED, "", False),
        ("aa", PORT, "", False),
        ("ab", PORT, "tcp", False),
        ("ab", PORT, "", True),
    ],
)
def test_libfabric_is_loaded_only_where_it_may_serve(
    start, program, rank, hosts, files, told, loaded
):
    """The real libfabric has no provider for the port, so the last job goes on over tcp."""
    command = [program("talk"), "ring", "say", "hang"]
    ranks = [rank(host, files=files, command=command) for host in hosts]
    running = start(*job(*ranks), env={"WEFT_TRANSPORT": told})
    maps = Path(f"/proc/{running.stdout.readline().split()[1]}/maps").read_text()
    assert ("libfabric" in maps) == loaded
    running.terminate()
    assert (TCP in running.communicate()[1]) == loaded


def test_efa_is_used_through_its_full_fabric_and_a_recent_interface(run, rank):
    offers = [offer(provider="efa", fabric=name) for name in ("efa-direct", "efa")]
    result = run(*job(rank("a", *offers), rank("b", *offers)), env={"POSE_VERSION": "2.1"})
    assert opened(result, "fabric") == ["efa"] * 2
    assert opened(result, "api") == ["1.18"] * 2
    assert ranks_that_read(result) == 2


@pytest.mark.parametrize("lacking", [0, 1, 2])
def test_a_host_without_an_adapter_is_named(run, rank, lacking):
    ranks = [rank(f"h{i}", files=DOWN if i == lacking else PORT) for i in range(3)]
    result = run(*job(*ranks))
    assert notice(result).startswith(f"{TCP}host h{lacking} has no active RDMA port")
    assert not ranks_that_read(result)


@pytest.mark.parametrize("failing", ["a", "c", "abc"])
def test_a_low_limit_on_locked_memory_is_named(run, rank, failing):
    limit = ["sh", "-c", 'ulimit -l 64; exec "$@"', "sh"]
    faults = {host: "locked" if host in failing else "none" for host in "abc"}
    result = run(*job(*(rank(host, offer(fault=faults[host]), before=limit) for host in "abc")))
    assert notice(result).startswith(TCP)
    assert f"of host {failing[0]}: " in notice(result)
    assert "`ulimit -l` is 64 there" in notice(result)


@pytest.mark.parametrize(
    ("fault", "cause"), [("refused", "No route to host"), ("silent", "no answer within 2 s")]
)
def test_an_adapter_that_opens_but_reaches_nobody(run, rank, fault, cause):
    ranks = rank("a", offer(fault=fault)), rank("b", offer(fault=fault))
    result = run(*job(*ranks), env={"WEFT_TIMEOUT": 6 if fault == "silent" else 30})
    assert notice(result).startswith(
        f"{TCP}ofi: mock0 of host a does not reach rank 1 on host b ({cause})"
    )


def test_hosts_with_different_providers_agree_on_one_that_both_have(run, rank):
    shared = offer("mock1", gigabits=25)
    result = run(*job(rank("a", offer(provider="efa"), shared), rank("b", shared)))
    assert opened(result, "provider") == [VERBS] * 2
    assert ranks_that_read(result) == 2
    assert f"one RDMA adapter on each host ({VERBS} mock1)" in notice(result)


def test_a_broken_rail_is_left_out(run, rank):
    good = offer("mock0"), offer("mock1")
    bad = offer("mock0", "locked"), offer("mock1")
    result = run(*job(rank("a", *good), rank("a", *good), rank("b", *bad), rank("b", *bad)))
    assert opened(result, "device") == ["mock1"] * 4
    assert "on mock0 of host b" in notice(result)


def test_packets_go_on_when_no_more_can_be_registered(run, rank, strict):
    command = strict, "everyone", "sizes", "flood", "drain"
    result = run(*job(*(rank(host, offer(fault="limited"), command=command) for host in "abc")))
    assert (ranks_that_read(result), result.stderr) == (3, "")


@pytest.mark.parametrize(
    ("offered", "is_hardware"),
    [
        (offer(provider="psm3"), True),
        (offer(provider="cxi"), True),
        (offer("eth0", provider="psm3"), False),
        (offer(provider="verbs;ofi_rxd"), False),
        (offer(provider="tcp"), False),
    ],
)
def test_what_counts_as_hardware(run, rank, offered, is_hardware):
    files = {**PORT, "net/eth0/speed": 1000}
    result = run(*job(rank("a", offered, files=files), rank("b", offered, files=files)))
    assert ranks_that_read(result) == (2 if is_hardware else 0)
    assert is_hardware or "has no provider for the adapters of host a" in notice(result)


@pytest.mark.parametrize("damage", ["missing", "unloadable"])
def test_a_weft_without_libfabric_says_so(run, rank, build, program, tmp_path, damage):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/weft").mkdir()
    shutil.copy(build / "lib/libweft.so.0", tmp_path / "lib")
    if damage == "unloadable":
        (tmp_path / "lib/weft/ofi.so").write_text("")
    command = "env", f"LD_LIBRARY_PATH={tmp_path}/lib", program("talk"), "ring"
    result = run(*job(rank("a", command=command), rank("b", command=command)))
    assert notice(result).startswith(f"{TCP}ofi cannot be loaded on host a")


def test_a_job_that_can_move_keeps_to_tcp(run, seeing, strict):
    ranks = [["-env", "WEFT_HOST", host, strict, "sizes"] for host in "ab"]
    result = run(*seeing(PORT), *job(*ranks), env={"WEFT_MIGRATE": 1})
    assert notice(result).startswith(f"{TCP}its ranks can move")
    assert not opened(result, "device")


def test_ranks_spread_over_the_fastest_adapters(run, rank):
    """libfabric knows no speed for mock3, but the kernel does."""
    offers = offer(gigabits=25), offer("mock1"), offer("mock2"), offer("mock3", gigabits=0)
    files = {**PORT, "infiniband/mock3/ports/1/rate": "100 Gb/sec (4X EDR)"}
    result = run(*job(*(rank(host, *offers, files=files) for host in "aaaab")))
    assert opened(result, "device") == ["mock1", "mock2", "mock3", "mock1", "mock1"]
    assert result.stderr == ""


def test_a_makers_own_provider_comes_before_verbs(run, rank):
    offers = offer(), offer(provider="psm2", gigabits=0)
    result = run(*job(rank("a", *offers), rank("b", *offers)))
    assert opened(result, "provider") == ["psm2"] * 2


def test_ranks_spread_over_the_nearest_adapters(run, rank):
    processors = sorted(os.sched_getaffinity(0))[:2]
    if len(processors) < 2:
        pytest.skip("needs two processors")
    offers = [offer(f"mock{i}") for i in range(4)]
    near = {f"infiniband/mock{i}/device/local_cpulist": processors[i // 2] for i in range(4)}
    ranks = [
        rank(host, *offers, files=PORT | near, before=["taskset", "-c", processors[side]])
        for host, side in zip("aaaab", (1, 0, 1, 0, 1), strict=True)
    ]
    assert opened(run(*job(*ranks)), "device") == ["mock2", "mock0", "mock3", "mock1", "mock2"]


@pytest.mark.parametrize(
    ("fault", "settings", "srx", "universe"),
    [
        ("none", {}, "1", "256"),
        ("unshared", {}, "", "256"),
        ("none", {"FI_OFI_RXM_USE_SRX": 0, "FI_UNIVERSE_SIZE": 9}, "0", "9"),
    ],
)
def test_peers_share_one_receive_queue(run, rank, fault, settings, srx, universe):
    result = run(*job(rank("a", offer(fault=fault)), rank("b")), env=settings)
    assert (opened(result, "srx")[0], opened(result, "universe")[0]) == (srx, universe)
    assert opened(result, "left") == [str(settings.get("FI_UNIVERSE_SIZE", ""))] * 2
    assert (ranks_that_read(result), result.stderr) == (2, "")


@pytest.mark.parametrize(
    ("files", "posing", "status", "detail"),
    [
        (DOWN, False, "note", "no active RDMA port"),
        (PORT, False, "warning", "libfabric has no provider for the adapters"),
        (PORT, True, "ok", "reached each other"),
    ],
)
def test_the_doctor_tries_the_adapters(
    run, seeing, program, unsanitized, files, posing, status, detail
):
    stand_in = program("strict_fabric", "-shared", "-fPIC", "-Wl,--as-needed") if posing else None
    result = run(*seeing(files), "weft", "doctor", env={"LD_PRELOAD": stand_in})
    (line,) = re.findall(r"(?m)^rdma .*", result.stdout)
    assert line.split()[1] == status
    assert detail in line
