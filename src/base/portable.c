#include "base/portable.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// close_range came with Linux 5.9, and this flag with 5.11.
enum { CLOSE_RANGE_CALL = 436, ONLY_ON_EXEC = 4 };

pid_t weft_thread_id(void) {
    return (pid_t)syscall(SYS_gettid);
}

static void close_one(int descriptor, bool on_exec) {
    if (on_exec)
        fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    else
        close(descriptor);
}

// opendir would allocate, which the child of a threaded process may not.
static bool close_listed(int first, bool on_exec) {
    int folder = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    _Alignas(struct dirent64) char entries[4096];
    for (long bytes; (bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;) {
        for (const char *next = entries; next < entries + bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)next;
            next += entry->d_reclen;
            char *end;
            int descriptor = (int)strtol(entry->d_name, &end, 10);
            if (!*end && descriptor >= first && descriptor != folder)
                close_one(descriptor, on_exec);
        }
    }
    close(folder);
    return true;
}

static void close_all(int first, bool on_exec) {
    if (!syscall(CLOSE_RANGE_CALL, first, ~0U, on_exec ? ONLY_ON_EXEC : 0))
        return;
    if (close_listed(first, on_exec))
        return;
    int limit = getdtablesize();
    for (int descriptor = first; descriptor < limit; descriptor++)
        close_one(descriptor, on_exec);
}

void weft_close_from(int first) {
    close_all(first, false);
}

void weft_close_on_exec_from(int first) {
    close_all(first, true);
}

void weft_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

int weft_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex,
                              uint64_t deadline) {
    struct timespec end = {(time_t)(deadline / 1000000000), (long)(deadline % 1000000000)};
    return pthread_cond_timedwait(condition, mutex, &end);
}
