// Reading a stream up to a mark.
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/file.h"
#include "check.h"

static int ends[2];

static void the_limit_is_exact(size_t most) {
    for (size_t length = most - 1; length <= most + 1; length++) {
        WEFT_SCOPED char *sent = memset(weft_alloc(length), 'x', length);
        sent[length - 1] = '\n';
        CHECK(!pipe(ends) && weft_write_all(ends[1], sent, length));
        WEFT_SCOPED char *text = weft_read_until(ends[0], '\n', most, -1, 0);
        CHECK(length <= most ? text && strlen(text) == length - 1 : !text);
        close(ends[0]);
        close(ends[1]);
    }
}

static void write_line(int number) {
    (void)number;
    (void)!write(ends[1], "late\n", 5);
}

static void a_signal_does_not_end_the_wait(void) {
    CHECK(!pipe(ends));
    signal(SIGALRM, write_line);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
    WEFT_SCOPED char *text = weft_read_until(ends[0], '\n', SIZE_MAX, -1, 0);
    CHECK(text && !strcmp(text, "late"));
}

int main(void) {
    the_limit_is_exact(10);
    the_limit_is_exact(4096);
    the_limit_is_exact(5000);
    a_signal_does_not_end_the_wait();
    return 0;
}
