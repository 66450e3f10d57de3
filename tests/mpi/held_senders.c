// ranks: 3
// env: WEFT_TRANSPORT=tcp
// A receiver that polls, is slow, or waits for a third rank holds its senders back.
#include <mpi.h>
#include <unistd.h>
#include <weft.h>

#include "base/list.h"
#include "check.h"
#include "engine/channel/channel.h"
#include "engine/core/request.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/match.h"
#include "engine/p2p/message.h"

enum { WINDOW = 4 << 20, MESSAGES = 3 * WINDOW / WEFT_ENVELOPE_COST, DATA = 1, NEVER, LATE };

// Senders have their windows, and one message more. No loan is smaller than the slack.
enum { SLACK = 512 << 10 };

static int rank;

static size_t unexpected_messages(void) {
    size_t count = 0;
    weft_list_each (node, &weft_unexpected.entries)
        count++;
    return count;
}

static void check_bounded(int senders) {
    CHECK(unexpected_messages() * WEFT_ENVELOPE_COST <= (size_t)senders * WINDOW + SLACK);
}

static void poll_once(void) {
    MPI_Iprobe(MPI_ANY_SOURCE, NEVER, MPI_COMM_WORLD, &(int){0}, MPI_STATUS_IGNORE);
}

// Polls until the senders are held, and then for long enough that any probe has come back.
static void poll_until_held(int senders) {
    for (int sender = 1; sender <= senders; sender++)
        while (weft_list_empty(&weft_channel_shortage(weft_channel_to(sender))->unsupplied))
            poll_once();
    for (double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
        poll_once();
    check_bounded(senders);
}

static void send_all(int count, int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm)) {
    for (int i = 0; i < MESSAGES; i++)
        send(&i, count, MPI_INT, 0, DATA, MPI_COMM_WORLD);
}

static void receive_all(int sender, int count) {
    for (int i = 0; i < MESSAGES; i++) {
        int value = i;
        MPI_Recv(&value, count, MPI_INT, sender, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        CHECK(value == i);
    }
}

static void two_senders(int count) {
    if (rank) {
        send_all(count, MPI_Send);
        return;
    }
    poll_until_held(2);
    receive_all(2, count);
    check_bounded(1);
    receive_all(1, count);
}

static void buffered(void) {
    static char buffer[10 * (MPI_BSEND_OVERHEAD + sizeof(int))];
    if (rank == 1) {
        MPI_Buffer_attach(buffer, sizeof buffer);
        send_all(1, MPI_Bsend);
        MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    } else if (rank == 0) {
        poll_until_held(1);
        receive_all(1, 1);
    }
}

// Rank 2 is late, from the moment at which rank 0 tells it to be.
static void be_late(void) {
    MPI_Recv(NULL, 0, MPI_INT, 0, LATE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    usleep(300000);
}

static void receiver_waits_for_another(bool probes) {
    if (rank == 1) {
        send_all(1, MPI_Send);
    } else if (rank == 2) {
        be_late();
        MPI_Send(NULL, 0, MPI_INT, 0, LATE, MPI_COMM_WORLD);
    } else {
        poll_until_held(1);
        MPI_Send(NULL, 0, MPI_INT, 2, LATE, MPI_COMM_WORLD);
        if (probes)
            MPI_Probe(2, LATE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Recv(NULL, 0, MPI_INT, 2, LATE, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        check_bounded(1);
        receive_all(1, 1);
    }
}

static void gather_with_a_late_rank(void) {
    CHECK(!weft_comm_set(MPI_COMM_WORLD, "gather = linear")); // by messages, also on one host
    if (rank == 0) {
        poll_until_held(1);
        MPI_Send(NULL, 0, MPI_INT, 2, LATE, MPI_COMM_WORLD);
    } else if (rank == 2) {
        be_late();
    }
    for (int i = 0; i < MESSAGES; i++) {
        int all[3] = {0};
        MPI_Gather(&i, 1, MPI_INT, all, 1, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK(rank || (all[1] == i && all[2] == i));
        if (rank == 0 && i == 0)
            check_bounded(2);
    }
}

// The sender lets more requests pile up only after it has waited in vain for one to finish. That
// happens whenever a busy host keeps the receiver from running, so such waits are counted.
static void freed_requests(void) {
    enum { ALLOWANCE = 8192 };
    const double patience = 0.25;
    double most = 2 * ALLOWANCE;
    for (int i = 0; i < 4 * MESSAGES && rank < 2; i++) {
        if (rank == 0) {
            MPI_Recv(NULL, 0, MPI_INT, 1, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            continue;
        }
        MPI_Request request;
        MPI_Isend(NULL, 0, MPI_INT, 0, DATA, MPI_COMM_WORLD, &request);
        double start = MPI_Wtime();
        MPI_Request_free(&request);
        if (MPI_Wtime() - start >= patience)
            most *= 2;
    }
    CHECK(rank != 1 || weft_requests.count < most);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    two_senders(0);
    MPI_Barrier(MPI_COMM_WORLD);
    two_senders(1);
    MPI_Barrier(MPI_COMM_WORLD);
    buffered();
    MPI_Barrier(MPI_COMM_WORLD);
    receiver_waits_for_another(false);
    MPI_Barrier(MPI_COMM_WORLD);
    receiver_waits_for_another(true);
    MPI_Barrier(MPI_COMM_WORLD);
    gather_with_a_late_rank();
    MPI_Barrier(MPI_COMM_WORLD);
    freed_requests();
    return MPI_Finalize();
}
