#include "launch/options/output.h"

#include "launch/mpiexec/launch.h"

int weft_output_start(const weft_job_map *map) {
    (void)map;
    return WEFT_OK;
}

int weft_output_target(int stream) {
    return stream;
}

bool weft_output_has_labels(int stream) {
    (void)stream;
    return weft_launch.label;
}

size_t weft_output_label(int rank, int stream, char label[WEFT_LONGEST_LABEL]) {
    return weft_output_has_labels(stream) ? (size_t)sprintf(label, "[%d] ", rank) : 0;
}

bool weft_output_save(int rank, int stream, const char *text, size_t length) {
    (void)rank, (void)stream, (void)text, (void)length;
    return true;
}
