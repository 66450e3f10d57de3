// Copies the ranks' output to mpiexec's own, in whole lines. It has a thread to itself, so that a
// reader who stops reading holds up the ranks that write, but never the job's supervision.
//
// An unfinished line, such as a prompt, is shown after a moment. The other ranks' output then waits
// for the end of that line, for a few seconds at most.
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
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
#include "launch/mpiexec/job.h"

enum { CHUNK = 64 << 10, MOST_HELD = 64 << 20, TICK_MILLISECONDS = 50 };
static const uint64_t prompt_delay = 100000000, longest_turn = 3000000000; // nanoseconds

typedef struct {
    weft_list node; // in `waiting` while it holds text
    int source;     // -1 once it has ended
    int target, label;
    bool inside_line; // its last write did not end a line
    uint64_t since;   // when its oldest text arrived
    weft_chars text;
} stream;

static pthread_t thread;
static int events, stop;
static weft_list waiting = WEFT_LIST_EMPTY(waiting);
static size_t held;
static int errors[3]; // for each target

// For each file written to, the stream whose unfinished line it ends with.
static stream *speakers[2];
static bool one_file;

static stream **speaker_of(const stream *self) {
    return &speakers[!one_file && self->target == STDERR_FILENO];
}

static void write_all(int target, const char *text, size_t length) {
    if (!errors[target] && !weft_write_all(target, text, length))
        errors[target] = errno;
}

// With labels it goes line by line, and otherwise in one piece.
static void emit(stream *self, size_t length, uint64_t now) {
    for (const char *line = self->text.items, *end = line + length, *next; line < end;
         line = next) {
        const char *newline = self->label < 0 ? NULL : memchr(line, '\n', end - line);
        next = newline ? newline + 1 : end;
        char label[16];
        if (self->label >= 0 && !self->inside_line)
            write_all(self->target, label, sprintf(label, "[%d] ", self->label));
        write_all(self->target, line, next - line);
        self->inside_line = next[-1] != '\n';
    }
    *speaker_of(self) = self->inside_line && self->source >= 0 ? self : NULL;
    self->since = now;
    self->text.count -= length;
    held -= length;
    memmove(self->text.items, self->text.items + length, self->text.count);
    if (self->text.count)
        return;
    weft_list_remove(&self->node);
    free(self->text.items);
    self->text = (weft_chars){0};
}

// How much of the stream's text may be written now.
static size_t ready_length(const stream *self, uint64_t now, bool last_chance) {
    const stream *speaker = *speaker_of(self);
    if (last_chance || held > MOST_HELD)
        return self->text.count;
    if (speaker && speaker != self && now - self->since < longest_turn)
        return 0;
    const char *newline = memrchr(self->text.items, '\n', self->text.count);
    if (newline)
        return newline + 1 - self->text.items;
    bool overdue = now - self->since >= prompt_delay || self->text.count >= CHUNK;
    return speaker == self || overdue || self->source < 0 ? self->text.count : 0;
}

static void emit_ready(bool last_chance) {
    uint64_t now = weft_now();
    for (bool again = true; again;) {
        again = false;
        weft_list_each_of (stream, self, &waiting, node) {
            size_t length = ready_length(self, now, last_chance);
            if (length)
                emit(self, length, now);
            again |= length > 0;
        }
    }
}

static void collect(stream *self) {
    static char chunk[CHUNK];
    // Closing the pipe of a target that has gone passes the broken pipe on to the rank.
    ssize_t got = errors[self->target] == EPIPE ? 0 : read(self->source, chunk, sizeof chunk);
    if (got <= 0) {
        epoll_ctl(events, EPOLL_CTL_DEL, self->source, NULL);
        close(self->source);
        self->source = -1;
        if (*speaker_of(self) == self)
            *speaker_of(self) = NULL;
        return;
    }
    if (!self->text.count) {
        weft_list_append(&waiting, &self->node);
        self->since = weft_now();
    }
    WEFT_EXTEND(self->text, chunk, (size_t)got);
    held += got;
}

static void *run(void *unused) {
    for (bool stopping = false;;) {
        struct epoll_event ready[64];
        int patience = weft_list_empty(&waiting) ? -1 : TICK_MILLISECONDS;
        int count = epoll_wait(events, ready, WEFT_COUNT(ready), stopping ? 0 : patience);
        if (stopping && count == 0)
            break;
        for (int i = 0; i < count; i++) {
            if (ready[i].data.ptr)
                collect(ready[i].data.ptr);
            else
                stopping = true;
        }
        emit_ready(false);
    }
    emit_ready(true);
    return unused;
}

int weft_relay_start(void) {
    struct stat output, error;
    one_file = !fstat(STDOUT_FILENO, &output) && !fstat(STDERR_FILENO, &error) &&
               output.st_dev == error.st_dev && output.st_ino == error.st_ino;
    events = epoll_create1(EPOLL_CLOEXEC);
    stop = eventfd(0, EFD_CLOEXEC);
    struct epoll_event once = {.events = EPOLLIN | EPOLLONESHOT};
    if (epoll_ctl(events, EPOLL_CTL_ADD, stop, &once) == 0)
        errno = weft_thread_create(&thread, run, NULL);
    if (errno)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start to relay output: %m");
    return WEFT_OK;
}

void weft_relay_add(int source, int target, int label) {
    stream *added = weft_alloc(sizeof *added);
    *added = (stream){.source = source, .target = target, .label = label};
    struct epoll_event readable = {.events = EPOLLIN, .data.ptr = added};
    if (epoll_ctl(events, EPOLL_CTL_ADD, source, &readable))
        weft_panic("cannot watch a rank's output: %m");
}

int weft_relay_finish(void) {
    eventfd_write(stop, 1);
    pthread_join(thread, NULL);
    for (int target = STDOUT_FILENO; target <= STDERR_FILENO; target++) {
        if (errors[target] && errors[target] != EPIPE)
            return weft_fail(WEFT_ERR_SYSTEM, "some output was lost: %s", strerror(errors[target]));
    }
    return WEFT_OK;
}
