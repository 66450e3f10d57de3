// The input is all that one of a job's two ranks ever sends to mpiexec, and the other repeats it.
// sources: cli/mpiexec/server.c
#include <search.h>

#include "cli/mpiexec/job.h"
#include "fuzz/fuzz.h"

void weft_job_end(weft_job *job, int status, const char *format, ...) {
    (void)format;
    CHECK(status >= 0 && status < 256);
    job->ending = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    weft_rank ranks[2] = {{.number = 0}, {.number = 1}};
    weft_job job = {.launch = &(weft_launch){0}, .events = -1, .ranks = ranks, .size = 2};
    int ends[2][2];
    for (int i = 0; i < job.size; i++) {
        fuzz_socket(data, size, ends[i]);
        ranks[i].stream.descriptor = ends[i][0];
    }
    for (int i = 0; i < job.size; i++) {
        weft_serve(&job, &ranks[i]);
        CHECK_EQ(ranks[i].stream.descriptor, -1);
        CHECK(job.in_barrier < job.size);
        close(ends[i][1]);
    }
    tdestroy(job.values, free);
    return 0;
}
