// One rank's access to a file: system calls, locks, and sieving short runs out of long stretches.
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "datatype/type.h"
#include "engine/core/data.h"
#include "engine/core/lock.h"
#include "mpi/io/file.h"

enum {
    STAGE_BYTES = 1 << 20, // of memory with gaps that is packed at a time
    SIEVE_BYTES = 1 << 18, // of a stretch, which stays in cache
    SIEVE_PITCH = 4096, // runs that are this near, on average, cost less to copy than to call for
    AT_END = -1,        // of the file: it stops a read, and is no error
};

// What one access needs of its file. It is copied under the engine's lock, since other threads may
// change the view, the mode or the hints while the access runs without that.
typedef struct {
    int descriptor;
    const char *name;
    pthread_mutex_t *record_mutex;
    weft_view view;
    bool atomic;
    bool readable;
    bool locks_writes; // each write locks its own bytes
    bool can_rewrite;  // a stretch may be read, changed and put back
} storage;

static storage storage_of(weft_file *file) {
    return (storage){.descriptor = file->descriptor,
                     .name = file->name,
                     .record_mutex = &file->record_mutex,
                     .view = file->view,
                     .atomic = file->atomic,
                     .readable = file->readable,
                     .locks_writes = !file->atomic && !file->hints.unlocked,
                     .can_rewrite = file->readable && !file->hints.unlocked};
}

// Goes on until all is moved, or a read comes to the end of the file. Gives how much that was.
static int move_bytes(const storage *file, bool writing, int64_t offset, char *memory, size_t bytes,
                      size_t *done) {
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

static int write_all(const storage *file, int64_t offset, char *memory, size_t bytes) {
    size_t done;
    return move_bytes(file, true, offset, memory, bytes, &done);
}

// Gives zeros for what lies past the end.
static int read_padded(const storage *file, int64_t offset, char *memory, size_t bytes) {
    size_t done;
    WEFT_TRY(move_bytes(file, false, offset, memory, bytes, &done));
    memset(memory + done, 0, bytes - done);
    return WEFT_OK;
}

int weft_file_read(weft_file *shared, int64_t offset, char *memory, size_t bytes) {
    storage file = storage_of(shared);
    WEFT_WITHOUT_LOCK;
    return read_padded(&file, offset, memory, bytes);
}

// Record locks.

// The locks belong to the descriptor, so closing another of the same file does not drop them. No
// rank waits for another while it holds one. Zero `bytes` reach to the end of any file.
static int lock(const storage *file, short type, int64_t offset, int64_t bytes) {
    struct flock range = {.l_type = type, .l_start = offset, .l_len = bytes};
    pthread_mutex_lock(file->record_mutex);
    if (TEMP_FAILURE_RETRY(fcntl(file->descriptor, F_OFD_SETLKW, &range)) == 0)
        return WEFT_OK;
    int error = weft_file_fail(file->name, "lock");
    pthread_mutex_unlock(file->record_mutex);
    return error;
}

static void unlock(const storage *file) {
    fcntl(file->descriptor, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    pthread_mutex_unlock(file->record_mutex);
}

bool weft_file_can_lock(const weft_file *file) {
    int descriptor = file->descriptor;
    struct flock probe = {.l_type = F_WRLCK, .l_len = 1};
    WEFT_WITHOUT_LOCK;
    return fcntl(descriptor, F_OFD_GETLK, &probe) == 0;
}

// For a write, or with `rewriting` a read and a write. Plain writes need not exclude each other, so
// they share their locks where the descriptor allows.
static int lock_for_write(const storage *file, int64_t offset, int64_t bytes, bool rewriting) {
    if (!file->locks_writes)
        return WEFT_OK;
    bool exclusive = rewriting || !file->readable;
    return lock(file, exclusive ? F_WRLCK : F_RDLCK, offset, bytes);
}

static void unlock_after_write(const storage *file) {
    if (file->locks_writes)
        unlock(file);
}

// Images. In these, `low` and `high` bound the bytes of the image that are to be written.

// Fills the gaps from the file, a word at a time, and writes the whole.
static int rewrite_image(const storage *file, const weft_file_image *image, int64_t low,
                         int64_t high) {
    WEFT_TRY(read_padded(file, image->start + low, image->spare + low, high - low));
    uint64_t *content = (uint64_t *)image->content;
    const uint64_t *mask = (uint64_t *)image->mask;
    const uint64_t *old = (uint64_t *)image->spare;
    for (int64_t i = low / 8; i * 8 < high; i++)
        content[i] = (content[i] & mask[i]) | (old[i] & ~mask[i]);
    return write_all(file, image->start + low, image->content + low, high - low);
}

// The first byte from `low` on whose mask has that value; or `high`.
static int64_t find_in_mask(const weft_file_image *image, int value, int64_t low, int64_t high) {
    const char *found = memchr(image->mask + low, value, high - low);
    return found ? found - image->mask : high;
}

static int write_image_runs(const storage *file, const weft_file_image *image, int64_t low,
                            int64_t high) {
    while (low < high) {
        int64_t gap = find_in_mask(image, 0, low, high);
        WEFT_TRY(write_all(file, image->start + low, image->content + low, gap - low));
        low = find_in_mask(image, -1, gap, high);
    }
    return WEFT_OK;
}

int weft_file_write_image(weft_file *shared, const weft_file_image *image) {
    storage file = storage_of(shared);
    WEFT_WITHOUT_LOCK;
    const char *last = memrchr(image->mask, -1, image->bytes);
    int64_t high = last + 1 - image->mask;
    int64_t low = find_in_mask(image, -1, 0, high);
    bool rewriting = file.can_rewrite && find_in_mask(image, 0, low, high) < high;
    WEFT_TRY(lock_for_write(&file, image->start + low, high - low, rewriting));
    int error = rewriting ? rewrite_image(&file, image, low, high)
                          : write_image_runs(&file, image, low, high);
    unlock_after_write(&file);
    return error;
}

// Ranges.

typedef struct {
    const storage *file;
    weft_range *range;
} run_context;

static int move_run(void *context, int64_t offset, size_t bytes) {
    const storage *file = ((run_context *)context)->file;
    weft_range *range = ((run_context *)context)->range;
    size_t done;
    WEFT_TRY(move_bytes(file, range->writing, file->view.displacement + offset,
                        range->data.base + range->moved, bytes, &done));
    range->moved += done;
    return done < bytes ? AT_END : WEFT_OK;
}

// One system call for each run.
static int move_runs(const storage *file, weft_range *range) {
    run_context context = {file, range};
    return weft_type_walk(file->view.layout, range->position, range->data.bytes, move_run,
                          &context);
}

// Moves the next part of the range by way of `stretch`, which takes the file's bytes gaps and all.
static int sieve_stretch(const storage *file, weft_range *range, char *stretch) {
    const weft_view *view = &file->view;
    int64_t position = range->position + range->moved;
    int64_t first = weft_view_place(view, position);
    int64_t bytes =
        weft_view_below(view, position, range->data.bytes - range->moved, first + SIEVE_BYTES);
    size_t length = weft_view_place(view, position + bytes - 1) + 1 - first;
    char *base = weft_address(stretch, view->displacement - first);
    char *memory = range->data.base + range->moved;
    if (!range->writing) {
        size_t got;
        WEFT_TRY(move_bytes(file, false, first, stretch, length, &got));
        bytes = weft_view_below(view, position, bytes, first + got);
        weft_pack(memory, base, view->layout, position, bytes);
        range->moved += bytes;
        return got < length ? AT_END : WEFT_OK;
    }
    WEFT_TRY(lock_for_write(file, first, length, true));
    int error = read_padded(file, first, stretch, length);
    if (!error) {
        weft_unpack(base, view->layout, position, memory, bytes);
        error = write_all(file, first, stretch, length);
    }
    unlock_after_write(file);
    if (!error)
        range->moved += bytes;
    return error;
}

// For memory without gaps.
static int move_packed(const storage *file, weft_range *range) {
    size_t bytes = range->data.bytes;
    weft_file_span span = weft_view_span(&file->view, range->position, bytes);
    bool runs_are_near = span.bytes < (span.gaps - 1) * SIEVE_PITCH;
    bool can_sieve = !range->writing || file->can_rewrite;
    if (runs_are_near && can_sieve) {
        WEFT_SCOPED char *stretch = weft_alloc(WEFT_MIN(span.bytes, SIEVE_BYTES));
        while (range->moved < bytes)
            WEFT_TRY(sieve_stretch(file, range, stretch));
        return WEFT_OK;
    }
    if (!range->writing)
        return move_runs(file, range);
    WEFT_TRY(lock_for_write(file, span.offset, span.bytes, false));
    int error = move_runs(file, range);
    unlock_after_write(file);
    return error;
}

// For memory with gaps, which goes a part at a time through a buffer without any.
static int move_staged(const storage *file, weft_range *range) {
    const weft_data *data = &range->data;
    WEFT_SCOPED char *stage = weft_alloc(WEFT_MIN(data->bytes, STAGE_BYTES));
    while (range->moved < data->bytes) {
        size_t bytes = WEFT_MIN(data->bytes - range->moved, STAGE_BYTES);
        weft_range part = {.writing = range->writing,
                           .position = range->position + range->moved,
                           .data = weft_data_bytes(stage, bytes)};
        if (range->writing)
            weft_data_read(data, range->moved, stage, bytes);
        int error = move_packed(file, &part);
        if (!range->writing)
            weft_data_write(data, range->moved, stage, part.moved);
        range->moved += part.moved;
        WEFT_TRY(error);
    }
    return WEFT_OK;
}

static int move_range(const storage *file, weft_range *range) {
    WEFT_WITHOUT_LOCK;
    if (file->atomic) {
        weft_file_span span = weft_view_span(&file->view, range->position, range->data.bytes);
        WEFT_TRY(lock(file, range->writing ? F_WRLCK : F_RDLCK, span.offset, span.bytes));
    }
    int error = range->data.type ? move_staged(file, range) : move_packed(file, range);
    if (file->atomic)
        unlock(file);
    return error == AT_END ? WEFT_OK : error;
}

int weft_file_transfer(weft_range *range) {
    if (range->data.bytes == 0)
        return WEFT_OK;
    storage file = storage_of(range->file);
    weft_type_hold(file.view.layout);
    int error = move_range(&file, range);
    weft_type_release(file.view.layout);
    return error;
}
