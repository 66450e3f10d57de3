#include "control/report/report.h"

#include <argz.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/file.h"
#include "base/list.h"
#include "base/setting.h"
#include "control/choice/finding.h"
#include "control/choice/notice.h"
#include "control/choice/record.h"
#include "control/report/journal.h"
#include "engine/channel/channel.h"
#include "engine/core/data.h"
#include "engine/core/hooks.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/message.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/peer/group.h"
#include "engine/peer/remote_job.h"
#include "engine/peer/tree.h"

static const char *const variables[WEFT_REPORTS] = {"WEFT_TRAFFIC", "WEFT_FINDINGS"};
static int files[WEFT_REPORTS] = {-1, -1}; // rank 0's
static unsigned wanted;

unsigned weft_reports_wanted(void) {
    unsigned bits = 0;
    for (int i = 0; i < WEFT_REPORTS; i++)
        bits |= (unsigned)!!weft_setting(variables[i], NULL) << i;
    return bits;
}

static bool is_regular(int file) {
    struct stat about;
    return !fstat(file, &about) && S_ISREG(about.st_mode);
}

static int cannot_write(weft_report report) {
    return weft_fail(WEFT_ERR_IO, "%s: cannot write the file: %m", variables[report]);
}

// The file is never empty meanwhile, and its first lines, which say that it is partial, go last.
static int replace_content(weft_report report, const char *text, size_t bytes) {
    int file = files[report];
    if (!is_regular(file))
        return weft_write_all(file, text, bytes) ? WEFT_OK : cannot_write(report);
    size_t head = WEFT_MIN(bytes, (size_t)WEFT_JOURNAL_HEAD);
    bool written = lseek(file, (off_t)head, SEEK_SET) >= 0 &&
                   weft_write_all(file, text + head, bytes - head) &&
                   !ftruncate(file, (off_t)bytes) && !lseek(file, 0, SEEK_SET) &&
                   weft_write_all(file, text, head);
    return written ? WEFT_OK : cannot_write(report);
}

// A pipe or a terminal gets only the whole report.
static int open_report(weft_report report) {
    const char *path = weft_setting(variables[report], NULL);
    if (!path)
        return WEFT_OK;
    files[report] = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (files[report] < 0)
        return weft_fail(WEFT_ERR_INPUT, "%s: cannot write '%s': %m", variables[report], path);
    if (!is_regular(files[report]))
        return WEFT_OK;
    WEFT_SCOPED char *head = weft_journal_head(report);
    return replace_content(report, head, strlen(head));
}

static int open_traffic(void) {
    return open_report(WEFT_TRAFFIC_REPORT);
}

void weft_reports_prepare(void) {
    weft_hooks.on_founding = open_traffic;
    weft_journals_prepare();
}

// The file of findings may be this job's policy, so it stays until every rank has read that.
int weft_reports_start(void) {
    wanted = weft_reports_wanted();
    if (!weft_self.boot.rank)
        WEFT_TRY(open_report(WEFT_FINDINGS_REPORT));
    for (int i = 0; i < WEFT_REPORTS; i++) {
        if (wanted & 1u << i)
            weft_journal_start(i, weft_setting(variables[i], ""));
    }
    return WEFT_OK;
}

// A flow with a source of -1 has the nanoseconds that a rank ran, and those that it spent in MPI.
static void list_flows(weft_chars *entries) {
    weft_flow_count time = {-1, -1, weft_journal_time(), weft_lock_time()};
    WEFT_EXTEND(*entries, &time, sizeof time);
    weft_list_each_of (const weft_channel, channel, &weft_channels, member) {
        weft_flow_count both[2];
        weft_channel_flows(channel, both);
        if (!weft_channel_is_steered(channel))
            continue;
        for (int i = 0; i < 2; i++) {
            if (both[i].messages)
                WEFT_EXTEND(*entries, &both[i], sizeof both[i]);
        }
    }
}

static int compare_flows(const void *a, const void *b) {
    const weft_flow_count *x = a, *y = b;
    return x->source != y->source ? x->source - y->source : x->destination - y->destination;
}

static void write_flows(char *all, size_t bytes, FILE *file) {
    weft_flow_count *flows = (weft_flow_count *)all, *end = flows + bytes / sizeof *flows;
    qsort(flows, end - flows, sizeof *flows, compare_flows);
    for (weft_flow_count *next = flows; next < end;) {
        weft_flow_count sum = *next;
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

static void list_findings(weft_chars *entries) {
    for (size_t i = 0; i < weft_results.count; i++)
        weft_result_write(&weft_results.items[i], 0, entries);
}

// Without the comment that has its timings.
static char *copy_rule(const char *finding) {
    return weft_format("%.*s", (int)(strrchr(finding, '#') - finding), finding);
}

static bool is_same_rule(const char *x, const char *y) {
    return !strncmp(x, y, (size_t)(strrchr(x, '#') - x + 1));
}

// By slot and conditions, and so without the module.
static int compare_cases(const char *x, const char *y) {
    int order = strncmp(x, y, strcspn(x, "=") + 1);
    if (order)
        return order;
    WEFT_SCOPED char *first = copy_rule(x), *second = copy_rule(y);
    return strverscmp(strstr(first, " when "), strstr(second, " when "));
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
    size_t votes = 0, most_votes = 0, best = 0;
    for (size_t i = 0; i < count; i++) {
        bool repeats = i && is_same_rule(rules[i], rules[i - 1]);
        votes = repeats ? votes + 1 : 1;
        if (votes > most_votes) {
            most_votes = votes;
            best = i;
        }
        bool ends_case = i + 1 == count || compare_cases(rules[i], rules[i + 1]);
        if (ends_case) {
            fprintf(file, "%s\n", rules[best]);
            most_votes = 0;
        }
    }
}

// Adds every rank's entries to rank 0's.
static int gather(weft_comm *job, int tag, weft_chars *entries) {
    weft_tree tree = weft_job_tree();
    weft_tree_each_child (distance, tree, WEFT_JOB_RADIX) {
        int child = tree.node + distance;
        WEFT_WAIT_UNTIL(weft_probe(job, WEFT_PLANE_USER, child, tag));
        size_t bytes = weft_probe(job, WEFT_PLANE_USER, child, tag)->bytes;
        WEFT_SCOPED char *more = weft_alloc(bytes);
        WEFT_TRY(weft_request_wait(
            weft_irecv(job, WEFT_PLANE_USER, child, tag, weft_data_bytes(more, bytes))));
        WEFT_EXTEND(*entries, more, bytes);
    }
    if (!job->rank)
        return WEFT_OK;
    weft_data all = weft_data_bytes(entries->items, entries->count);
    return weft_request_wait(weft_isend(job, WEFT_PLANE_USER, tree.parent, tag, all));
}

static int write_report(weft_report topic, void (*list)(weft_chars *),
                        void (*write)(char *, size_t, FILE *)) {
    if (!(wanted & 1u << topic))
        return WEFT_OK;
    weft_chars entries = {0};
    list(&entries);
    // The program's communicators are gone by now.
    weft_group *everyone = weft_group_range(0, 1, weft_self.boot.size);
    weft_comm *job = weft_comm_create(everyone, NULL, WEFT_CONTEXT_BOOTSTRAP);
    int failure = gather(job, topic, &entries);
    weft_comm_release(job);
    weft_group_release(everyone);
    WEFT_SCOPED char *all = entries.items;
    if (failure || files[topic] < 0)
        return failure;
    WEFT_SCOPED char *text = NULL;
    size_t bytes;
    FILE *stream = open_memstream(&text, &bytes);
    if (!stream)
        return cannot_write(topic);
    write(all ?: "", entries.count, stream);
    if (fclose(stream))
        return cannot_write(topic);
    WEFT_TRY(replace_content(topic, text, bytes));
    return close(files[topic]) ? cannot_write(topic) : WEFT_OK;
}

// Every rank has stopped adding to the partial files before rank 0 has their entries.
int weft_reports_write(void) {
    weft_journals_stop();
    WEFT_TRY(write_report(WEFT_TRAFFIC_REPORT, list_flows, write_flows));
    return write_report(WEFT_FINDINGS_REPORT, list_findings, write_findings);
}
