// What a program may ask about the library, the machine and the time.
#include "base/base.h"
#include "engine/core/identity.h"
#include "mpi/chapter.h"
#include "mpi/info.h"
#include "mpi/process/process.h"

#include <errno.h>
#include <stdio.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

static void describe_arguments(weft_info *info, int count, char *const *arguments) {
    char text[MPI_MAX_INFO_VAL + 1] = "";
    size_t length = 0;
    for (int index = 1; index < count && arguments[index] && length < sizeof text; index++)
        length += snprintf(text + length, sizeof text - length, "%s%s", index > 1 ? " " : "",
                           arguments[index]);
    if (length)
        weft_info_set(info, "argv", text);
}

void weft_describe_launch(weft_info *info, int count, char *const *arguments) {
    char text[MPI_MAX_INFO_VAL + 1];
    struct utsname system;
    weft_info_set(info, "command", program_invocation_name);
    if (arguments)
        describe_arguments(info, count, arguments);
    if (!uname(&system))
        weft_info_set(info, "arch", system.machine);
    if (getcwd(text, sizeof text))
        weft_info_set(info, "wdir", text);
    weft_info_set(info, "mpi_initial_errhandler", weft_initial_errhandler());
    weft_give_memory_kinds(info);
}

// Counted from the loading of the library, so that a double keeps every nanosecond.
static uint64_t epoch;

__attribute__((constructor)) static void start_clock(void) {
    epoch = weft_now();
}

static double mpi_wtime(void) {
    return (double)(int64_t)(weft_now() - epoch - (uint64_t)weft_self.clock_shift) * 1e-9;
}

static double mpi_wtick(void) {
    struct timespec step;
    clock_getres(CLOCK_MONOTONIC, &step);
    return (double)step.tv_sec + (double)step.tv_nsec * 1e-9;
}

#include "api/environment.inc"
