// Beside Hydra's letters, a pattern may have some that serve for Open MPI's forms: %R is the rank
// with zeros before it, %s the stream's name, and %D the date.
#include "launch/options/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/names.h"

// A large job has more files than a process may hold open. Each has a place here, by its number.
enum { OPEN_FILES = 256 };

struct weft_output weft_output;

static const weft_job_map *job;
static uint64_t start_time;
static weft_names paths;
static int *file_numbers[2]; // by rank: an index in `paths`; NULL for a stream without files
static struct {
    bool is_open;
    int number, descriptor;
} open_files[OPEN_FILES];

static int index_of(int stream) {
    return stream == STDERR_FILENO;
}

int weft_output_check_pattern(const char *pattern) {
    for (const char *sign = strchr(pattern, '%'); sign; sign = strchr(sign + 2, '%')) {
        if (!sign[1] || !strchr("rhpgt%", sign[1]))
            return weft_fail(WEFT_ERR_INPUT,
                             "'%.2s' is not %%r (rank), %%h (host), %%p (host's number), %%g (0), "
                             "%%t (seconds) or %%%%",
                             sign);
    }
    return WEFT_OK;
}

static int write_date(char *text, size_t room) {
    struct tm local;
    localtime_r(&(time_t){time(NULL)}, &local);
    return (int)strftime(text, room, "%a %b %e %T %Y", &local);
}

static int write_field(char *text, size_t room, char letter, int rank, int stream) {
    int host = job->places[rank].host;
    switch (letter) {
    case 'r':
        return snprintf(text, room, "%d", rank);
    case 'R':
        return snprintf(text, room, "%0*d", snprintf(NULL, 0, "%d", job->size), rank);
    case 'h':
        return snprintf(text, room, "%s", job->hosts.items[host].name);
    case 'p':
        return snprintf(text, room, "%d", host);
    case 'g':
        return snprintf(text, room, "0");
    case 't':
        return snprintf(text, room, "%d", (int)((weft_now() - start_time) / 1000000000));
    case 's':
        return snprintf(text, room, stream == STDERR_FILENO ? "stderr" : "stdout");
    case 'D':
        return write_date(text, room);
    default:
        return snprintf(text, room, "%c", letter);
    }
}

// Returns the length. What does not fit is left out.
static size_t expand(const char *pattern, int rank, int stream, char *text, size_t room) {
    size_t length = 0;
    for (; *pattern && length + 1 < room; pattern++) {
        if (*pattern == '%')
            length += (size_t)write_field(text + length, room - length, *++pattern, rank, stream);
        else
            text[length++] = *pattern;
    }
    length = WEFT_MIN(length, room - 1);
    text[length] = '\0';
    return length;
}

static void make_folders_of(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); // a failure shows when the file is opened
        *slash = '/';
    }
}

// Returns the descriptor, or -1.
static int open_file(int number, int flags) {
    __auto_type file = &open_files[number % OPEN_FILES];
    if (file->is_open && file->number == number)
        return file->descriptor;
    if (file->is_open)
        close(file->descriptor);
    file->number = number;
    file->descriptor = open(paths.items[number], O_WRONLY | O_APPEND | O_CLOEXEC | flags, 0666);
    file->is_open = file->descriptor >= 0;
    return file->descriptor;
}

// Ranks and streams whose patterns give the same path share the file.
static int create_file(const char *pattern, int rank, int stream, int *number) {
    char path[PATH_MAX + 1]; // one that is cut short is too long to open
    expand(pattern, rank, stream, path, sizeof path);
    int known = paths.count;
    *number = weft_names_add(&paths, path);
    if (*number < known)
        return WEFT_OK;
    int file = open_file(*number, O_CREAT | O_TRUNC);
    if (file < 0 && errno == ENOENT && *path) {
        make_folders_of(path);
        file = open_file(*number, O_CREAT | O_TRUNC);
    }
    return file < 0 ? weft_fail(WEFT_ERR_INPUT, "cannot create '%s': %m", path) : WEFT_OK;
}

static int create_files(int stream) {
    const char *pattern = weft_output.files[index_of(stream)];
    if (!pattern)
        return WEFT_OK;
    int *numbers = file_numbers[index_of(stream)] = WEFT_NEW(int, job->size);
    for (int rank = 0; rank < job->size; rank++)
        WEFT_TRY(create_file(pattern, rank, stream, &numbers[rank]));
    return WEFT_OK;
}

static const char *complete_label(const char *label) {
    if (!label && weft_output.tags)
        label = "[1,%r]<%s>:";
    if (weft_output.timestamps)
        label = weft_format("%%D%s", label ?: "<%s>:");
    return label;
}

int weft_output_start(const weft_job_map *map) {
    job = map;
    start_time = weft_now();
    for (size_t i = 0; i < WEFT_COUNT(weft_output.labels); i++)
        weft_output.labels[i] = complete_label(weft_output.labels[i]);
    WEFT_TRY(create_files(STDOUT_FILENO));
    if (!weft_output.merged)
        return create_files(STDERR_FILENO);
    file_numbers[1] = file_numbers[0];
    weft_output.files[1] = weft_output.files[0];
    return WEFT_OK;
}

int weft_output_target(int stream) {
    if (weft_output.files[index_of(stream)] && !weft_output.copied)
        return -1;
    return weft_output.merged ? STDOUT_FILENO : stream;
}

bool weft_output_has_labels(int stream) {
    return weft_output.labels[index_of(stream)];
}

size_t weft_output_label(int rank, int stream, char label[WEFT_LONGEST_LABEL]) {
    const char *pattern = weft_output.labels[index_of(stream)];
    return expand(pattern ?: "", rank, stream, label, WEFT_LONGEST_LABEL);
}

bool weft_output_save(int rank, int stream, const char *text, size_t length) {
    const int *numbers = file_numbers[index_of(stream)];
    if (!numbers)
        return true;
    int file = open_file(numbers[rank], 0);
    return file >= 0 && weft_write_all(file, text, length);
}
