"""Weft's maps are those that the real launchers gave, as tests/maps/expected.txt records them."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "maps"))

import weft  # noqa: E402
from cases import REFUSED, Case, read_records  # noqa: E402
from random_cases import SYNTAXES, random_case  # noqa: E402


@pytest.fixture
def map_of(build):
    return lambda case: weft.map_of(build / "bin/mpiexec", case)


@pytest.mark.parametrize("record", read_records(), ids=lambda record: record.case.line)
def test_a_map_is_that_of_the_launcher_whose_syntax_it_is(map_of, record):
    made = map_of(record.case)
    assert (REFUSED if made.startswith(REFUSED) else made) == record.map


@pytest.mark.parametrize(
    "line, expected",
    [
        # The default: equal shares of each host.
        ("-n 4", "a:0-3 a:4-7 a:8-11 a:12-15"),
        ("-hosts a:2,b -n 3", "a:0-7 a:8-15 b"),
        ("-N 2 -H a,b", "a:0-7 a:8-15 b:0-7 b:8-15"),
        ("--oversubscribe -n 2", "a:0-7 a:8-15"),
        ("OMPI_MCA_rmaps_base_oversubscribe=1 -n 2", "a:0-7 a:8-15"),
        ("PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe -n 2", "a:0-7 a:8-15"),
        # Words that both launchers have are read by the dashes, unless other options tell.
        ("-n 3 -bind-to core", "a:0-1 a:2-3 a:4-5"),
        ("-n 3 --bind-to core", "a:0-1 a:8-9 a:2-3"),
        ("-n 3 -bind-to core -x HOME", "a:0-1 a:8-9 a:2-3"),
        ("-n 3 --bind-to core -ppn 3", "a:0-1 a:2-3 a:4-5"),
        ("-n 4 --bind-to none -hosts a,b", "a b a b"),
        ("-n 2 --bind-to core:2", "a:0-3 a:4-7"),
        ("-n 2 -map-by socket", "a:0-7 a:8-15"),
        # An option beats a variable, whoever's it is.
        ("I_MPI_PIN_DOMAIN=socket HYDRA_BINDING=numa -n 2 -bind-to core", "a:0-1 a:2-3"),
        ("I_MPI_PERHOST=2 -hosts a,b -bind-to none", "a a b b"),
        ("I_MPI_PERHOST=2 -hosts a,b -bind-to none -ppn 1", "a b"),
        ("I_MPI_HYDRA_HOST_FILE=<b|c> x", "b c"),
        # Where Open MPI would ask for --oversubscribe, Weft goes on as if it had been given.
        ("-H a,b --map-by ppr:1:socket --bind-to socket", "a:0-7 a:8-15 b:0-7 b:8-15"),
        ("-n 9 --bind-to core", "a:0-1 a:8-9 a:2-3 a:10-11 a:4-5 a:12-13 a:6-7 a:14-15 a:0-1"),
        ("-n 9 --map-by slot:HWTCPUS --bind-to hwthread", " ".join(f"a:{n}" for n in range(9))),
        # Where a version of Open MPI departs from its manual, Weft follows the manual.
        ("-H b:2,a:2 --map-by core", "b:0-1 b:2-3 a:0-1 a:2-3"),
        ("-H a:2,b:2 -n 5 --map-by package:OVERSUBSCRIBE", "a a a b b"),
        ("-H a:4,b:4 --npernode 2 --map-by socket", "a:0-7 a:8-15 b:0-7 b:8-15"),
        ("--cpu-list 2,5,4 --bind-to cpu-list:ordered", "a:4-5 a:10-11 a:8-9"),
        ("--hostfile <a slots=1 max_slots=2|b slots=1> -n 6 --map-by slot", "a a b b b b"),
    ],
)
def test_maps_that_weft_decides(map_of, line, expected):
    assert map_of(Case("plain", line)) == expected


@pytest.mark.parametrize("launcher", SYNTAXES)
def test_any_line_gives_as_many_ranks_as_it_asks_for_or_is_refused(map_of, launcher):
    made = 0
    for seed in range(60):
        case = random_case(launcher, seed)
        words, places = case.line.split(), map_of(case).split()
        if places[0] == REFUSED:
            continue
        made += 1
        counts = [int(words[i + 1]) for i, word in enumerate(words) if word == "-n"]
        assert not counts or len(places) == sum(counts), case
        if len(counts) == 2:
            assert ["/y" in place for place in places] == [False] * counts[0] + [True] * counts[1]
    assert made > 30
