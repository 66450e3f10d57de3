"""The batch modules, across the hosts of a testbed.

Its links are not shaped, so a batch that takes as long as WEFT_BANDWIDTH needs has been paced.
Times are only ever checked from below.
"""

import json

import pytest

FABRIC = "fat-tree:leaves=2,hosts=4,spines=2"
MAPPED = {"WEFT_FABRIC": FABRIC, "WEFT_BANDWIDTH": "40Mbit"}
SENDERS, REPETITIONS, BYTES = 3, 8, 16384
# Each sender's last chunk may leave at once, and ranks leave a barrier at different times.
PACED_SECONDS = 0.7 * SENDERS * BYTES / 5e6


@pytest.fixture(scope="module")
def incast(run, cluster, program):
    def start(*steps, hosts="h0,h1,h4,h5", status=0, **settings):
        job = ["mpiexec", "-n", SENDERS + 1, "-hosts", hosts, program("incast"), *steps]
        return run(*cluster, *job, env=settings, status=status)

    return start


def reports(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize(
    "settings",
    [
        "WEFT_BATCH=paced",
        "WEFT_BATCH=rounds",
        "WEFT_BATCH=local",
        "WEFT_BATCH=paced WEFT_TRANSPORT=udp WEFT_FILTER=checksum",
        "WEFT_BATCH=paced WEFT_PROTOCOL=rendezvous WEFT_WAIT=sleep",
        "WEFT_BATCH=rounds WEFT_FABRIC=torus:3",
        "WEFT_POLICY=POLICY",
    ],
)
def test_schedules_change_no_result(run, build, cluster, tmp_path, settings):
    """Under the policy, ranks choose different modules for one batch."""
    policy = tmp_path / "policy"
    policy.write_text("batch = none when bytes < 30K\nbatch = rounds when bytes < 200K\n")
    words = settings.replace("=POLICY", f"={policy}").split()
    job = ["mpiexec", "-n", 5, "-hosts", "h0:2,h1,h6,h7", build / "tests/mpi_batches"]
    run(*cluster, "env", *words, *job, env=MAPPED | {"WEFT_BANDWIDTH": "1Gbit"}, timeout=20)


@pytest.mark.parametrize("module", ["paced", "rounds", "local"])
def test_an_incast_takes_as_long_as_its_receiver_needs(incast, module):
    for report in reports(incast("alltoallv", "startall", "isend", WEFT_BATCH=module, **MAPPED)):
        assert report["batches"] == SENDERS * REPETITIONS and report["module"] == module
        assert report["seconds"] > PACED_SECONDS
        assert (report["batches_planned"] > 0) == (module != "local")


def test_a_plan_is_kept_while_its_pattern_holds(incast):
    _, again = reports(incast("alltoallv", "alltoallv", **MAPPED))
    assert again["plans_made"] == 0 and again["batches_planned"] == SENDERS * REPETITIONS
    assert again["bytes_metered"] == SENDERS * REPETITIONS * BYTES


@pytest.mark.parametrize(
    ("settings", "module"), [(MAPPED, "paced"), ({"WEFT_BANDWIDTH": "40 Mbit/s"}, "local")]
)
def test_plain_sends_are_scheduled_only_if_a_rule_asks(incast, settings, module):
    steps = ["startall", "isend", f"batch = {module}", "isend", "batch = none", "alltoallv"]
    found = reports(incast(*steps, **settings))
    assert [report["batches"] > 0 for report in found] == [True, False, True, False]
    assert [report["module"] for report in found] == [module, module, module, "none"]


@pytest.mark.parametrize("module", ["dawdle", "timetable"])
def test_a_plug_in_can_fill_the_slot(incast, run, root, tmp_path, module):
    source, plugin = root / "tests/system/programs/slow_batches.c", tmp_path / "slow.so"
    run("mpicc", "-shared", "-fPIC", source, "-o", plugin, "-lweft")
    result = incast("alltoallv", WEFT_PLUGINS=plugin, WEFT_BATCH=module, **MAPPED)
    [report] = reports(result)
    assert report["module"] == module and report["seconds"] > 0.7 * 0.06
    assert (report["batches_planned"] > 0) == (module == "timetable")


def test_a_module_can_be_chosen_late_without_any_setting(run, cluster, program):
    """These messages are large whatever the adapter's speed."""
    job = ["mpiexec", "-n", 3, "-hosts", "h0,h1,h4", program("incast", "-DBYTES=300000")]
    found = reports(run(*cluster, *job, "alltoallv", "batch = local", "alltoallv", "isend"))
    assert [report["batches"] for report in found] == [0, 2 * REPETITIONS, 2 * REPETITIONS]


def test_nothing_is_scheduled_unasked_or_within_a_host(incast):
    for result in incast("alltoallv"), incast("alltoallv", hosts="h0", **MAPPED):
        assert reports(result)[0]["batches"] == 0 and not result.stderr


def test_ranks_of_one_host_share_its_adapter(run, cluster, program):
    job = ["mpiexec", "-n", 6, "-hosts", "h0:3,h1,h2,h3", program("incast"), "pairs"]
    result = run(*cluster, *job, env={"WEFT_BANDWIDTH": "40Mbit"})
    assert reports(result)[0]["seconds"] > PACED_SECONDS


def test_an_unknown_host_is_named_and_still_takes_part(incast):
    result = incast("alltoallv", **MAPPED | {"WEFT_FABRIC": "torus:5"})
    assert result.stderr.count("WEFT_FABRIC has no host") == 1 and "'h5'" in result.stderr
    assert reports(result)[0]["batches"] == SENDERS * REPETITIONS


def test_the_fabric_says_who_shares_a_switch(run, cluster, program, tmp_path):
    (tmp_path / "policy").write_text("filter = checksum when locality == switch\n")
    job = ["mpiexec", "-n", 3, "-hosts", "h0,h3,h4", program("incast"), "filters"]
    result = run(*cluster, *job, env=MAPPED | {"WEFT_POLICY": tmp_path / "policy"})
    assert result.stdout.split() == ["none", "checksum", "none"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("WEFT_FABRIC", "/no/such/file"), ("WEFT_BANDWIDTH", "25"), ("WEFT_HEADROOM", "8")],
)
def test_bad_settings_are_named(run, program, name, value):
    result = run("mpiexec", "-n", 1, program("incast"), env={name: value}, status=None)
    assert result.returncode and name in result.stderr


@pytest.mark.parametrize("form", ["alltoallv", "isend"])
def test_pacing_comes_and_goes_with_congestion(run, testbed, program, form):
    """Only the port to the receiver is slow. A busy host can make it seem far slower or faster."""
    port = "qdisc {} dev to-h0 root tbf rate 100mbit burst 8000 limit 16000"
    script = f"""
        for host in 1 2 3 4; do ip -n h$host link set eth0 gso_max_segs 1; done
        tc -n leaf0 {port.format("add")}
        mpiexec -n 5 -hosts h0,h1,h2,h3,h4 {program("congestion", "-lweft")} {form} \\
            'tc -n leaf0 {port.format("del")}'"""
    rate = int(run(testbed, "--", "sh", "-ec", script, timeout=120).stdout)
    assert 12.5e6 / 20 < rate < 12.5e6 * 20
