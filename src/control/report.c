// The files that rank 0 writes when the job ends.

#include <argz.h>

#include "base/setting.h"
#include "control/control.h"
#include "control/observe.h"
#include "engine/lock.h"
#include "engine/message.h"

enum { TRAFFIC, FINDINGS, REPORTS };

static const char *const variables[REPORTS] = {"WEFT_TRAFFIC", "WEFT_FINDINGS"};
static FILE *files[REPORTS];
static unsigned wanted;
static uint64_t started_at;

// With a source of -1, the nanoseconds that a rank ran, and how many of them it spent in MPI.
typedef struct {
    int32_t source, destination;
    uint64_t bytes, messages;
} flow;

unsigned weft_reports_wanted(void) {
    unsigned bits = 0;
    for (int i = 0; i < REPORTS; i++)
        bits |= (unsigned)!!weft_setting(variables[i], NULL) << i;
    return bits;
}

int weft_reports_start(void) {
    wanted = weft_reports_wanted();
    for (int i = 0; i < REPORTS && !weft_self.boot.rank; i++) {
        const char *path = weft_setting(variables[i], NULL);
        if (path && !(files[i] = fopen(path, "ae")))
            return weft_fail(WEFT_ERR_INPUT, "%s: cannot write '%s': %m", variables[i], path);
    }
    started_at = weft_now();
    if (wanted & 1u << TRAFFIC)
        weft_lock_time_calls();
    return WEFT_OK;
}

// A read of another rank's window is traffic from that rank, which knows nothing of it.
static void list_flows(weft_chars *pile) {
    int own = weft_self.boot.rank;
    flow time = {-1, -1, weft_now() - started_at, weft_lock_time()};
    WEFT_EXTEND(*pile, &time, sizeof time);
    weft_list_each_of (const weft_channel, channel, &weft_channels, member) {
        flow both[] = {{own, channel->peer, channel->bytes, channel->messages},
                       {channel->peer, own, channel->fetched, channel->fetches}};
        for (int i = 0; i < 2 && !weft_is_guest(channel->peer); i++)
            WEFT_EXTEND(*pile, &both[i], both[i].messages ? sizeof(flow) : 0);
    }
}

static int compare_flows(const void *a, const void *b) {
    const flow *x = a, *y = b;
    return x->source != y->source ? x->source - y->source : x->destination - y->destination;
}

static void write_flows(char *all, size_t bytes, FILE *file) {
    flow *flows = (flow *)all, *end = flows + bytes / sizeof *flows;
    qsort(flows, end - flows, sizeof *flows, compare_flows);
    for (flow *next = flows; next < end;) {
        flow sum = *next;
        for (next++; next < end && !compare_flows(&sum, next); next++) {
            sum.bytes += next->bytes;
            sum.messages += next->messages;
        }
        // In whole numbers, since the program may have chosen a locale with a decimal comma.
        int share = sum.source < 0 ? (int)(1e4 * (double)sum.messages / (double)sum.bytes) : 0;
        if (sum.source < 0)
            fprintf(file, "src,dst,bytes,messages\n# share=%d.%04d\n", share / 10000,
                    share % 10000);
        else
            fprintf(file, "%d,%d,%" PRIu64 ",%" PRIu64 "\n", sum.source, sum.destination, sum.bytes,
                    sum.messages);
    }
}

static void list_findings(weft_chars *pile) {
    WEFT_EXTEND(*pile, weft_findings.items, weft_findings.count);
}

// By slot and conditions, and so without the module.
static int compare_cases(const char *x, const char *y) {
    int order = strncmp(x, y, strcspn(x, "=") + 1);
    return order ? order : strverscmp(strstr(x, " when "), strstr(y, " when "));
}

static int compare_rules(const void *a, const void *b) {
    const char *x = *(char *const *)a, *y = *(char *const *)b;
    int order = compare_cases(x, y);
    return order ? order : strcmp(x, y);
}

// Where ranks found different modules, the one that most of them found.
static void write_findings(char *all, size_t bytes, FILE *file) {
    size_t count = argz_count(all, bytes);
    WEFT_SCOPED char **rules = WEFT_NEW(char *, count + 1);
    argz_extract(all, bytes, rules);
    qsort(rules, count, sizeof *rules, compare_rules);
    fputs("# The modules that `auto` found fastest. Name this file in WEFT_POLICY to use them.\n",
          file);
    for (size_t i = 0, votes = 0, most = 0, best = 0; i < count; i++) {
        votes = i && !strcmp(rules[i], rules[i - 1]) ? votes + 1 : 1;
        best = votes > most ? i : best;
        most = WEFT_MAX(most, votes);
        if (i + 1 == count || compare_cases(rules[i], rules[i + 1])) {
            fprintf(file, "%s\n", rules[best]);
            most = 0;
        }
    }
}

// Adds every rank's pile to rank 0's. Ranks form a tree, so that none is connected to all.
static int gather(weft_comm *job, int tag, weft_chars *pile) {
    enum { CHILDREN = 16 };
    int64_t first = (int64_t)job->rank * CHILDREN + 1;
    for (int64_t child = first; child < WEFT_MIN(first + CHILDREN, job->size); child++) {
        WEFT_WAIT_UNTIL(weft_probe(job, WEFT_PLANE_USER, (int)child, tag));
        size_t bytes = weft_probe(job, WEFT_PLANE_USER, (int)child, tag)->bytes;
        WEFT_SCOPED char *more = weft_alloc(bytes);
        WEFT_TRY(weft_request_wait(
            weft_irecv(job, WEFT_PLANE_USER, (int)child, tag, weft_data_bytes(more, bytes))));
        WEFT_EXTEND(*pile, more, bytes);
    }
    if (!job->rank)
        return WEFT_OK;
    weft_data all = weft_data_bytes(pile->items, pile->count);
    return weft_request_wait(
        weft_isend(job, WEFT_PLANE_USER, (job->rank - 1) / CHILDREN, tag, all));
}

static int write_report(int topic, void (*list)(weft_chars *),
                        void (*write)(char *, size_t, FILE *)) {
    if (!(wanted & 1u << topic))
        return WEFT_OK;
    weft_chars pile = {0};
    list(&pile);
    // The program's communicators are gone by now.
    weft_group *everyone = weft_group_range(0, 1, weft_self.boot.size);
    weft_comm *job = weft_comm_create(everyone, NULL, WEFT_CONTEXT_BOOTSTRAP);
    int failure = gather(job, topic, &pile);
    weft_comm_release(job);
    weft_group_release(everyone);
    WEFT_SCOPED char *all = pile.items;
    FILE *file = files[topic];
    if (failure || !file)
        return failure;
    (void)!ftruncate(fileno(file), 0); // a pipe or a terminal has nothing to lose
    write(all ?: "", pile.count, file);
    if (ferror(file) | fclose(file))
        return weft_fail(WEFT_ERR_IO, "%s: cannot write the file: %m", variables[topic]);
    return WEFT_OK;
}

int weft_control_stop(void) {
    WEFT_TRY(write_report(TRAFFIC, list_flows, write_flows));
    return write_report(FINDINGS, list_findings, write_findings);
}
