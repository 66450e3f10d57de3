// The input is a host file, a rank file or a file of programs, or else a command line with a word
// on each line, by its first byte. What is read is then mapped to a machine of two sockets.
// sources: launch/options/allocation.c launch/options/hosts.c launch/options/hydra.c
// sources: launch/options/intel.c launch/options/lines.c launch/options/mca.c
// sources: launch/options/open_mpi.c launch/options/options.c launch/options/output.c
// sources: launch/options/output_options.c launch/options/placement.c launch/options/rank_file.c
// sources: launch/options/soft.c launch/options/table.c launch/map/bind.c launch/map/deal.c
// sources: launch/map/hosts.c launch/map/machine.c launch/map/map.c launch/map/show.c
// sources: launch/map/open_mpi/attempt.c launch/map/open_mpi/binding.c
// sources: launch/map/open_mpi/mapping.c launch/map/open_mpi/ranking.c
#include <ctype.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/processor_list.h"
#include "fuzz/fuzz.h"
#include "launch/map/map.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

// Two sockets of two cores of two threads, as weft_machine_describe would have it.
static const char machine[] = "simulated 0:0:127:127 4:5:127:64 1:2:127:120 5:5:127:64 "
                              "2:0:127:127 6:5:127:64 3:2:127:120 7:5:127:64";
enum { THREADS = 8 };

// mpiexec keeps what it reads until it exits.
const char *__asan_default_options(void);  // NOLINT(bugprone-reserved-identifier)
const char *__asan_default_options(void) { // NOLINT(bugprone-reserved-identifier)
    return "detect_leaks=0";
}

// Large numbers make large jobs, which are slow and no different. A path could name a device.
static bool is_modest(const char *text) {
    int digits = 0;
    for (; *text; text++) {
        digits = isdigit((unsigned char)*text) ? digits + 1 : 0;
        if (digits > 2 || *text == '/')
            return false;
    }
    return true;
}

static void check_map(const weft_job_map *map) {
    CHECK(map->size > 0);
    for (int rank = 0; rank < map->size; rank++) {
        const weft_place *place = &map->places[rank];
        CHECK_EQ(place->rank, rank);
        CHECK((size_t)place->host < map->hosts.count);
        CHECK(*map->hosts.items[place->host].name != '-');
        CHECK(place->local_rank < place->local_size);
        CHECK(rank == 0 || place->program >= place[-1].program);
        weft_processors set = {0};
        CHECK(!place->processors || weft_processors_read(place->processors, &set));
        CHECK(!weft_processors_have(&set, THREADS));
    }
}

static void launch(char **words, bool may_map) {
    enum { MOST_HOSTS = 100 };
    weft_launch = (struct weft_launch){0};
    weft_placement = (struct weft_placement){0};
    if (weft_launch_read(words, ":") || weft_launch.help || weft_launch.version || !may_map)
        return;
    weft_launch.show_map = weft_launch.show_hosts = weft_launch.show_bindings = false;
    weft_launch.dry_run = false;
    weft_job_map map;
    if (weft_map_choose_hosts(&map) || map.hosts.count > MOST_HOSTS)
        return;
    for (size_t host = 0; host < map.hosts.count; host++)
        map.hosts.items[host].machine = machine;
    if (!weft_map_place_ranks(&map))
        check_map(&map);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    WEFT_SCOPED char *text = fuzz_text(data + 1, size - 1);
    int file = memfd_create("input", 0);
    CHECK(weft_write_all(file, data + 1, size - 1));
    WEFT_SCOPED char *path = weft_format("/proc/self/fd/%d", file);
    bool modest = is_modest(text);
    if (data[0] == 'h') {
        launch((char *[]){"-f", path, "x", NULL}, modest);
        launch((char *[]){"-f", path, "--map-by", "socket:span", "x", NULL}, modest);
    } else if (data[0] == 'r') {
        launch((char *[]){"-H", "a,b", "-rf", path, "x", NULL}, modest);
    } else if (data[0] == 'p' && modest) {
        launch((char *[]){"--app", path, NULL}, true);
    } else if (modest) {
        WEFT_SCOPED weft_words words = {0};
        for (char *rest = text; rest;)
            weft_words_add(&words, strsep(&rest, "\n"));
        launch(words.items, true);
    }
    close(file);
    return 0;
}
