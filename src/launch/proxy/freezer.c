#include "launch/proxy/freezer.h"

#include <errno.h>
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"

enum { LEAST_SECONDS = 2, LOOK_US = 100 };

static weft_ints traced;

static glob_t find_threads(pid_t process, const char *file) {
    WEFT_SCOPED char *pattern = weft_format("/proc/%d/task/*%s", process, file);
    glob_t paths = {0};
    glob(pattern, GLOB_NOSORT, NULL, &paths);
    return paths;
}

static void add_children(weft_ints *processes, pid_t parent) {
    WEFT_FREED_BY(globfree) glob_t lists = find_threads(parent, "/children");
    for (size_t i = 0; i < lists.gl_pathc; i++) {
        WEFT_SCOPED char *list = NULL;
        weft_read_text(lists.gl_pathv[i], 1, &list);
        char *rest = list;
        for (pid_t child; list && (child = (pid_t)strtol(rest, &rest, 10)) > 1;)
            WEFT_PUSH(*processes, child);
    }
}

weft_ints weft_descendants(void) {
    weft_ints processes = {0};
    add_children(&processes, getpid());
    for (size_t i = 0; i < processes.count; i++)
        add_children(&processes, processes.items[i]);
    return processes;
}

// Children go first, since the death of a parent would wake them.
void weft_descendants_signal(int number) {
    WEFT_SCOPED weft_ints processes = weft_descendants();
    for (size_t i = processes.count; i-- > 0;)
        kill(processes.items[i], number);
}

static bool has_ended(pid_t thread) {
    WEFT_SCOPED char *path = weft_format("/proc/%d/status", thread);
    WEFT_SCOPED char *status = NULL;
    return weft_read_text(path, 1, &status) || strstr(status, "\nState:\tZ") ||
           strstr(status, "\nState:\tX");
}

static bool is_traced(pid_t thread) {
    for (size_t i = 0; i < traced.count; i++)
        if (traced.items[i] == thread)
            return true;
    return false;
}

// After a stop, epoll_wait and a few others fail with EINTR. Sleeps go on from a record in the
// kernel, which CRIU cannot restore, so they would too. This gives both the result with which the
// kernel repeats a call unless a signal handler runs. A relative time-out then starts afresh.
static void repeat_system_call(pid_t thread) {
#if defined(__x86_64__)
    enum { ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &registers))
        return;
    long call = (long)registers.orig_rax, result = (long)registers.rax;
    bool interrupted = call >= 0 && (result == -EINTR || result == -ERESTART_RESTARTBLOCK);
    if (interrupted && call != SYS_close && call != SYS_restart_syscall) {
        registers.rax = (unsigned long long)-ERESTARTNOHAND;
        ptrace(PTRACE_SETREGS, thread, NULL, &registers);
    }
#else
    (void)thread;
#endif
}

static int await_stop(pid_t thread, uint64_t deadline) {
    siginfo_t cause;
    while (ptrace(PTRACE_GETSIGINFO, thread, NULL, &cause) && !has_ended(thread)) {
        if (weft_now() >= deadline)
            return weft_fail(WEFT_ERR_SYSTEM, "its thread %d did not stop in time", thread);
        usleep(LOOK_US);
    }
    repeat_system_call(thread);
    return WEFT_OK;
}

static int freeze_process(pid_t process, const weft_proxy_message *message, uint64_t deadline) {
    size_t first = traced.count;
    WEFT_FREED_BY(globfree) glob_t paths = find_threads(process, "");
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        pid_t thread = (pid_t)strtol(basename(paths.gl_pathv[i]), NULL, 10);
        if (thread == message->spared[0] || thread == message->spared[1] || is_traced(thread))
            continue;
        if (!ptrace(PTRACE_SEIZE, thread, NULL, NULL)) {
            WEFT_PUSH(traced, thread);
            ptrace(PTRACE_INTERRUPT, thread, NULL, NULL);
        } else if (!has_ended(thread)) {
            return weft_fail(WEFT_ERR_SYSTEM,
                             "its thread %d cannot be traced; is a debugger attached?", thread);
        }
    }
    for (size_t i = first; i < traced.count; i++)
        WEFT_TRY(await_stop(traced.items[i], deadline));
    return WEFT_OK;
}

// Threads start others until they stop. Parents go first, since one in vfork waits for its child.
int weft_freeze(const weft_proxy_message *message) {
    uint64_t deadline = weft_deadline(WEFT_MAX(message->timeout, LEAST_SECONDS));
    size_t known;
    do {
        known = traced.count;
        WEFT_SCOPED weft_ints processes = weft_descendants();
        for (size_t i = 0; i < processes.count; i++)
            WEFT_TRY(freeze_process(processes.items[i], message, deadline));
    } while (traced.count > known);
    return WEFT_OK;
}

// A thread may have stopped on its way to a signal, which it must still get.
static void let_go(pid_t thread) {
    siginfo_t cause;
    if (ptrace(PTRACE_GETSIGINFO, thread, NULL, &cause))
        return;
    long owed = cause.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : cause.si_signo;
    ptrace(PTRACE_DETACH, thread, NULL, owed);
}

void weft_thaw(void) {
    while (traced.count)
        let_go(traced.items[--traced.count]);
}

void weft_freezer_notice(pid_t thread) {
    if (is_traced(thread))
        return;
    repeat_system_call(thread);
    let_go(thread);
}
