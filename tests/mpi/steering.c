// ranks: 2 3
// local: it expects channels to start on shm
// What a program can do through weft.h and hints, and that each change really takes effect.
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#include "engine/channel/channel.h"
#include "engine/coll/collective.h"
#include "engine/core/slot.h"
#include "payload.h"

enum { LARGE = 1 << 15, TAG = 1, MOST_ROUNDS = 200000 };

static int rank, ranks, next, previous;
static char out[LARGE], in[LARGE];

static bool uses(MPI_Comm comm, const char *slot, size_t bytes, const char *module) {
    const char *name;
    CHECK(!weft_get(comm, next, slot, bytes, &name));
    return !strcmp(name, module);
}

static void refused(int code, const char *reason) {
    char text[MPI_MAX_ERROR_STRING];
    int length;
    CHECK(code != MPI_SUCCESS);
    MPI_Error_string(code, text, &length);
    if (!strstr(text, reason))
        fprintf(stderr, "the reason was: %s\n", text);
    CHECK(strstr(text, reason));
}

static void pass(MPI_Comm comm, int bytes) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, next, TAG, in, bytes, MPI_BYTE, previous, TAG, comm,
                 MPI_STATUS_IGNORE);
}

static void check_sum(MPI_Comm comm, int round) {
    int mine = rank + round, sum;
    MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, ranks * round + ranks * (ranks - 1) / 2);
}

// Only an eager send can finish before its receive is posted.
static bool goes_eagerly(MPI_Comm comm, int bytes) {
    MPI_Request request;
    int finished;
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Isend(out, bytes, MPI_BYTE, next, TAG, comm, &request);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Test(&request, &finished, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Recv(in, bytes, MPI_BYTE, previous, TAG, comm, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    return finished;
}

static bool everywhere(bool holds) {
    MPI_Allreduce(MPI_IN_PLACE, &holds, 1, MPI_C_BOOL, MPI_LAND, MPI_COMM_WORLD);
    return holds;
}

static void rules_take_effect_and_can_be_taken_back(void) {
    CHECK(goes_eagerly(MPI_COMM_WORLD, 101));
    CHECK(!weft_set("protocol = rendezvous when bytes > 100; transport = udp # brings "
                    "retransmit\nmatch = linear"));
    CHECK(goes_eagerly(MPI_COMM_WORLD, 100) && !goes_eagerly(MPI_COMM_WORLD, 101));
    CHECK(!strcmp(weft_channel_to(next)->stack.transport->module.name, "udp"));
    CHECK(uses(MPI_COMM_WORLD, "reliability", 0, "retransmit"));
    CHECK(uses(MPI_COMM_WORLD, "match", 0, "linear"));
    CHECK(!weft_set("protocol = default; transport = default; match = default"));
    CHECK(goes_eagerly(MPI_COMM_WORLD, 101));
    CHECK(uses(MPI_COMM_WORLD, "transport", 0, "shm") && uses(MPI_COMM_WORLD, "match", 0, "hash"));
}

static void refusals_change_nothing(void) {
    refused(weft_set("protocol = rendezvous; transport = udp; reliability = none"),
            "udp may lose frames");
    refused(weft_set("transport = udp when phase == later; reliability = none when phase == later"),
            "udp may lose frames");
    refused(weft_set("transport = self"), "both ends in one process");
    refused(weft_set("protocol = rendezvous; flow = credt"), "'credit'");
    refused(weft_set(NULL), "rules");
    refused(weft_set_class("speed"), "latency");
    refused(weft_comm_set(MPI_COMM_WORLD, "wait = spin"), "for one communicator");
    refused(weft_comm_set(MPI_COMM_NULL, "flow = none"), "null handle");
    const char *rule =
        rank == ranks - 1 ? "transport = tpc" : "transport = tcp; protocol = rendezvous";
    refused(weft_comm_set(MPI_COMM_WORLD, rule), "'tcp'");
    CHECK(goes_eagerly(MPI_COMM_WORLD, 8) && uses(MPI_COMM_WORLD, "transport", 0, "shm"));
}

static void communicators_have_rules_of_their_own(void) {
    MPI_Comm hinted, named, set;
    MPI_Info info;
    MPI_Request request;
    char value[32];
    int found;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_protocol", "rendezvous");
    MPI_Info_set(info, "weft_bcast", "binomial");
    MPI_Comm_idup_with_info(MPI_COMM_WORLD, info, &hinted, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Info_free(&info);
    MPI_Comm_get_info(hinted, &info);
    MPI_Info_get(info, "weft_protocol", sizeof value - 1, value, &found);
    CHECK(found && !strcmp(value, "rendezvous"));
    MPI_Info_free(&info);

    MPI_Comm_dup(MPI_COMM_WORLD, &named);
    MPI_Comm_dup(MPI_COMM_WORLD, &set);
    CHECK(!weft_set("protocol = rendezvous when communicator == 'the halo'"));
    CHECK(goes_eagerly(named, 8));
    MPI_Comm_set_name(named, "the halo");
    CHECK(!weft_comm_set(set, "protocol = rendezvous; transport = tcp"));
    CHECK(!goes_eagerly(hinted, 8) && !goes_eagerly(named, 8) && !goes_eagerly(set, 8));
    CHECK(goes_eagerly(MPI_COMM_WORLD, 8) && uses(set, "transport", 0, "tcp"));
    MPI_Comm_free(&hinted);
    MPI_Comm_free(&named);
    MPI_Comm_free(&set);
    CHECK(!weft_set("protocol = default"));
    while (!everywhere(uses(MPI_COMM_WORLD, "transport", 0, "shm")))
        continue;
}

static const weft_module *last_module(weft_collective kind) {
    return weft_collective_slots[kind].modules[weft_collective_slots[kind].count - 1];
}

// Each rank wanders through phases by itself, and one of them computes while the others run ahead.
static void ranks_may_be_in_different_phases(void) {
    static const char *const phases[] = {"a", "b", NULL};
    char rules[256];
    snprintf(rules, sizeof rules,
             "allreduce = recursive-doubling when phase == a; allreduce = %s when phase == b;"
             "transport = tcp when phase == a; protocol = rendezvous when phase == b",
             last_module(WEFT_ALLREDUCE)->name);
    CHECK(!weft_set(rules));
    uint64_t seed = (uint64_t)rank + 1;
    for (int round = 0; round < 300; round++) {
        CHECK(!weft_set_phase(phases[random_below(&seed, 3)]));
        if (round % 20 == rank)
            usleep(2000);
        int word = round;
        MPI_Bcast(&word, 1, MPI_INT, 0, MPI_COMM_WORLD);
        CHECK_EQ(word, round);
        check_sum(MPI_COMM_WORLD, round);
        pass(MPI_COMM_WORLD, round);
    }
    CHECK(!weft_set_phase(rank ? "a" : "b"));
    CHECK_EQ(goes_eagerly(MPI_COMM_WORLD, 8), rank != 0);
    while (!everywhere(uses(MPI_COMM_WORLD, "allreduce", 4, last_module(WEFT_ALLREDUCE)->name)))
        continue;
    CHECK(!weft_set_phase(NULL));
    CHECK(!weft_set("allreduce = default; transport = default; protocol = default"));
}

static void classes_have_default_rules(void) {
    CHECK(!weft_set_class("latency"));
    CHECK(uses(MPI_COMM_WORLD, "wait", 0, "spin"));
    CHECK(!weft_set_class("Integrity"));
    CHECK(uses(MPI_COMM_WORLD, "wait", 0, "adaptive") &&
          uses(MPI_COMM_WORLD, "filter", 8, "checksum"));
    pass(MPI_COMM_WORLD, LARGE);
    CHECK(!weft_set_class(NULL));
    CHECK(uses(MPI_COMM_WORLD, "filter", 8, "none"));
}

static const char *choose(const weft_query *query, void *answer) {
    CHECK_EQ(query->rank, rank);
    return !strcmp(query->slot, "protocol") && query->bytes > 64 && query->peer == next ? answer
                                                                                        : NULL;
}

static void a_function_can_be_the_policy(void) {
    CHECK(!weft_set_policy(choose, "rendezvous"));
    CHECK(goes_eagerly(MPI_COMM_WORLD, 64) && !goes_eagerly(MPI_COMM_WORLD, 65));
    refused(weft_set_policy(choose, "pigeon"), "answered 'pigeon'");
    CHECK(!goes_eagerly(MPI_COMM_WORLD, 65));
    CHECK(!weft_set_policy(NULL, NULL));
    CHECK(goes_eagerly(MPI_COMM_WORLD, 65));
}

static void repeat_until(void (*traffic)(void), const char *slot, const char *module) {
    for (int round = 0; !everywhere(uses(MPI_COMM_WORLD, slot, LARGE, module)); round++) {
        CHECK(round < MOST_ROUNDS);
        traffic();
    }
}

static void pass_large(void) {
    pass(MPI_COMM_WORLD, LARGE);
}

// Enough messages that those of the collectives between them hardly count.
static void send_many(bool preposted) {
    enum { MANY = 64 };
    MPI_Request requests[2 * MANY];
    for (int half = 0; half < 2; half++) {
        for (int i = 0; i < MANY && half != preposted; i++)
            MPI_Irecv(in + i, 1, MPI_BYTE, previous, TAG, MPI_COMM_WORLD, &requests[i]);
        for (int i = 0; i < MANY && half == preposted; i++)
            MPI_Isend(out, 1, MPI_BYTE, next, TAG, MPI_COMM_WORLD, &requests[MANY + i]);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, preposted ? previous : next, TAG + 1, NULL, 0, MPI_BYTE,
                     preposted ? next : previous, TAG + 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Waitall(2 * MANY, requests, MPI_STATUSES_IGNORE);
}

static void send_expected(void) {
    send_many(true);
}

static void send_unexpected(void) {
    send_many(false);
}

static void rules_follow_what_is_observed(void) {
    CHECK(!weft_set("filter = compress when compressibility > 0.5 and bytes > 4K"));
    repeat_until(pass_large, "filter", "compress");
    uint64_t seed = 1;
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = (char)random_below(&seed, 256);
    repeat_until(pass_large, "filter", "none");

    CHECK(!weft_set("filter = checksum when preposted > 0.5"));
    repeat_until(send_expected, "filter", "checksum");
    repeat_until(send_unexpected, "filter", "none");

    enum { DEEP = 200 };
    MPI_Request waiting[DEEP];
    CHECK(!weft_set("filter = checksum when depth > 100; match = linear when depth < 100"));
    repeat_until(pass_large, "match", "linear");
    for (int i = 0; i < DEEP; i++)
        MPI_Irecv(NULL, 0, MPI_BYTE, previous, TAG + 2, MPI_COMM_WORLD, &waiting[i]);
    repeat_until(pass_large, "match", "hash");
    repeat_until(pass_large, "filter", "checksum");
    for (int i = 0; i < DEEP; i++)
        MPI_Send(NULL, 0, MPI_BYTE, next, TAG + 2, MPI_COMM_WORLD);
    MPI_Waitall(DEEP, waiting, MPI_STATUSES_IGNORE);
    CHECK(!weft_set("filter = default; match = default"));
}

static void other_jobs_are_left_alone(char *program) {
    MPI_Comm child;
    MPI_Comm_spawn(program, (char *[]){"child", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Send(NULL, 0, MPI_BYTE, 0, TAG, child);
    MPI_Comm_disconnect(&child);
    usleep(100000); // it has most likely gone by then
    CHECK(!weft_set("flow = none"));
}

static void be_child(MPI_Comm parent) {
    MPI_Comm_remote_size(parent, &ranks);
    for (int i = 0; i < ranks; i++)
        MPI_Recv(NULL, 0, MPI_BYTE, i, TAG, parent, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&parent);
}

static void finish_amid_switches(void) {
    MPI_Comm brief;
    MPI_Comm_dup(MPI_COMM_WORLD, &brief);
    CHECK(!weft_set("transport = tcp when phase == last; allreduce = ring when phase == last"));
    usleep(rank ? 0 : 20000);
    CHECK(!weft_set_phase("last"));
    MPI_Comm_free(&brief);
    MPI_Finalize();
}

int main(int count, char **words) {
    CHECK(!weft_set("flow = none"));
    MPI_Init(&count, &words);
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        be_child(parent);
        return MPI_Finalize();
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    next = (rank + 1) % ranks;
    previous = (rank + ranks - 1) % ranks;
    while (!everywhere(uses(MPI_COMM_WORLD, "flow", 0, "none")))
        pass(MPI_COMM_WORLD, 8);
    CHECK(!weft_set("flow = default"));

    rules_take_effect_and_can_be_taken_back();
    refusals_change_nothing();
    communicators_have_rules_of_their_own();
    ranks_may_be_in_different_phases();
    classes_have_default_rules();
    a_function_can_be_the_policy();
    rules_follow_what_is_observed();
    other_jobs_are_left_alone(words[0]);
    finish_amid_switches();
    return 0;
}
