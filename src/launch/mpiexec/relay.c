#include "launch/mpiexec/relay.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/list.h"
#include "base/thread.h"
#include "launch/agent/loop.h"
#include "launch/agent/tree/tree.h"
#include "launch/mpiexec/job.h"
#include "launch/options/output.h"

enum { LONG_LINE = 64 << 10, MOST_HELD = 64 << 20, TICK_MILLISECONDS = 50 };
static const uint64_t prompt_delay = 100000000, longest_turn = 3000000000; // nanoseconds

// A rank's standard output or error.
typedef struct {
    weft_list node; // in `waiting` while it holds text
    int rank, number;
    bool ended;
    bool inside_line; // its last write did not end a line
    uint64_t since;   // when its oldest text arrived
    weft_chars text;
} stream;

typedef WEFT_ARRAY(weft_tree_message) reports;

// Reports go to the thread, and come back when it is done with them. Each way has an eventfd.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static reports arrived, dealt_with;
static _Atomic bool stopping;
static int arrivals;
static weft_watch returns;
static _Atomic int broken_streams;

// The rest is the thread's.
static pthread_t thread;
static stream (*streams)[2]; // by rank; NULL until the thread starts
static weft_list waiting = WEFT_LIST_EMPTY(waiting);
static size_t held;
static int errors[3]; // of mpiexec's own streams, and in place of its input, of the ranks' files

// For each file written to, the stream whose unfinished line it ends with.
static stream *speakers[2];
static bool one_file;

static stream **speaker_of(const stream *self) {
    int target = weft_output_target(self->number);
    return &speakers[!one_file && target == STDERR_FILENO];
}

static void write_out(const stream *self, const char *text, size_t length) {
    if (!weft_output_save(self->rank, self->number, text, length))
        errors[0] = errno;
    int target = weft_output_target(self->number);
    if (target < 0)
        return;
    if (!errors[target] && !weft_write_all(target, text, length))
        errors[target] = errno;
    if (errors[target] == EPIPE)
        broken_streams |= 1 << self->number;
}

static void write_with_labels(const stream *self, size_t length) {
    WEFT_SCOPED weft_chars labelled = {0};
    char label[WEFT_LONGEST_LABEL];
    size_t label_length = weft_output_label(self->rank, self->number, label);
    bool begins_line = !self->inside_line;
    for (const char *line = self->text.items, *end = line + length; line < end;) {
        const char *newline = memchr(line, '\n', end - line);
        const char *next = newline ? newline + 1 : end;
        if (begins_line)
            WEFT_EXTEND(labelled, label, label_length);
        WEFT_EXTEND(labelled, line, next - line);
        begins_line = true;
        line = next;
    }
    write_out(self, labelled.items, labelled.count);
}

static void emit(stream *self, size_t length, uint64_t now) {
    if (weft_output_has_labels(self->number))
        write_with_labels(self, length);
    else
        write_out(self, self->text.items, length);
    self->inside_line = self->text.items[length - 1] != '\n';
    *speaker_of(self) = self->inside_line && !self->ended ? self : NULL;
    self->since = now;
    self->text.count -= length;
    held -= length;
    memmove(self->text.items, self->text.items + length, self->text.count);
    if (self->text.count)
        return;
    weft_list_remove(&self->node);
    WEFT_CLEAR(self->text);
}

// How much of the stream's text may be written now.
static size_t ready_length(const stream *self, uint64_t now, bool last_chance) {
    const stream *speaker = *speaker_of(self);
    if (held > MOST_HELD)
        return self->text.count;
    if (speaker && speaker != self && now - self->since < longest_turn && !last_chance)
        return 0;
    const char *newline = memrchr(self->text.items, '\n', self->text.count);
    if (newline)
        return newline + 1 - self->text.items;
    bool overdue = now - self->since >= prompt_delay || self->text.count >= LONG_LINE;
    return speaker == self || overdue || self->ended || last_chance ? self->text.count : 0;
}

static bool emit_if_ready(stream *self, uint64_t now, bool last_chance) {
    size_t length = self->text.count ? ready_length(self, now, last_chance) : 0;
    if (length)
        emit(self, length, now);
    return length > 0;
}

// The rest of an unfinished line goes first, however long others have waited.
static void emit_ready(bool last_chance) {
    uint64_t now = weft_now();
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < WEFT_COUNT(speakers); i++) {
            if (speakers[i])
                again |= emit_if_ready(speakers[i], now, last_chance);
        }
        weft_list_each_of (stream, self, &waiting, node)
            again |= emit_if_ready(self, now, last_chance);
    }
}

static void add_text(const weft_tree_message *report) {
    stream *self = &streams[report->rank][report->number == STDERR_FILENO];
    self->rank = report->rank;
    self->number = report->number;
    if (!self->text.count) {
        weft_list_append(&waiting, &self->node);
        self->since = weft_now();
    }
    WEFT_EXTEND(self->text, report->payload, report->bytes);
    held += report->bytes;
}

static void end_stream(stream *self) {
    self->ended = true;
    if (*speaker_of(self) == self && !self->text.count)
        *speaker_of(self) = NULL;
}

static void deal_with(const weft_tree_message *report) {
    if (report->kind == WEFT_REPORT_OUTPUT) {
        add_text(report);
    } else if (report->kind == WEFT_REPORT_EXITED) {
        end_stream(&streams[report->rank][0]);
        end_stream(&streams[report->rank][1]);
    }
    free((char *)report->payload);
}

static reports take_all(reports *list) {
    WEFT_HOLD(&lock);
    reports all = *list;
    *list = (reports){0};
    return all;
}

static void add_to(reports *list, const weft_tree_message *added, size_t count, int doorbell) {
    WEFT_HOLD(&lock);
    if (count && !list->count)
        eventfd_write(doorbell, 1);
    WEFT_EXTEND(*list, added, count);
}

static void *run(void *unused) {
    for (bool last = false; !last;) {
        int patience = weft_list_empty(&waiting) ? -1 : TICK_MILLISECONDS;
        poll(&(struct pollfd){arrivals, POLLIN, 0}, 1, patience);
        eventfd_read(arrivals, &(eventfd_t){0});
        last = stopping;
        WEFT_SCOPED reports batch = take_all(&arrived);
        for (size_t i = 0; i < batch.count; i++)
            deal_with(&batch.items[i]);
        emit_ready(false);
        add_to(&dealt_with, batch.items, batch.count, returns.descriptor);
    }
    emit_ready(true);
    return unused;
}

static void on_returns(weft_watch *watch) {
    eventfd_read(watch->descriptor, &(eventfd_t){0});
    WEFT_SCOPED reports batch = take_all(&dealt_with);
    for (size_t i = 0; i < batch.count; i++) {
        const weft_tree_message *report = &batch.items[i];
        if (report->kind == WEFT_REPORT_OUTPUT)
            weft_tree_down((weft_tree_message){WEFT_ORDER_CREDIT, report->agent,
                                               .number = (int)report->bytes,
                                               .flags = broken_streams});
    }
}

int weft_relay_start(void) {
    WEFT_TRY(weft_output_start(&weft_job));
    struct stat output, error;
    one_file = !fstat(STDOUT_FILENO, &output) && !fstat(STDERR_FILENO, &error) &&
               output.st_dev == error.st_dev && output.st_ino == error.st_ino;
    arrivals = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    returns = (weft_watch){eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), EPOLLIN, on_returns};
    if (arrivals >= 0 && returns.descriptor >= 0) {
        streams = weft_alloc_zero(weft_job.size, sizeof *streams);
        errno = weft_thread_create(&thread, run, NULL);
    }
    if (errno) {
        streams = NULL;
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start to relay output: %m");
    }
    weft_loop_watch(&returns);
    return WEFT_OK;
}

void weft_relay_take(const weft_tree_message *report) {
    weft_tree_message copy = *report;
    copy.payload =
        report->bytes ? memcpy(weft_alloc(report->bytes), report->payload, report->bytes) : NULL;
    add_to(&arrived, &copy, 1, arrivals);
}

int weft_relay_finish(void) {
    if (!streams)
        return WEFT_OK;
    stopping = true;
    eventfd_write(arrivals, 1);
    pthread_join(thread, NULL);
    for (size_t i = 0; i < WEFT_COUNT(errors); i++) {
        if (errors[i] && errors[i] != EPIPE)
            return weft_fail(WEFT_ERR_SYSTEM, "some output was lost: %s", strerror(errors[i]));
    }
    return WEFT_OK;
}
