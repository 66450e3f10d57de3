// Finds the files of some traffic, and the reader for each.

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "fabric/text.h"
#include "flow/files/formats.h"
#include "flow/traffic.h"

int weft_traffic_read(weft_text *text, const weft_fabric *fabric, weft_traffic *traffic) {
    if (weft_text_has_line(text, "%%MatrixMarket|%MatrixMarket|\"%%MatrixMarket"))
        return weft_read_matrix_market(text, traffic);
    if (weft_text_has_line(text, "# POINT TO POINT") || strstr(text->rest, " msgs sent"))
        return weft_read_monitoring(text, traffic);
    return weft_read_traffic_table(text, fabric, traffic);
}

static int read_file(const char *path, const weft_fabric *fabric, weft_traffic *traffic) {
    WEFT_FREED_BY(weft_text_free) weft_text text;
    WEFT_TRY(weft_text_open(&text, path));
    return weft_traffic_read(&text, fabric, traffic);
}

// The length of NAME in NAME.RANK.prof, or 0. RANK may be a star.
static size_t job_name_length(const char *path) {
    size_t end = strlen(path);
    if (end < strlen(".prof") || strcmp(path + end - strlen(".prof"), ".prof"))
        return 0;
    end -= strlen(".prof");
    size_t start = end;
    while (start && strchr("0123456789*", path[start - 1]))
        start--;
    return start < end && start > 1 && path[start - 1] == '.' ? start - 1 : 0;
}

// A pattern for glob that takes in the files of the job that `path` may stand for.
static char *job_pattern(const char *path) {
    struct stat status;
    bool exists = !stat(path, &status), is_folder = exists && S_ISDIR(status.st_mode);
    size_t length = is_folder ? 0 : job_name_length(path);
    if (exists && !is_folder && !length)
        return NULL;
    weft_chars pattern = {0};
    for (size_t i = 0; i < (length ?: strlen(path)); i++) {
        if (strchr("*?[\\", path[i]))
            WEFT_PUSH(pattern, '\\');
        WEFT_PUSH(pattern, path[i]);
    }
    const char *ending = is_folder ? "/*.[0-9]*.prof" : ".[0-9]*.prof";
    WEFT_EXTEND(pattern, ending, strlen(ending) + 1);
    return pattern.items;
}

static int compare_paths(const void *one, const void *other) {
    return strverscmp(*(char *const *)one, *(char *const *)other);
}

static int read_job(const char *path, glob_t *found, const weft_fabric *fabric,
                    weft_traffic *traffic) {
    qsort(found->gl_pathv, found->gl_pathc, sizeof *found->gl_pathv, compare_paths);
    const char *first = found->gl_pathv[0];
    size_t length = job_name_length(first);
    for (size_t i = 0; i < found->gl_pathc; i++) {
        const char *file = found->gl_pathv[i];
        if (job_name_length(file) != length || strncmp(file, first, length))
            return weft_fail(WEFT_ERR_INPUT, "%s stands for several jobs, such as %s and %s", path,
                             first, file);
        WEFT_TRY(read_file(file, fabric, traffic));
    }
    if (found->gl_pathc > 1)
        weft_assume(&traffic->assumptions, "the %zu files %.*s.*.prof are taken for one job",
                    found->gl_pathc, (int)length, first);
    if (found->gl_pathc < (size_t)traffic->ranks)
        weft_assume(&traffic->assumptions,
                    "of %d ranks, only %zu have a file; what none of them records is left out",
                    traffic->ranks, found->gl_pathc);
    return WEFT_OK;
}

int weft_traffic_open(const char *path, const weft_fabric *fabric, weft_traffic *traffic) {
    WEFT_SCOPED char *pattern = job_pattern(path);
    WEFT_FREED_BY(globfree) glob_t found = {0};
    if (pattern && !glob(pattern, GLOB_NOSORT, NULL, &found))
        return read_job(path, &found, fabric, traffic);
    return read_file(path, fabric, traffic);
}
