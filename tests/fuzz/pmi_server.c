// The input is all that one of a job's two ranks ever sends to mpiexec, and the other repeats it.
// sources: cli/mpiexec/server.c
#include <search.h>

#include "cli/mpiexec/job.h"
#include "fuzz/fuzz.h"

struct weft_job weft_job;
struct weft_launch weft_launch = {.size = 2};

void weft_job_end(int status, const char *format, ...) {
    (void)format;
    CHECK(status >= 0 && status < 256);
    weft_job.ending = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    weft_rank ranks[2] = {{.number = 0}, {.number = 1}};
    weft_job = (struct weft_job){.events = -1, .ranks = ranks};
    int ends[2][2];
    for (int i = 0; i < weft_launch.size; i++) {
        fuzz_socket(data, size, ends[i]);
        ranks[i].stream.descriptor = ends[i][0];
    }
    for (int i = 0; i < weft_launch.size; i++) {
        weft_serve(&ranks[i]);
        CHECK_EQ(ranks[i].stream.descriptor, -1);
        CHECK(weft_job.in_barrier < weft_launch.size);
        close(ends[i][1]);
    }
    tdestroy(weft_job.values, free);
    return 0;
}
