#include "control/report/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/list.h"
#include "base/portable.h"
#include "base/thread.h"
#include "control/choice/finding.h"
#include "control/choice/notice.h"
#include "control/choice/record.h"
#include "engine/channel/frame.h"
#include "engine/core/identity.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"

enum {
    PERIOD_MS = 100,     // of the thread
    TIME_SHARE = 200,    // calls spend one part in this many on the journal,
    BURST_NS = 20000000, // and may save up this much
    LOCK_TRIES = 16,
    FLOWS_A_NOTICE = 64,
};

#define TRAFFIC_HEAD "src,dst,bytes,messages\n"
#define FINDINGS_HEAD                                                                              \
    "# The modules that `auto` found fastest. Name this file in WEFT_POLICY to use them.\n"
#define PARTIAL_MARK "# partial: job %016" PRIx64 " has not reached its end\n"
#define SHARE_LINE "# share=%d.%04d\n"

// A flow as one rank has counted it: its source, or for reads of windows its destination.
typedef struct {
    weft_flow_count flow;
    int32_t counter;
} entry;

typedef struct {
    entry latest;
    off_t offset; // of its line, or 0 until it has one
    bool unsaved;
} row;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for all that follows
static char *paths[WEFT_REPORTS];                        // NULL unless it is being written
static char *marks[WEFT_REPORTS];                        // what this job's file begins with
static pid_t owner;                                      // a forked child writes nothing

static void *rows_by_pair; // a search tree
static WEFT_ARRAY(row *) unsaved_rows;
static size_t findings_saved;
static int share;         // of rank 0's time in MPI, in parts of 10,000
static bool out_of_reach; // this host does not have the file of traffic

static pthread_t thread;
WEFT_TIMED_CONDITION(pausing);
static bool thread_runs;

// Rows from other ranks. They arrive inside progress, which may not wait for a thread that writes.
static pthread_mutex_t heard_lock = PTHREAD_MUTEX_INITIALIZER;
static WEFT_ARRAY(entry) heard;

// The engine's lock guards these.
static uint64_t started_at, time_spent;
static uint64_t paid_until; // calls may write once the clock has passed this

void weft_channel_flows(const weft_channel *channel, weft_flow_count both[2]) {
    int own = weft_self.boot.rank;
    both[0] = (weft_flow_count){own, channel->peer, weft_glance_at(&channel->bytes),
                                weft_glance_at(&channel->messages)};
    both[1] = (weft_flow_count){channel->peer, own, weft_glance_at(&channel->fetched),
                                weft_glance_at(&channel->fetches)};
}

static char *write_mark(weft_report report) {
    const char *head = report == WEFT_TRAFFIC_REPORT ? TRAFFIC_HEAD : FINDINGS_HEAD;
    return weft_format("%s" PARTIAL_MARK, head, weft_self.job);
}

char *weft_journal_head(weft_report report) {
    WEFT_SCOPED char *mark = write_mark(report);
    return report == WEFT_TRAFFIC_REPORT ? weft_format("%s" SHARE_LINE, mark, 0, 0)
                                         : weft_copy_text(mark);
}

// Rows.

static int compare_rows(const void *left, const void *right) {
    const entry *a = &((const row *)left)->latest, *b = &((const row *)right)->latest;
    if (a->flow.source != b->flow.source)
        return a->flow.source - b->flow.source;
    if (a->flow.destination != b->flow.destination)
        return a->flow.destination - b->flow.destination;
    return a->counter - b->counter;
}

static void note_flow(entry counted) {
    if (!counted.flow.messages)
        return;
    row **found = tfind(&(row){.latest = counted}, &rows_by_pair, compare_rows);
    row *known = found ? *found : WEFT_NEW(row, 1);
    const weft_flow_count *before = &known->latest.flow;
    if (before->messages == counted.flow.messages && before->bytes == counted.flow.bytes)
        return;
    known->latest = counted;
    if (!found && !tsearch(known, &rows_by_pair, compare_rows))
        weft_panic("out of memory");
    if (!known->unsaved)
        WEFT_PUSH(unsaved_rows, known);
    known->unsaved = true;
}

static void note_channel(const weft_channel *channel) {
    weft_flow_count both[2];
    weft_channel_flows(channel, both);
    for (int i = 0; i < 2 && channel->peer < weft_self.boot.size; i++)
        note_flow((entry){both[i], weft_self.boot.rank});
}

// For the engine's thread.
static void note_all_channels(void) {
    weft_list_each_of (const weft_channel, channel, &weft_channels, member)
        note_channel(channel);
}

// For any other, which can reach only the channels that have a record.
static void note_shown_channels(void) {
    WEFT_HOLD(&weft_records_lock);
    weft_list_each_of (const weft_channel_record, record, &weft_channel_records, member)
        note_channel(record->channel);
}

static void note_heard_rows(void) {
    WEFT_HOLD(&heard_lock);
    for (size_t i = 0; i < heard.count; i++)
        note_flow(heard.items[i]);
    heard.count = 0;
}

// Files.

// Gives -1 unless the file there is this job's. Opening it each time leaves no descriptor that
// would tie the rank to its host, and closing it sends the data to a file server.
static int open_journal(weft_report report) {
    struct stat about;
    if (stat(paths[report], &about) || !S_ISREG(about.st_mode))
        return -1;
    int file = open(paths[report], O_RDWR | O_CLOEXEC);
    char head[WEFT_JOURNAL_HEAD];
    size_t bytes = strlen(marks[report]);
    if (file < 0 || (weft_read_all(file, head, bytes) && !memcmp(head, marks[report], bytes)))
        return file;
    close(file);
    return -1;
}

// O_APPEND alone is not atomic over NFS. The lock lasts until the file is closed, and nobody waits
// long for it, since its holder may be stopped. False if it is taken.
static bool lock_for_appending(int file) {
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (!fcntl(file, F_SETLK, &whole) || (errno != EAGAIN && errno != EACCES))
            return true;
        sched_yield();
    }
    return false;
}

// Gives the offset at which the text now stands, or 0.
static off_t append(int file, const weft_chars *text) {
    if (!text->count || !lock_for_appending(file) || fcntl(file, F_SETFL, O_APPEND))
        return 0;
    ssize_t written = write(file, text->items, text->count);
    off_t start = lseek(file, 0, SEEK_CUR) - WEFT_MAX(written, 0);
    if (written == (ssize_t)text->count)
        return start;
    if (written > 0) // the disk is full, and half a line would spoil the file
        (void)!ftruncate(file, start);
    return 0;
}

// The counts have a fixed width, so that a line keeps its length.
typedef struct {
    char text[72];
    size_t bytes;
} line;

static line line_of(const row *each) {
    const weft_flow_count *flow = &each->latest.flow;
    line made;
    made.bytes =
        (size_t)snprintf(made.text, sizeof made.text, "%d,%d,%20" PRIu64 ",%20" PRIu64 "\n",
                         flow->source, flow->destination, flow->bytes, flow->messages);
    return made;
}

static void write_share(int file) {
    char text[32];
    int bytes = snprintf(text, sizeof text, SHARE_LINE, share / 10000, share % 10000);
    (void)!pwrite(file, text, (size_t)bytes, (off_t)strlen(marks[WEFT_TRAFFIC_REPORT]));
}

// Leaves as unsaved only the rows that have no line yet.
static void rewrite_rows(int file) {
    size_t left = 0;
    for (size_t i = 0; i < unsaved_rows.count; i++) {
        row *each = unsaved_rows.items[i];
        if (!each->offset) {
            unsaved_rows.items[left++] = each;
            continue;
        }
        line fresh = line_of(each);
        (void)!pwrite(file, fresh.text, fresh.bytes, each->offset);
        each->unsaved = false;
    }
    unsaved_rows.count = left;
}

static void append_rows(int file) {
    weft_chars text = {0};
    for (size_t i = 0; i < unsaved_rows.count; i++) {
        line fresh = line_of(unsaved_rows.items[i]);
        WEFT_EXTEND(text, fresh.text, fresh.bytes);
    }
    off_t offset = append(file, &text);
    free(text.items);
    if (!offset)
        return;
    for (size_t i = 0; i < unsaved_rows.count; i++) {
        row *each = unsaved_rows.items[i];
        each->offset = offset;
        each->unsaved = false;
        offset += (off_t)line_of(each).bytes;
    }
    unsaved_rows.count = 0;
}

static void save_traffic(bool with_share) {
    if (out_of_reach || (!unsaved_rows.count && !with_share))
        return;
    int file = open_journal(WEFT_TRAFFIC_REPORT);
    if (file < 0)
        return;
    if (!weft_self.boot.rank)
        write_share(file);
    rewrite_rows(file);
    append_rows(file);
    close(file);
}

static void save_findings(void) {
    weft_chars text = {0};
    pthread_mutex_lock(&weft_records_lock);
    size_t count = weft_results.count;
    for (size_t i = findings_saved; i < count; i++)
        weft_result_write(&weft_results.items[i], '\n', &text);
    pthread_mutex_unlock(&weft_records_lock);
    int file = text.count ? open_journal(WEFT_FINDINGS_REPORT) : -1;
    if (file >= 0) {
        if (append(file, &text))
            findings_saved = count;
        close(file);
    }
    free(text.items);
}

// Ranks that cannot reach the file.

static bool send_rows_up(void) {
    if (pthread_mutex_trylock(&lock)) { // its holder may be waiting for a file
        weft_progress_summon(send_rows_up);
        return false;
    }
    while (paths[WEFT_TRAFFIC_REPORT] && unsaved_rows.count) {
        entry entries[FLOWS_A_NOTICE];
        memset(entries, 0, sizeof entries);
        size_t count = 0;
        for (; count < FLOWS_A_NOTICE && unsaved_rows.count; count++) {
            row *each = unsaved_rows.items[--unsaved_rows.count];
            entries[count].flow = each->latest.flow;
            entries[count].counter = each->latest.counter;
            each->unsaved = false;
        }
        weft_frame frame = {.bytes = (uint32_t)(count * sizeof *entries)};
        weft_channel *parent = weft_channel_to(weft_job_tree().parent);
        weft_notice_post(parent, WEFT_NOTICE_FLOWS, frame, entries);
    }
    pthread_mutex_unlock(&lock);
    return false;
}

static void hear_rows(weft_channel *child, const weft_frame *frame, const void *payload) {
    (void)child;
    WEFT_HOLD(&heard_lock);
    for (size_t i = 0; i < frame->bytes / sizeof(entry); i++)
        WEFT_PUSH(heard, ((const entry *)payload)[i]);
}

// When to write.

uint64_t weft_journal_time(void) {
    return weft_now() - started_at - time_spent;
}

// For the engine's thread. Says whether the share of time must be written even if no row is.
static bool note_all(void) {
    note_all_channels();
    note_heard_rows();
    double measured = (double)weft_lock_time() / (double)WEFT_MAX(weft_journal_time(), 1);
    int parts = (int)(1e4 * fmin(measured, 1));
    bool share_moved = !weft_self.boot.rank && abs(parts - share) > 100;
    if (share_moved || unsaved_rows.count)
        share = parts;
    return share_moved;
}

static void save_if_affordable(void) {
    uint64_t now = weft_now();
    if (now < paid_until || pthread_mutex_trylock(&lock))
        return;
    int saved_errno = errno;
    uint64_t inside_before = weft_lock_time();
    bool share_moved = note_all();
    {
        WEFT_WITHOUT_LOCK;
        save_traffic(share_moved);
        pthread_mutex_unlock(&lock);
    }
    uint64_t cost = weft_now() - now;
    bool between_calls = weft_lock_time() == inside_before;
    if (between_calls)
        time_spent += cost;
    uint64_t horizon = (uint64_t)BURST_NS * TIME_SHARE;
    paid_until = WEFT_MAX(paid_until, now - WEFT_MIN(now, horizon)) + cost * TIME_SHARE;
    errno = saved_errno;
}

// For any thread.
static void save_shown(void) {
    if (paths[WEFT_TRAFFIC_REPORT]) {
        note_shown_channels();
        note_heard_rows();
        save_traffic(false);
    }
    if (paths[WEFT_FINDINGS_REPORT])
        save_findings();
}

static void *save_regularly(void *unused) {
    WEFT_HOLD(&lock);
    while (thread_runs) {
        save_shown();
        if (out_of_reach && unsaved_rows.count)
            weft_progress_summon(send_rows_up);
        uint64_t end = weft_deadline(PERIOD_MS / 1e3);
        weft_condition_wait_until(&pausing, &lock, end);
    }
    return unused;
}

void weft_journals_resume(void) {
    WEFT_HOLD(&lock);
    if (!paths[WEFT_TRAFFIC_REPORT] && !paths[WEFT_FINDINGS_REPORT])
        return;
    if (paths[WEFT_TRAFFIC_REPORT] && weft_self.boot.rank) {
        int file = open_journal(WEFT_TRAFFIC_REPORT);
        out_of_reach = file < 0;
        if (file >= 0)
            close(file);
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    thread_runs = !weft_thread_create(&thread, save_regularly, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void weft_journals_pause(void) {
    pthread_mutex_lock(&lock);
    bool ran = thread_runs;
    thread_runs = false;
    pthread_cond_signal(&pausing);
    pthread_mutex_unlock(&lock);
    if (ran)
        pthread_join(thread, NULL);
}

// The caller may hold either lock already, if a fault has ended the job.
void weft_journals_save(void) {
    if (getpid() != owner || pthread_mutex_trylock(&lock))
        return;
    if (!pthread_mutex_trylock(&weft_records_lock)) {
        pthread_mutex_unlock(&weft_records_lock);
        save_shown();
    }
    pthread_mutex_unlock(&lock);
}

void weft_journals_stop(void) {
    weft_journals_pause();
    weft_lock_resting = NULL;
    WEFT_HOLD(&lock);
    if (paths[WEFT_TRAFFIC_REPORT])
        save_traffic(note_all());
    save_shown();
    for (int i = 0; i < WEFT_REPORTS; i++) {
        free(paths[i]);
        paths[i] = NULL;
    }
}

void weft_journals_prepare(void) {
    weft_notice_listen(WEFT_NOTICE_FLOWS, hear_rows);
}

// The program may change its folder later.
void weft_journal_start(weft_report report, const char *path) {
    WEFT_SCOPED char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    paths[report] = folder ? weft_format("%s/%s", folder, path) : weft_copy_text(path);
    marks[report] = write_mark(report);
    if (!owner)
        atexit(weft_journals_save);
    owner = getpid();
    started_at = weft_now();
    if (report == WEFT_TRAFFIC_REPORT) {
        weft_lock_time_calls();
        weft_lock_resting = save_if_affordable;
    }
}
