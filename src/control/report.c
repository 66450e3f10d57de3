#include "control/report.h"

#include "base/setting.h"
#include "control/gather.h"
#include "control/tune.h"
#include "engine/lock.h"

static const char *const variables[WEFT_GATHERINGS] = {"WEFT_TRAFFIC", "WEFT_FINDINGS"};
static FILE *files[WEFT_GATHERINGS];
static unsigned wanted;
static uint64_t started_at;

// With a source of -1, the nanoseconds that a rank ran, and how many of them it spent in MPI.
typedef struct {
    int32_t source, destination;
    uint64_t bytes, messages;
} flow;

unsigned weft_reports_wanted(void) {
    unsigned bits = 0;
    for (int i = 0; i < WEFT_GATHERINGS; i++)
        bits |= (unsigned)!!weft_setting(variables[i], NULL) << i;
    return bits;
}

int weft_reports_start(void) {
    wanted = weft_reports_wanted();
    for (int i = 0; i < WEFT_GATHERINGS && !weft_self.boot.rank; i++) {
        const char *path = weft_setting(variables[i], NULL);
        if (path && !(files[i] = fopen(path, "ae")))
            return weft_fail(WEFT_ERR_INPUT, "%s: cannot write '%s': %m", variables[i], path);
    }
    started_at = weft_now();
    if (wanted & 1u << WEFT_GATHER_TRAFFIC)
        weft_lock_time_calls();
    return WEFT_OK;
}

// A read of another rank's window is traffic from that rank, which knows nothing of it.
static void list_flows(FILE *stream) {
    int own = weft_self.boot.rank;
    fwrite(&(flow){-1, -1, weft_now() - started_at, weft_lock_time()}, sizeof(flow), 1, stream);
    weft_list_each (node, &weft_channels) {
        const weft_channel *channel = WEFT_CONTAINER(node, weft_channel, member);
        flow both[] = {{own, channel->peer, channel->bytes, channel->messages},
                       {channel->peer, own, channel->fetched, channel->fetches}};
        for (int i = 0; i < 2 && channel->peer < weft_self.boot.size; i++)
            fwrite(&both[i], sizeof(flow), both[i].messages != 0, stream);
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

static void put_rule(const char *rule, FILE *stream) {
    fwrite(rule, 1, strlen(rule) + 1, stream);
}

static void list_findings(FILE *stream) {
    pthread_mutex_lock(&weft_records_lock);
    weft_tune_each(put_rule, stream);
    pthread_mutex_unlock(&weft_records_lock);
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
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += !all[i];
    char **rules = weft_alloc_zero(count, sizeof *rules);
    for (size_t i = 0; i < count; i++, all += strlen(all) + 1)
        rules[i] = all;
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
    free(rules);
}

static int write_report(int topic, void (*list)(FILE *), void (*write)(char *, size_t, FILE *)) {
    if (!(wanted & 1u << topic))
        return WEFT_OK;
    char *mine;
    size_t bytes;
    FILE *stream = open_memstream(&mine, &bytes), *file = files[topic];
    if (!stream)
        weft_panic("out of memory");
    list(stream);
    fclose(stream);
    char *all = weft_gather(topic, mine, &bytes);
    free(mine);
    if (!all)
        return WEFT_OK;
    (void)!ftruncate(fileno(file), 0); // a pipe or a terminal has nothing to lose
    write(all, bytes, file);
    free(all);
    if (ferror(file) | fclose(file))
        return weft_fail(WEFT_ERR_IO, "%s: cannot write the file: %m", variables[topic]);
    return WEFT_OK;
}

int weft_reports_write(void) {
    WEFT_TRY(write_report(WEFT_GATHER_TRAFFIC, list_flows, write_flows));
    return write_report(WEFT_GATHER_FINDINGS, list_findings, write_findings);
}
