// Point-to-point cases: p2p.PATTERN.VARIANT...
#include <stdlib.h>

#include "harness.h"

#define WORLD MPI_COMM_WORLD

enum { IN_FLIGHT = 32, DEPTH = 1024, PARTITIONS = 8, SIGNAL = DEPTH, HALO_REQUESTS = 4 };

static MPI_Request requests[DEPTH];
static int partner;
static bool leads; // the first of its pair

static void signal_partner(void) {
    MPI_Send(NULL, 0, MPI_BYTE, partner, SIGNAL, WORLD);
}

static void await_partner(void) {
    MPI_Recv(NULL, 0, MPI_BYTE, partner, SIGNAL, WORLD, MPI_STATUS_IGNORE);
}

// Send modes

typedef int start_function(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct mode {
    int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    start_function *start, *prepare;
} modes[] = {
    {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
    {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
    {MPI_Rsend, MPI_Irsend, MPI_Rsend_init},
    {MPI_Send, MPI_Isend, MPI_Send_init},
};
static const struct mode *mode;
static bool is_ready_mode, is_persistent;

// Ways to receive

static void by_recv(void) {
    MPI_Recv(in, length, MPI_DOUBLE, partner, 0, WORLD, MPI_STATUS_IGNORE);
}

static int count_in(const MPI_Status *status) {
    int count;
    MPI_Get_count(status, MPI_DOUBLE, &count);
    return count;
}

static void by_wildcards(void) {
    MPI_Status status;
    MPI_Recv(in, length, MPI_DOUBLE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    require(status.MPI_SOURCE == partner && count_in(&status) == length);
}

static void by_probe(void) {
    MPI_Status status;
    MPI_Probe(partner, 0, WORLD, &status);
    MPI_Recv(in, count_in(&status), MPI_DOUBLE, partner, 0, WORLD, MPI_STATUS_IGNORE);
}

static void by_iprobe(void) {
    MPI_Status status;
    for (int found = 0; !found;)
        MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, &status);
    MPI_Recv(in, count_in(&status), MPI_DOUBLE, status.MPI_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void by_mprobe(void) {
    MPI_Status status;
    MPI_Message message;
    MPI_Mprobe(partner, 0, WORLD, &message, &status);
    MPI_Mrecv(in, count_in(&status), MPI_DOUBLE, &message, MPI_STATUS_IGNORE);
}

static void by_improbe(void) {
    MPI_Status status;
    MPI_Message message;
    for (int found = 0; !found;)
        MPI_Improbe(partner, 0, WORLD, &found, &message, &status);
    MPI_Imrecv(in, count_in(&status), MPI_DOUBLE, &message, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static const struct named_step receivers[] = {
    {"wildcards", by_wildcards}, {"probe", by_probe},     {"iprobe", by_iprobe},
    {"mprobe", by_mprobe},       {"improbe", by_improbe}, {"p2p", by_recv},
};
static void (*receive)(void);

// Ways to complete a halo's requests

static void by_waitall(void) {
    MPI_Waitall(HALO_REQUESTS, requests, MPI_STATUSES_IGNORE);
}

static void by_wait(void) {
    for (int i = 0; i < HALO_REQUESTS; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void by_waitany(void) {
    for (int i = 0, index; i < HALO_REQUESTS; i++)
        MPI_Waitany(HALO_REQUESTS, requests, &index, MPI_STATUS_IGNORE);
}

static void by_waitsome(void) {
    int indices[HALO_REQUESTS];
    for (int done = 0, count; done < HALO_REQUESTS; done += count)
        MPI_Waitsome(HALO_REQUESTS, requests, &count, indices, MPI_STATUSES_IGNORE);
}

static void by_test(void) {
    for (int done = 0, flag; done < HALO_REQUESTS; done += flag)
        MPI_Test(&requests[done], &flag, MPI_STATUS_IGNORE);
}

static void by_testall(void) {
    for (int flag = 0; !flag;)
        MPI_Testall(HALO_REQUESTS, requests, &flag, MPI_STATUSES_IGNORE);
}

static void by_testany(void) {
    for (int done = 0, index, flag; done < HALO_REQUESTS; done += flag)
        MPI_Testany(HALO_REQUESTS, requests, &index, &flag, MPI_STATUS_IGNORE);
}

static void by_testsome(void) {
    int indices[HALO_REQUESTS];
    for (int done = 0, count; done < HALO_REQUESTS; done += count)
        MPI_Testsome(HALO_REQUESTS, requests, &count, indices, MPI_STATUSES_IGNORE);
}

static void by_get_status(void) {
    for (int done = 0, flag; done < HALO_REQUESTS; done += flag)
        MPI_Request_get_status(requests[done], &flag, MPI_STATUS_IGNORE);
    by_waitall();
}

static const struct named_step completers[] = {
    {"wait", by_wait},         {"waitany", by_waitany},       {"waitsome", by_waitsome},
    {"test", by_test},         {"testall", by_testall},       {"testany", by_testany},
    {"testsome", by_testsome}, {"get-status", by_get_status}, {"p2p", by_waitall},
};
static void (*complete)(void);

// Patterns

static void write_and_send(void) {
    write_ramp(out, length, start_of(rank));
    mode->send(out, length, MPI_DOUBLE, partner, 0, WORLD);
}

static void ping_pong(void) {
    if (leads)
        write_and_send();
    receive();
    read_ramp(in, length, start_of(partner));
    if (!leads)
        write_and_send();
}

static void post_receive(void) {
    MPI_Irecv(in, length, MPI_DOUBLE, partner, 0, WORLD, requests);
}

// Each receive is posted before the message that prompts its send, as the ready mode needs.
static void wait_and_post_again(void) {
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(partner));
    post_receive();
}

static void preposted_ping_pong(void) {
    if (leads)
        write_and_send();
    wait_and_post_again();
    if (!leads)
        write_and_send();
}

static void exchange(void) {
    MPI_Irecv(in, length, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
    write_ramp(out, length, start_of(rank));
    MPI_Isend(out, length, MPI_DOUBLE, right, 0, WORLD, &requests[1]);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    read_ramp(in, length, start_of(left));
}

static void make_halo_sends(start_function *make) {
    make(out, length, MPI_DOUBLE, right, 0, WORLD, &requests[2]);
    make(out + length, length, MPI_DOUBLE, left, 1, WORLD, &requests[3]);
}

// With the ranks on either side.
static void halo(void) {
    if (is_persistent) {
        MPI_Startall(2, requests);
    } else {
        MPI_Irecv(in, length, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
        MPI_Irecv(in + length, length, MPI_DOUBLE, right, 1, WORLD, &requests[1]);
    }
    if (is_ready_mode)
        MPI_Barrier(WORLD);
    write_ramp(out, 2 * length, start_of(rank));
    if (is_persistent) {
        MPI_Start(&requests[2]);
        MPI_Start(&requests[3]);
    } else {
        make_halo_sends(mode->start);
    }
    complete();
    read_ramp(in, length, start_of(left));
    read_ramp(in + length, length, start_of(right) + length);
}

static void sendrecv(void) {
    write_ramp(out, length, start_of(rank));
    MPI_Sendrecv(out, length, MPI_DOUBLE, right, 0, in, length, MPI_DOUBLE, left, 0, WORLD,
                 MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(left));
}

static void isendrecv(void) {
    write_ramp(out, length, start_of(rank));
    MPI_Isendrecv(out, length, MPI_DOUBLE, right, 0, in, length, MPI_DOUBLE, left, 0, WORLD,
                  requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(left));
}

static void sendrecv_replace(void) {
    write_ramp(in, length, start_of(rank));
    MPI_Sendrecv_replace(in, length, MPI_DOUBLE, right, 0, left, 0, WORLD, MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(left));
}

static void isendrecv_replace(void) {
    write_ramp(in, length, start_of(rank));
    MPI_Isendrecv_replace(in, length, MPI_DOUBLE, right, 0, left, 0, WORLD, requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(left));
}

static void to_self(void) {
    write_ramp(out, length, start_of(rank));
    MPI_Sendrecv(out, length, MPI_DOUBLE, rank, 0, in, length, MPI_DOUBLE, rank, 0, WORLD,
                 MPI_STATUS_IGNORE);
    read_ramp(in, length, start_of(rank));
}

static void start_sends(int count) {
    write_ramp(out, count * length, start_of(rank));
    for (int i = 0; i < count; i++)
        MPI_Isend(out + i * length, length, MPI_DOUBLE, partner, i, WORLD, &requests[i]);
}

static void start_receive(int tag) {
    MPI_Irecv(in + tag * length, length, MPI_DOUBLE, partner, tag, WORLD, &requests[tag]);
}

static void finish_burst(int count) {
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    if (leads) {
        await_partner();
    } else {
        read_ramp(in, count * length, start_of(partner));
        signal_partner();
    }
}

static void stream(void) {
    if (leads)
        start_sends(IN_FLIGHT);
    for (int tag = 0; !leads && tag < IN_FLIGHT; tag++)
        start_receive(tag);
    finish_burst(IN_FLIGHT);
}

// The messages all arrive before their receives.
static void unexpected(void) {
    if (leads) {
        start_sends(IN_FLIGHT);
        signal_partner();
    } else {
        await_partner();
        for (int tag = IN_FLIGHT - 1; tag >= 0; tag--)
            start_receive(tag);
    }
    finish_burst(IN_FLIGHT);
}

// Many receives, matched in the reverse of their order.
static void reverse(void) {
    if (leads) {
        await_partner();
        start_sends(DEPTH);
    } else {
        for (int tag = DEPTH - 1; tag >= 0; tag--)
            start_receive(tag);
        signal_partner();
    }
    finish_burst(DEPTH);
}

// Rank 0 answers the others in whatever order they ask.
static void workers(void) {
    if (rank != 0) {
        write_ramp(out, length, start_of(rank));
        MPI_Send(out, length, MPI_DOUBLE, 0, (int)(step_number % 2), WORLD);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, SIGNAL, WORLD, MPI_STATUS_IGNORE);
        return;
    }
    for (int i = 1; i < ranks; i++) {
        MPI_Status status;
        MPI_Recv(in, length, MPI_DOUBLE, MPI_ANY_SOURCE, (int)(step_number % 2), WORLD, &status);
        read_ramp(in, length, start_of(status.MPI_SOURCE));
        MPI_Send(NULL, 0, MPI_BYTE, status.MPI_SOURCE, SIGNAL, WORLD);
    }
}

static enum { ONE_BY_ONE, BY_RANGE, BY_LIST } readiness;

static void partitioned(void) {
    MPI_Startall(2, requests);
    for (int i = 0; i < PARTITIONS; i += 2) {
        write_ramp(out + i * length, 2 * length, start_of(rank) + i * length);
        if (readiness == BY_RANGE) {
            MPI_Pready_range(i, i + 1, requests[1]);
        } else if (readiness == BY_LIST) {
            MPI_Pready_list(2, (int[]){i + 1, i}, requests[1]);
        } else {
            MPI_Pready(i, requests[1]);
            MPI_Pready(i + 1, requests[1]);
        }
    }
    for (int done = 0, flag; readiness == ONE_BY_ONE && done < PARTITIONS; done += flag)
        MPI_Parrived(requests[0], done, &flag);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    read_ramp(in, PARTITIONS * length, start_of(left));
}

// Setting up

static void free_requests(int count) {
    for (int i = 0; i < count; i++)
        MPI_Request_free(&requests[i]);
}

static void time_preposted(void) {
    make_buffers((size_t)length);
    post_receive();
    measure(preposted_ping_pong);
    MPI_Cancel(requests);
    MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void time_halo(void) {
    make_buffers(2 * (size_t)length);
    complete = find_step(completers, COUNT_OF(completers));
    is_persistent = has_word("persistent");
    if (is_persistent) {
        MPI_Recv_init(in, length, MPI_DOUBLE, left, 0, WORLD, &requests[0]);
        MPI_Recv_init(in + length, length, MPI_DOUBLE, right, 1, WORLD, &requests[1]);
        make_halo_sends(mode->prepare);
    }
    measure(halo);
    if (is_persistent)
        free_requests(HALO_REQUESTS);
}

static void time_partitioned(void) {
    make_buffers(PARTITIONS * (size_t)length);
    readiness = WHICH("pready", "range", "list");
    MPI_Precv_init(in, PARTITIONS, length, MPI_DOUBLE, left, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Psend_init(out, PARTITIONS, length, MPI_DOUBLE, right, 0, WORLD, MPI_INFO_NULL,
                   &requests[1]);
    measure(partitioned);
    free_requests(2);
}

static void time_burst(void) {
    static const struct named_step bursts[] = {
        {"stream", stream}, {"unexpected", unexpected}, {"reverse", reverse}};
    make_buffers((has_word("reverse") ? DEPTH : IN_FLIGHT) * (size_t)length);
    measure(find_step(bursts, COUNT_OF(bursts)));
}

static void time_single(void) {
    static const struct named_step singles[] = {
        {"pingpong", ping_pong},
        {"exchange", exchange},
        {"sendrecv", sendrecv},
        {"isendrecv", isendrecv},
        {"sendrecv-replace", sendrecv_replace},
        {"isendrecv-replace", isendrecv_replace},
        {"self", to_self},
        {"workers", workers},
    };
    make_buffers((size_t)length);
    receive = find_step(receivers, COUNT_OF(receivers));
    measure(find_step(singles, COUNT_OF(singles)));
}

void time_messages(void) {
    static const struct named_step patterns[] = {
        {"preposted", time_preposted}, {"halo", time_halo},  {"partitioned", time_partitioned},
        {"burst", time_burst},         {"p2p", time_single},
    };
    partner = rank ^ 1;
    leads = rank < partner;
    mode = &modes[WHICH("ssend", "bsend", "rsend", "p2p")];
    is_ready_mode = has_word("rsend");
    void *attached = NULL;
    int room = 8 * (length * (int)sizeof(double) + MPI_BSEND_OVERHEAD);
    if (has_word("bsend")) {
        attached = malloc((size_t)room);
        MPI_Buffer_attach(attached, room);
    }
    find_step(patterns, COUNT_OF(patterns))();
    if (attached) {
        MPI_Buffer_detach(&attached, &room);
        free(attached);
    }
}
