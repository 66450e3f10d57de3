// One rank's access to a file: system calls, locks, and sieving short runs out of long stretches.
#include "engine/core/data.h"
#include "mpi/io/file.h"

enum {
    STAGE_BYTES = 1 << 20, // of memory with gaps that is packed at a time
    SIEVE_BYTES = 1 << 18, // of a stretch, which stays in cache
    SIEVE_PITCH = 4096, // runs that are this near, on average, cost less to copy than to call for
    AT_END = -1,        // of the file: it stops a read, and is no error
};

// Goes on until all is moved, or a read comes to the end of the file. Gives how much that was.
static int move_bytes(const weft_file *file, bool writing, int64_t offset, char *memory,
                      size_t bytes, size_t *done) {
    for (*done = 0; *done < bytes;) {
        ssize_t step = writing
                           ? pwrite(file->descriptor, memory + *done, bytes - *done, offset + *done)
                           : pread(file->descriptor, memory + *done, bytes - *done, offset + *done);
        if (step == 0 && !writing)
            break;
        if (step == 0)
            errno = ENOSPC;
        if (step <= 0 && errno != EINTR)
            return weft_file_fail(file->name, writing ? "write" : "read");
        *done += WEFT_MAX(step, 0);
    }
    return WEFT_OK;
}

int weft_file_move(const weft_file *file, bool writing, int64_t offset, char *memory,
                   size_t bytes) {
    size_t done;
    WEFT_TRY(move_bytes(file, writing, offset, memory, bytes, &done));
    memset(memory + done, 0, bytes - done);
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

// Passes on the outcome of what was done under the lock.
static int unlock(const weft_file *file, int error) {
    fcntl(file->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    return error;
}

bool weft_file_can_lock(const weft_file *file) {
    struct flock probe = {.l_type = F_WRLCK, .l_len = 1};
    return !fcntl(file->descriptor, F_OFD_GETLK, &probe);
}

// Guards a write, or with `rewriting` a read and a write, unless atomic mode has locked it already.
// Plain writes need not exclude each other, so they share their locks where the descriptor allows.
static int guard(const weft_file *file, int64_t offset, int64_t bytes, bool rewriting) {
    if (file->atomic || file->hints.unlocked)
        return WEFT_OK;
    return lock(file, rewriting || !file->readable ? F_WRLCK : F_RDLCK, offset, bytes);
}

static int unguard(const weft_file *file, int error) {
    return file->atomic || file->hints.unlocked ? error : unlock(file, error);
}

static bool can_rewrite(const weft_file *file) {
    return file->readable && !file->hints.unlocked;
}

// Fills the gaps from the file, a word at a time.
static int fill_gaps(const weft_file *file, const weft_file_image *image, int64_t low,
                     int64_t high) {
    WEFT_TRY(weft_file_move(file, false, image->start + low, image->spare + low, high - low));
    uint64_t *content = (uint64_t *)image->content;
    const uint64_t *mask = (uint64_t *)image->mask, *old = (uint64_t *)image->spare;
    for (int64_t i = low / 8; i * 8 < high; i++)
        content[i] = (content[i] & mask[i]) | (old[i] & ~mask[i]);
    return WEFT_OK;
}

int weft_file_write_image(const weft_file *file, const weft_file_image *image) {
    const char *mask = image->mask, *run = memchr(mask, -1, image->bytes);
    const char *end = (char *)memrchr(mask, -1, image->bytes) + 1;
    bool gaps = memchr(run, 0, end - run), rewriting = gaps && can_rewrite(file);
    WEFT_TRY(guard(file, image->start + (run - mask), end - run, rewriting));
    int error = rewriting ? fill_gaps(file, image, run - mask, end - mask) : WEFT_OK;
    while (run && !error) {
        const char *gap = gaps && !rewriting ? memchr(run, 0, end - run) : NULL;
        error = weft_file_move(file, true, image->start + (run - mask),
                               image->content + (run - mask), (gap ? gap : end) - run);
        run = gap ? memchr(gap, -1, end - gap) : NULL;
    }
    return unguard(file, error);
}

static int move_run(void *context, int64_t offset, size_t bytes) {
    weft_range *range = context;
    size_t done;
    WEFT_TRY(move_bytes(range->file, range->writing, range->file->view.displacement + offset,
                        range->data.base + range->moved, bytes, &done));
    range->moved += done;
    return done < bytes ? AT_END : WEFT_OK;
}

static int sieve_stretch(weft_range *range, char *stretch) {
    const weft_file *file = range->file;
    const weft_view *view = &file->view;
    int64_t position = range->position + range->moved, first = weft_view_place(view, position);
    int64_t bytes =
        weft_view_below(view, position, range->data.bytes - range->moved, first + SIEVE_BYTES);
    size_t length = weft_view_place(view, position + bytes - 1) + 1 - first, got;
    char *base = weft_address(stretch, view->displacement - first);
    char *memory = range->data.base + range->moved;
    if (!range->writing) {
        WEFT_TRY(move_bytes(file, false, first, stretch, length, &got));
        bytes = weft_view_below(view, position, bytes, first + got);
        weft_pack(memory, base, view->layout, position, bytes);
        range->moved += bytes;
        return got < length ? AT_END : WEFT_OK;
    }
    WEFT_TRY(guard(file, first, length, true));
    int error = weft_file_move(file, false, first, stretch, length);
    if (!error) {
        weft_unpack(base, view->layout, position, memory, bytes);
        error = weft_file_move(file, true, first, stretch, length);
    }
    range->moved += error ? 0 : bytes;
    return unguard(file, error);
}

// For memory without gaps.
static int move_packed(weft_range *range) {
    const weft_file *file = range->file;
    size_t bytes = range->data.bytes;
    weft_file_span span = weft_view_span(&file->view, range->position, bytes);
    if (span.bytes < (span.gaps - 1) * SIEVE_PITCH && (!range->writing || can_rewrite(file))) {
        WEFT_SCOPED char *stretch = weft_alloc(WEFT_MIN(span.bytes, SIEVE_BYTES));
        while (range->moved < bytes)
            WEFT_TRY(sieve_stretch(range, stretch));
        return WEFT_OK;
    }
    if (range->writing)
        WEFT_TRY(guard(file, span.offset, span.bytes, false));
    int error = weft_type_walk(file->view.layout, range->position, bytes, move_run, range);
    return range->writing ? unguard(file, error) : error;
}

static int move_staged(weft_range *range) {
    const weft_data *data = &range->data;
    WEFT_SCOPED char *stage = weft_alloc(WEFT_MIN(data->bytes, STAGE_BYTES));
    while (range->moved < data->bytes) {
        weft_range part = {
            range->file, range->writing, range->position + range->moved,
            weft_data_bytes(stage, WEFT_MIN(data->bytes - range->moved, STAGE_BYTES)), 0};
        if (range->writing)
            weft_data_read(data, range->moved, stage, part.data.bytes);
        int error = move_packed(&part);
        if (!range->writing)
            weft_data_write(data, range->moved, stage, part.moved);
        range->moved += part.moved;
        WEFT_TRY(error);
    }
    return WEFT_OK;
}

int weft_file_transfer(weft_range *range) {
    const weft_file *file = range->file;
    if (range->data.bytes == 0)
        return WEFT_OK;
    if (file->atomic) {
        weft_file_span span = weft_view_span(&file->view, range->position, range->data.bytes);
        WEFT_TRY(lock(file, range->writing ? F_WRLCK : F_RDLCK, span.offset, span.bytes));
    }
    int error = range->data.type ? move_staged(range) : move_packed(range);
    error = error == AT_END ? WEFT_OK : error;
    return file->atomic ? unlock(file, error) : error;
}
