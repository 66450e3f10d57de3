#include "launch/proxy/clocks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"

static const int64_t SECOND = 1000000000;
static const char OFFSETS[] = "/proc/self/timens_offsets";

// In the order of that file's lines.
static const clockid_t CLOCKS[] = {CLOCK_MONOTONIC, CLOCK_BOOTTIME};

static int64_t read_clock(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

// The wall clock is read last, so a delay between the two readings can only lower the result.
weft_clocks weft_clocks_read(void) {
    enum { TRIES = 3 };
    weft_clocks clocks = {{INT64_MIN, INT64_MIN}};
    for (size_t i = 0; i < WEFT_COUNT(CLOCKS); i++) {
        for (int attempt = 0; attempt < TRIES; attempt++) {
            int64_t ahead = read_clock(CLOCKS[i]);
            ahead -= read_clock(CLOCK_REALTIME);
            clocks.nanoseconds[i] = WEFT_MAX(clocks.nanoseconds[i], ahead);
        }
    }
    return clocks;
}

// A line has a clock's name, and its offset in seconds and nanoseconds, which are not negative.
void weft_clocks_adopt(const weft_clocks *wanted) {
    WEFT_SCOPED char *inherited = NULL;
    if (unshare(CLONE_NEWTIME) || weft_read_text(OFFSETS, 1, &inherited))
        return;
    weft_clocks own = weft_clocks_read();
    int file = open(OFFSETS, O_WRONLY | O_CLOEXEC);
    char *rest = inherited;
    for (size_t i = 0; i < WEFT_COUNT(CLOCKS); i++) {
        rest += strcspn(rest, " ");
        int64_t offset = strtoll(rest, &rest, 10) * SECOND;
        offset += strtoll(rest, &rest, 10);
        offset += wanted->nanoseconds[i] - own.nanoseconds[i];
        int64_t fraction = (offset % SECOND + SECOND) % SECOND;
        lseek(file, 0, SEEK_SET);
        dprintf(file, "%d %" PRId64 " %" PRId64 "\n", CLOCKS[i], (offset - fraction) / SECOND,
                fraction);
    }
    close(file);
}
