// The input is all that one of a job's two ranks ever sends to mpiexec, and the other repeats it.
// sources: launch/mpiexec/server.c
#include <unistd.h>

#include "fuzz/fuzz.h"
#include "launch/mpiexec/job.h"

struct weft_run weft_run;
struct weft_launch weft_launch = {.size = 2};

void weft_run_end(int status, const char *format, ...) {
    (void)format;
    CHECK(status >= 0 && status < 256);
    weft_run.ending = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    weft_rank ranks[2] = {{.number = 0}, {.number = 1}};
    weft_run = (struct weft_run){.events = -1, .ranks = ranks};
    int ends[2][2];
    for (int i = 0; i < weft_launch.size; i++) {
        fuzz_socket(data, size, ends[i]);
        ranks[i].stream.descriptor = ends[i][0];
    }
    for (int i = 0; i < weft_launch.size; i++) {
        weft_serve(&ranks[i]);
        CHECK_EQ(ranks[i].stream.descriptor, -1);
        CHECK(weft_run.in_barrier < weft_launch.size);
        close(ends[i][1]);
    }
    weft_names_free(&weft_run.keys);
    weft_words_free(&weft_run.values);
    return 0;
}
