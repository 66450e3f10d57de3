// ranks: 3
// local: which modules can serve depends on the transport and the hosts
// env: WEFT_TRANSPORT=tcp
// `auto` keeps on trial only modules that serve. One that passes its calls on has the pace of the
// module behind it, and would win by chance.
#include <mpi.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#include "check.h"
#include "control/choice/choose.h"
#include "control/choice/finding.h"

enum { BYTES = 260 << 10 }; // too long for `eager` to send synchronously

static char out[3 * BYTES], in[3 * BYTES];
static int rank;

// Of the present phase. A module that is no longer a candidate cannot win.
static bool is_decided_without(const char *slot, const char *unfit) {
    for (const weft_finding *entry = weft_finding_list; entry; entry = entry->next) {
        if (strcmp(entry->slot->name, slot) || strcmp(entry->phase, weft_steering.labels.phase))
            continue;
        for (int i = 0; entry->selector.round && i < entry->selector.count; i++)
            CHECK(entry->selector.ways[i].dropped || !strstr(unfit, entry->candidates[i]->name));
        return entry->decided;
    }
    return false;
}

static void send_synchronously(void) {
    if (rank == 0)
        MPI_Ssend(out, BYTES, MPI_CHAR, 1, 0, MPI_COMM_WORLD);
    if (rank == 1)
        MPI_Recv(in, BYTES, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void gather(void) {
    MPI_Allgather(out, BYTES, MPI_CHAR, in, BYTES, MPI_CHAR, MPI_COMM_WORLD);
}

static void try_out(const char *rule, const char *slot, void (*call)(void), const char *unfit) {
    CHECK(!weft_comm_set(MPI_COMM_WORLD, rule));
    for (int decided = 0; !decided;) {
        call();
        decided = !rank && is_decided_without(slot, unfit);
        MPI_Bcast(&decided, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

// At first the program only gathers, and then it also sleeps for far longer than that takes.
static void looks_again_when_the_pace_changes(void) {
    weft_set_phase("watched");
    size_t place = weft_results.count;
    for (int trials = 0; trials < 2;) {
        gather();
        if (trials && !rank)
            usleep((useconds_t)(5e6 * weft_results.items[place].seconds) + 100);
        trials = !rank && weft_results.count > place ? weft_results.items[place].trials : 0;
        MPI_Bcast(&trials, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
    CHECK(rank || weft_results.items[place].seconds > 100e-6);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    try_out("protocol = auto", "protocol", send_synchronously, "eager rdma");
    // On one host, and on a number of ranks that is no power of two.
    try_out("allgather = auto", "allgather", gather, "hierarchical recursive-doubling");
    looks_again_when_the_pace_changes();
    weft_set_phase("filtered");
    try_out("filter = checksum", "protocol", send_synchronously, "eager rdma single-copy");
    MPI_Finalize();
    return 0;
}
