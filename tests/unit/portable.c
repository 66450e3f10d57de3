// tests/system/test_old_kernel.py runs this too, where the kernel has no close_range.
#include "base/portable.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/base.h"
#include "check.h"

enum { FIRST = 100, MANY = 400 }; // more than one read of the folder lists

WEFT_TIMED_CONDITION(never_signalled);

static void check_closing(void) {
    for (int descriptor = FIRST - 1; descriptor < FIRST + MANY; descriptor++)
        CHECK_EQ(dup2(STDERR_FILENO, descriptor), descriptor);
    weft_close_on_exec_from(FIRST);
    for (int descriptor = FIRST; descriptor < FIRST + MANY; descriptor++)
        CHECK_EQ(fcntl(descriptor, F_GETFD), FD_CLOEXEC);
    weft_close_from(FIRST);
    for (int descriptor = FIRST; descriptor < FIRST + MANY; descriptor++)
        CHECK_EQ(fcntl(descriptor, F_GETFD), -1);
    CHECK_EQ(fcntl(FIRST - 1, F_GETFD), 0);
}

static void check_waiting(void) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    uint64_t deadline = weft_deadline(0.02);
    WEFT_HOLD(&mutex);
    while (weft_condition_wait_until(&never_signalled, &mutex, deadline) != ETIMEDOUT)
        continue;
    CHECK(weft_now() >= deadline);
}

int main(void) {
    CHECK_EQ(weft_thread_id(), getpid());
    check_closing();
    check_waiting();
    return 0;
}
