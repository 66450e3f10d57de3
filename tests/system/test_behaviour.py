"""How jobs communicate in a replay: latency, routing and recorded traffic."""

import pytest
from pytest import approx


@pytest.fixture
def log(tmp_path):
    """Writes a log with one job of 100 s, whose executable is number 7."""

    def write(hosts):
        path = tmp_path / "log.swf"
        path.write_text(f"1 0 0 100 {hosts} -1 -1 {hosts} 100 -1 1 1 1 7 1 1 -1 -1\n")
        return path

    return write


@pytest.fixture
def stretch(weft_json, log):
    def replay(fabric, hosts, *words):
        words = ("--policy", "first-fit", "--sensitive", 1, "--seed", 1, *words)
        return weft_json("replay", fabric, log(hosts), *words)["policies"][0]["stretch"]

    return replay


def test_distance_costs_latency(stretch):
    # Round a line of five, four routes have 3 links and one has 6. No link has two messages.
    ring = ("mesh:5x1", 5, "--pattern", "ring")
    further = (18 / 5 + 6) / 2 - 2
    assert stretch(*ring, "--small", 1) == approx(1 + 0.3 * further * 0.1 / 1.2)
    assert stretch(*ring, "--small", 0.5, "--latency", "1us") == approx(1 + 0.15 * further / 3)
    assert stretch(*ring, "--small", 0) == stretch(*ring, "--latency", 0) == approx(1)
    assert 1 < stretch(*ring) < stretch(*ring, "--small", 1)


def test_a_job_under_one_switch_runs_as_logged(stretch):
    assert stretch("fat-tree:leaves=2,hosts=4,spines=1", 4, "--small", 1) == approx(1)


def test_adaptive_routing_spreads_a_job(stretch):
    words = (16, "--pattern", "alltoall", "--small", 0, "--hosts", "h[0-15]")
    fabric = "dragonfly:groups=9,routers=4,hosts=2"
    assert stretch(fabric + ",routing=adaptive", *words) < 0.9 * stretch(fabric, *words)


THIN = "fat-tree:leaves=2,hosts=4,spines=1"


@pytest.mark.parametrize("ranks", [2, 4, 8, 64])
def test_recorded_traffic_is_scaled_to_the_job(stretch, tmp_path, ranks):
    # Each rank sends to the other half, so four hosts share the one uplink.
    rows = "".join(f"{rank},{(rank + ranks // 2) % ranks},1000\n" for rank in range(ranks))
    (path := tmp_path / "traffic.csv").write_text("src,dst,bytes\n# share=0.5\n" + rows * 2)
    assert stretch(THIN, 8, "--small", 0, "--traffic", f"7={path}") == approx(1 + 0.5 * 3)


def test_a_recording_may_name_hosts_and_lack_a_share(run, stretch, log, tmp_path):
    (path := tmp_path / "traffic.csv").write_text("src,dst,bytes\nh1,h2,10\n")
    assert stretch(THIN, 8, "--small", 0, "--traffic", f"7={path}") == approx(1 + 0.3 * 3)
    run("weft", "replay", THIN, log(8), "--traffic", f"7={path}", "--csv", tmp_path / "jobs")
    assert ",sensitive,recorded," in (tmp_path / "jobs").read_text()


@pytest.mark.parametrize(
    "given, message",
    [("7", "not APP=FILE"), ("8={0}", "no job has '8'"), ("7={0},7={0}", "twice"), ("7=no", "no:")],
)
def test_bad_recordings_are_refused(run, log, tmp_path, given, message):
    (path := tmp_path / "traffic.csv").write_text("src,dst,bytes\n0,1,10\n")
    words = ("--traffic", given.format(path))
    assert message in run("weft", "replay", THIN, log(8), *words, status=2).stderr
