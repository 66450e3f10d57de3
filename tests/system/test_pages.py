"""The pages that --html writes."""

import re
from html.parser import HTMLParser

import pytest

TREE = "fat-tree:leaves=4,hosts=8,spines=2"
MARKUP = "<script>&"


class Page(HTMLParser):
    """Checks that a page is well formed and stands alone, and keeps its tags and texts."""

    def __init__(self, path):
        super().__init__()
        self.open, self.tags, self.text, self.boxes = [], [], [], []
        self.source = path.read_text()
        self.feed(self.source)
        assert not self.open and not {"script", "link", "img"} & set(self.tags)

    def handle_starttag(self, tag, attributes):
        assert not any(k in ("src", "href") or "nan" in v or "inf" in v for k, v in attributes)
        self.tags.append(tag)
        self.open += [tag] * (tag not in ("meta", "br", "wbr"))
        if ("class", "box") in attributes:
            self.boxes.append([float(dict(attributes)[k]) for k in ("x", "y", "width", "height")])

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture
def page_of(run, tmp_path):
    def write(*words):
        run("weft", *words, "--html", tmp_path / "page.html")
        return Page(tmp_path / "page.html")

    return write


def write_log(path, jobs):
    rest = "-1 1 1 1 1 1 1 -1 -1"
    rows = [f"{n} {at} -1 {run} {size} -1 -1 {size} {run} {rest}\n" for n, (at, run, size) in jobs]
    path.write_text("".join(rows))
    return path


def test_a_replay_shows_hours_and_changes(page_of, tmp_path):
    log = write_log(tmp_path / f"{MARKUP}.swf", enumerate([(0, 36000, 20), (0, 18000, 20)], 1))
    page = page_of("replay", TREE, "torus:8x5", log, "--share", 0, "--policy", "first-fit")
    assert any(log.name in text for text in page.text)
    assert "job 2: 20 hosts, waited 10 h, 1.00×" in page.text
    assert re.search(
        r"makespan</td><td>10 h</td><td>15 h<.*<td>10 h<br><small>-33.3% \(", page.source, re.S
    )


def test_a_long_log_is_shown_whole_on_a_small_page(page_of, tmp_path):
    days = 250
    jobs = [(n + 1, (n * 3600, 3600, 16)) for n in range(24 * days)]
    page = page_of(
        "replay", TREE, write_log(tmp_path / "log.swf", jobs), "--policy", "first-fit", "--share", 0
    )
    chart = re.search(r'"Gantt chart".*?</svg>', page.source, re.S)[0]
    assert f">{days} days<" in chart and len(page.source) < 50_000
    assert re.findall(r"M0 (\d+)\.5h222", chart) == [str(host) for host in range(16)]


@pytest.mark.parametrize(
    "fabric, switches",
    [
        ("fat-tree:k=4", 20),
        ("fat-tree:k=16", 320),
        ("fat-tree:k=74", 6845),
        ("torus:4x4", 16),
        ("torus:20x20x20", 8000),
        ("hypercube:10", 1024),
        ("dragonfly:groups=17,routers=8,hosts=8", 136),
        ("random:switches=18,degree=3", 18),
    ],
)
def test_every_switch_is_in_a_named_box_and_no_boxes_overlap(page_of, fabric, switches):
    page = page_of("simulate", fabric, "ring:1MiB", "--ranks", 16)
    titles = re.findall(r"<g><title>(?:(\d+) switches, )?([a-z]+)", page.source)
    assert sum(int(count or 1) for count, name in titles if name != "h") == switches
    assert len(page.boxes) <= 64 and len(page.source) < 100_000
    for i, (x, y, width, height) in enumerate(page.boxes):
        assert x >= 0 and y >= 0 and x + width <= 1000
        for u, v, wide, high in page.boxes[:i]:
            assert x >= u + wide or u >= x + width or y >= v + high or v >= y + height


def test_one_busy_cable_shows_among_thousands(page_of):
    page = page_of("simulate", "fat-tree:k=16", "incast:1MiB")
    full = [text for text in page.text if text.endswith(": 100.0%")]
    assert len(full) == 1 and full[0].endswith("the busiest is leaf0 to h0: 100.0%")


def test_adapters_inside_switches_take_no_place_in_the_drawing(page_of, tmp_path):
    (tmp_path / "net").write_text(
        "SW 1 1 0x1 4x QDR - CA 3 1 0x3 ( 'leaf' - 'n1 hca' )\n"
        "SW 1 2 0x1 4x QDR - SW 2 1 0x2 ( 'leaf' - 'spine' )\n"
        "SW 1 3 0x1 4x QDR - CA 4 1 0x4 ( 'leaf' - 'Aggregation Node' )\n"
        "SW 2 2 0x2 4x QDR - CA 5 1 0x5 ( 'spine' - 'Aggregation Node' )\n"
    )
    page = page_of("simulate", tmp_path / "net", "ring:1")
    assert re.findall(r"<g><title>(\w+)", page.source) == ["spine", "leaf", "n1"]


def test_a_mapping_shows_both_orders(page_of):
    text = page_of("map", TREE, "shift:1MiB,by=16").text
    middle = text.index("Load in the new order")
    for part, load in (text[:middle], "100.0%"), (text[middle:], "0.0%"):
        assert [line.split()[-1] for line in part if "spine" in line and "%" in line] == [load] * 8


def test_users_text_stays_text(page_of, tmp_path):
    net, jobs = tmp_path / f"{MARKUP}.edges", tmp_path / "jobs"
    net.write_text("a b\nb c\nc d\n")
    jobs.write_text(f"JOBID NODELIST\n{MARKUP} h[0,2]\n2 h[1,3]\n")
    for words in ("outage", net), ("compare", net, "torus:2x2", "synthetic:jobs=9"):
        assert any(net.name in text for text in page_of(*words).text)
    assert MARKUP in page_of("contention", "mesh:4x1", "--jobs", jobs).text


def test_a_loss_is_shown_against_the_whole_network(page_of):
    page = page_of("outage", "fat-tree:leaves=2,hosts=4,spines=2", "--switch", "spine0")
    assert "1.34 ms (+100.0%)" in page.text


def test_a_page_that_cannot_be_written(run, tmp_path):
    run("weft", "simulate", TREE, "ring:1", "--html", tmp_path / "absent/page.html", status=1)
