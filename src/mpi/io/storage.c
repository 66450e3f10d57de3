// One rank's access to a file: system calls, locks, and sieving short runs out of long stretches.
#include "mpi/io/file.h"

enum {
    STAGE_BYTES = 1 << 20, // of memory with gaps that is packed at a time
    SIEVE_BYTES = 1 << 18, // of a stretch, which stays in cache
    SIEVE_PITCH = 4096, // runs that are this near, on average, cost less to copy than to call for
};

// Stops early only at the end of the file.
static int read_bytes(const weft_file *file, int64_t offset, void *memory, size_t bytes,
                      size_t *got) {
    for (*got = 0; *got < bytes;) {
        ssize_t step = pread(file->descriptor, (char *)memory + *got, bytes - *got, offset + *got);
        if (step == 0)
            break;
        if (step < 0 && errno != EINTR)
            return weft_file_fail(file->name, "read");
        *got += WEFT_MAX(step, 0);
    }
    return WEFT_OK;
}

int weft_file_write(const weft_file *file, int64_t offset, const void *memory, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t step =
            pwrite(file->descriptor, (const char *)memory + done, bytes - done, offset + done);
        if (step == 0)
            errno = ENOSPC;
        if (step <= 0 && errno != EINTR)
            return weft_file_fail(file->name, "write");
        done += WEFT_MAX(step, 0);
    }
    return WEFT_OK;
}

int weft_file_fill(const weft_file *file, int64_t offset, void *memory, size_t bytes) {
    size_t got;
    WEFT_TRY(read_bytes(file, offset, memory, bytes, &got));
    memset((char *)memory + got, 0, bytes - got);
    return WEFT_OK;
}

// The locks belong to the descriptor, so closing another of the same file does not drop them. No
// rank waits for another while it holds one. Zero `bytes` reach to the end of any file.
static int lock(const weft_file *file, short type, int64_t offset, int64_t bytes) {
    struct flock range = {.l_type = type, .l_start = offset, .l_len = bytes};
    while (fcntl(file->descriptor, F_OFD_SETLKW, &range))
        if (errno != EINTR)
            return weft_file_fail(file->name, "lock");
    return WEFT_OK;
}

static void unlock(const weft_file *file) {
    fcntl(file->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

bool weft_file_can_lock(const weft_file *file) {
    return fcntl(file->descriptor, F_OFD_GETLK, &(struct flock){.l_type = F_WRLCK, .l_len = 1}) ==
           0;
}

// Plain writes need not exclude each other, so they share their locks where the descriptor allows.
int weft_file_guard(weft_file *file, int64_t offset, int64_t bytes, bool rewriting) {
    if (file->atomic || !file->locking)
        return WEFT_OK;
    return lock(file, rewriting || !file->readable ? F_WRLCK : F_RDLCK, offset, bytes);
}

void weft_file_unguard(const weft_file *file) {
    if (!file->atomic && file->locking)
        unlock(file);
}

// The bytes of the file that a range touches: all of them, if its ends do not tell.
struct span {
    int64_t offset, bytes;
};

static struct span span_of(const weft_view *view, int64_t position, int64_t bytes) {
    if (!weft_view_ascends(view, position, bytes))
        return (struct span){0, 0};
    int64_t first = weft_view_place(view, position);
    return (struct span){first, weft_view_place(view, position + bytes - 1) + 1 - first};
}

// An access to memory without gaps.
struct access {
    weft_file *file;
    bool writing;
    int64_t position;
    char *memory;
    size_t bytes, moved;
};

enum { AT_END = -1 }; // stops a walk, and is no error

static int move_run(void *context, int64_t offset, size_t bytes) {
    struct access *access = context;
    size_t got = bytes;
    offset += access->file->view.displacement;
    if (access->writing)
        WEFT_TRY(weft_file_write(access->file, offset, access->memory + access->moved, bytes));
    else
        WEFT_TRY(read_bytes(access->file, offset, access->memory + access->moved, bytes, &got));
    access->moved += got;
    return got < bytes ? AT_END : WEFT_OK;
}

static int move_runs(struct access *access, struct span span) {
    weft_file *file = access->file;
    if (access->writing)
        WEFT_TRY(weft_file_guard(file, span.offset, span.bytes, false));
    int error =
        weft_type_walk(file->view.layout, access->position, access->bytes, move_run, access);
    if (access->writing)
        weft_file_unguard(file);
    return error;
}

static int sieve_stretch(struct access *access, char *stretch) {
    weft_file *file = access->file;
    const weft_view *view = &file->view;
    int64_t position = access->position + access->moved, first = weft_view_place(view, position);
    int64_t bytes =
        weft_view_below(view, position, access->bytes - access->moved, first + SIEVE_BYTES);
    size_t length = weft_view_place(view, position + bytes - 1) + 1 - first, got;
    char *base = weft_address(stretch, view->displacement - first);
    char *memory = access->memory + access->moved;
    if (!access->writing) {
        WEFT_TRY(read_bytes(file, first, stretch, length, &got));
        bytes = weft_view_below(view, position, bytes, first + got);
        weft_pack(memory, base, view->layout, position, bytes);
        access->moved += bytes;
        return got < length ? AT_END : WEFT_OK;
    }
    WEFT_TRY(weft_file_guard(file, first, length, true));
    int error = weft_file_fill(file, first, stretch, length);
    if (!error) {
        weft_unpack(base, view->layout, position, memory, bytes);
        error = weft_file_write(file, first, stretch, length);
    }
    weft_file_unguard(file);
    access->moved += error ? 0 : bytes;
    return error;
}

static int move(struct access *access) {
    const weft_file *file = access->file;
    const weft_type *layout = file->view.layout;
    struct span span = span_of(&file->view, access->position, access->bytes);
    double runs = (double)access->bytes / layout->size * weft_type_runs(layout);
    bool sieving = span.bytes > (int64_t)access->bytes && span.bytes < (runs - 1) * SIEVE_PITCH &&
                   (!access->writing || (file->readable && file->locking));
    if (!sieving)
        return move_runs(access, span);
    char *stretch = weft_alloc(WEFT_MIN(span.bytes, SIEVE_BYTES));
    int error = WEFT_OK;
    while (access->moved < access->bytes && !error)
        error = sieve_stretch(access, stretch);
    free(stretch);
    return error;
}

static int move_staged(weft_file *file, const weft_range *range, size_t *moved) {
    const weft_data *data = &range->data;
    size_t step = data->type ? WEFT_MIN(data->bytes, STAGE_BYTES) : data->bytes;
    char *stage = data->type ? weft_alloc(step) : NULL;
    int error = WEFT_OK;
    while (*moved < data->bytes && !error) {
        struct access access = {file,
                                range->writing,
                                range->position + *moved,
                                stage ? stage : data->base,
                                WEFT_MIN(step, data->bytes - *moved),
                                0};
        if (stage && range->writing)
            weft_data_read(data, *moved, stage, access.bytes);
        error = move(&access);
        if (stage && !range->writing)
            weft_data_write(data, *moved, stage, access.moved);
        *moved += access.moved;
    }
    free(stage);
    return error == AT_END ? WEFT_OK : error;
}

int weft_file_transfer(weft_file *file, const weft_range *range, size_t *moved) {
    *moved = 0;
    if (range->data.bytes == 0)
        return WEFT_OK;
    if (file->atomic) {
        struct span span = span_of(&file->view, range->position, range->data.bytes);
        WEFT_TRY(lock(file, range->writing ? F_WRLCK : F_RDLCK, span.offset, span.bytes));
    }
    int error = move_staged(file, range, moved);
    if (file->atomic)
        unlock(file);
    return error;
}
