// Opening and closing files, their hints, and what concerns a file as a whole.
#include "mpi/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/setting.h"
#include "base/word.h"
#include "datatype/op.h"
#include "engine/coll/collective.h"
#include "engine/core/lock.h"
#include "engine/core/progress.h"
#include "engine/peer/comm.h"
#include "engine/peer/context.h"
#include "engine/rma/epoch.h"
#include "mpi/entry/abi.h"
#include "mpi/entry/argument.h"
#include "mpi/errors.h"

enum { DEFAULT_BUFFER = 1 << 20, LEAST_BUFFER = 4096, MOST_BUFFER = 1 << 30 };

int weft_file_fail(const char *name, const char *action) {
    static const uint8_t kinds[] = {
        [ENOENT] = WEFT_ERR_NO_SUCH_FILE, [EEXIST] = WEFT_ERR_FILE_EXISTS,
        [EACCES] = WEFT_ERR_ACCESS,       [EPERM] = WEFT_ERR_ACCESS,
        [EROFS] = WEFT_ERR_READ_ONLY,     [ENOSPC] = WEFT_ERR_NO_SPACE,
        [EDQUOT] = WEFT_ERR_QUOTA,        [EBUSY] = WEFT_ERR_FILE_IN_USE,
        [ETXTBSY] = WEFT_ERR_FILE_IN_USE, [EISDIR] = WEFT_ERR_BAD_FILE,
        [ELOOP] = WEFT_ERR_BAD_FILE,      [ENAMETOOLONG] = WEFT_ERR_BAD_FILE,
        [ENOTDIR] = WEFT_ERR_BAD_FILE};
    bool has_own_class = (size_t)errno < WEFT_COUNT(kinds) && kinds[errno];
    int kind = has_own_class ? kinds[errno] : WEFT_ERR_IO;
    return weft_fail(kind, "cannot %s '%.200s': %m", action, name);
}

int weft_file_same(weft_comm *comm, int64_t value, const char *name) {
    int64_t mine[] = {value, ~value}, most[2];
    WEFT_TRY(
        weft_allreduce(comm, mine, most, 2, &weft_types[WEFT_INT64_T], &weft_ops[WEFT_OP_MAX]));
    return WEFT_REQUIRE(most[0] == ~most[1], NOT_SAME, "%s differs between ranks", name);
}

// Programs written for MPICH may begin a name with the kind of file system, which Weft need not
// know.
static const char *without_prefix(const char *name) {
    static const char *const prefixes[] = {"ufs:", "nfs:", "xfs:", "gpfs:", "lustre:", "panfs:"};
    for (size_t i = 0; i < WEFT_COUNT(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return name + strlen(prefixes[i]);
    return name;
}

// A hint that cannot be read is ignored, as the standard asks.
static void take_number(const weft_info *info, const char *key, int64_t least, int64_t most,
                        int64_t *hint) {
    const char *text = weft_info_get(info, key);
    uint64_t value;
    if (text && !weft_parse_bytes(text, &value))
        *hint = WEFT_MAX(least, (int64_t)WEFT_MIN(value, (uint64_t)most));
}

static const char *const choices[] = {"automatic", "enable", "disable"};
static const char *const buffering_keys[] = {"romio_cb_read", "romio_cb_write"};

static int64_t take_choice(const weft_info *info, const char *key, int64_t fallback) {
    const char *text = weft_info_get(info, key);
    int choice = text ? weft_word_find(text, key, choices, WEFT_COUNT(choices)) : -1;
    return choice < 0 ? fallback : choice;
}

int weft_file_take_hints(weft_file *file, const weft_info *info) {
    bool may_buffer = weft_info_flag(info, "collective_buffering", true);
    for (int writing = 0; writing < 2; writing++) {
        int64_t *choice = &file->hints.buffering[writing];
        *choice = may_buffer ? take_choice(info, buffering_keys[writing], *choice) : WEFT_NEVER;
    }
    take_number(info, "cb_nodes", 1, file->comm->size, &file->hints.aggregators);
    take_number(info, "cb_buffer_size", LEAST_BUFFER, MOST_BUFFER, &file->hints.buffer_bytes);
    int64_t sieving =
        take_choice(info, "romio_ds_write", file->hints.unlocked ? WEFT_NEVER : WEFT_AUTOMATIC);
    file->hints.unlocked = sieving == WEFT_NEVER || !weft_file_can_lock(file);
    return weft_allreduce(file->comm, WEFT_IN_PLACE, &file->hints,
                          sizeof file->hints / sizeof(int64_t), &weft_types[WEFT_INT64_T],
                          &weft_ops[WEFT_OP_MAX]);
}

static int mpi_file_get_info(const weft_file *file, weft_info **result) {
    weft_info *info = weft_info_new();
    *result = info;
    const int64_t *buffering = file->hints.buffering;
    weft_info_set(info, "filename", file->name);
    weft_info_set(info, "collective_buffering",
                  buffering[0] != WEFT_NEVER || buffering[1] != WEFT_NEVER ? "true" : "false");
    weft_info_set_number(info, "cb_nodes", file->hints.aggregators);
    weft_info_set_number(info, "cb_buffer_size", file->hints.buffer_bytes);
    for (int writing = 0; writing < 2; writing++)
        weft_info_set(info, buffering_keys[writing], choices[buffering[writing]]);
    weft_info_set(info, "romio_ds_write", file->hints.unlocked ? "disable" : "automatic");
    weft_give_memory_kinds(info);
    return WEFT_OK;
}

static int check_mode(int mode) {
    int access = mode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
    int others = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                 MPI_MODE_APPEND | MPI_MODE_SEQUENTIAL;
    if (__builtin_popcount(access) != 1)
        return weft_fail(WEFT_ERR_AMODE, "amode needs exactly one of MPI_MODE_RDONLY, "
                                         "MPI_MODE_WRONLY and MPI_MODE_RDWR");
    if (WEFT_STRICT && mode & ~(access | others))
        return weft_fail(WEFT_ERR_AMODE, "amode %#x has bits that are no file mode", mode);
    if (access == MPI_MODE_RDONLY && mode & (MPI_MODE_CREATE | MPI_MODE_EXCL))
        return weft_fail(WEFT_ERR_AMODE, "a file opened with MPI_MODE_RDONLY cannot be created");
    if (access == MPI_MODE_RDWR && mode & MPI_MODE_SEQUENTIAL)
        return weft_fail(WEFT_ERR_AMODE, "MPI_MODE_SEQUENTIAL cannot go with MPI_MODE_RDWR");
    return WEFT_OK;
}

static unsigned permissions_in(const weft_info *info) {
    const char *text = weft_info_get(info, "file_perm");
    bool is_octal = text && *text && text[strspn(text, "01234567")] == '\0';
    return is_octal ? strtoul(text, NULL, 8) & 0777 : 0666;
}

// Only rank 0 creates the file. No other thread knows of it yet.
static int open_descriptor(weft_file *file, unsigned permissions) {
    const char *name = without_prefix(file->name);
    if (!*name)
        return weft_fail(WEFT_ERR_BAD_FILE, "the file's name is empty");
    int mode = file->mode;
    int flags = O_CLOEXEC | O_NOCTTY;
    if (file->comm->rank == 0 && mode & MPI_MODE_CREATE)
        flags |= O_CREAT | (mode & MPI_MODE_EXCL ? O_EXCL : 0);

    WEFT_WITHOUT_LOCK;
    int access = mode & MPI_MODE_RDONLY ? O_RDONLY : O_RDWR;
    file->descriptor = open(name, flags | access, permissions);
    file->readable = file->descriptor >= 0;
    if (file->descriptor < 0 && errno == EACCES && mode & MPI_MODE_WRONLY)
        file->descriptor = open(name, flags | O_WRONLY, permissions);
    struct stat status;
    if (file->descriptor < 0 || fstat(file->descriptor, &status))
        return weft_file_fail(name, "open");
    if (S_ISDIR(status.st_mode))
        return weft_fail(WEFT_ERR_BAD_FILE, "'%.200s' is a directory", name);
    if (mode & MPI_MODE_APPEND)
        file->position = status.st_size;
    WEFT_SCOPED char *folder = *name == '/' ? NULL : getcwd(NULL, 0);
    file->path = folder ? weft_format("%s/%s", folder, name) : weft_copy_text(name);
    return WEFT_OK;
}

// Returns what close does.
static int close_descriptor(weft_file *file) {
    int descriptor = file->descriptor;
    file->descriptor = -1;
    WEFT_WITHOUT_LOCK;
    return close(descriptor);
}

// Rank 0 goes first, since it may create the file.
static int open_everywhere(weft_file *file, const weft_info *info) {
    weft_comm *comm = file->comm;
    unsigned permissions = permissions_in(info);
    int error = WEFT_OK;
    if (comm->rank == 0)
        error = open_descriptor(file, permissions);
    WEFT_TRY(weft_share_failure(comm, error));
    if (comm->rank != 0)
        error = open_descriptor(file, permissions);
    WEFT_TRY(weft_share_failure(comm, error));

    weft_window_plan plan = {.flavour = WEFT_WINDOW_ALLOCATED,
                             .bytes = comm->rank == 0 ? sizeof file->position : 0,
                             .unit = 1};
    WEFT_TRY(weft_window_create(comm, &plan, &file->shared));
    if (comm->rank == 0)
        memcpy(file->shared->base, &file->position, sizeof file->position);
    weft_windows_sync();
    WEFT_TRY(weft_window_lock_all(file->shared, true));
    return weft_file_take_hints(file, info); // which also keeps everyone waiting for rank 0
}

static void destroy(weft_file *file) {
    if (file->descriptor >= 0)
        close_descriptor(file);
    if (file->shared)
        weft_window_destroy(file->shared);
    weft_view_release(&file->view);
    weft_comm_release(file->comm);
    free(file->name);
    free(file->path);
    free(file);
}

static int mpi_file_open(weft_comm *comm, const char *name, int mode, const weft_info *info,
                         MPI_File *handle) {
    *handle = MPI_FILE_NULL;
    WEFT_TRY(weft_file_same(comm, mode, "amode"));
    WEFT_TRY(check_mode(mode));
    uint64_t context = comm->rank == 0 ? weft_context_mint() : 0;
    WEFT_TRY(weft_bcast(comm, &context, sizeof context, 0));
    weft_type *byte = &weft_types[WEFT_BYTE];
    weft_file *file = weft_alloc(sizeof *file);
    *file = (weft_file){
        .descriptor = -1,
        .mode = mode,
        .record_mutex = PTHREAD_MUTEX_INITIALIZER,
        .name = weft_copy_text(name),
        .comm = weft_comm_create(comm->group, NULL, context),
        .view = {.etype = byte, .filetype = byte, .layout = byte, .unit = 1},
        .hints = {.aggregators = WEFT_MIN(comm->size, WEFT_MAX(8, comm->size / 16)),
                  .buffer_bytes = DEFAULT_BUFFER},
    };
    int error = open_everywhere(file, info);
    if (error) {
        destroy(file);
        return error;
    }
    file->owner = weft_handle_new(&weft_file_table, file);
    file->owner->errhandler = weft_errhandler_hold(weft_file_errhandler());
    *handle = WEFT_HANDLE(MPI_File, file->owner->handle);
    return WEFT_OK;
}

static int mpi_file_delete(const char *name) {
    name = without_prefix(name);
    WEFT_WITHOUT_LOCK;
    return unlink(name) ? weft_file_fail(name, "delete") : WEFT_OK;
}

// Some file systems report a failed write only now. The handle is freed whatever happens.
static int mpi_file_close(weft_owner *owner, MPI_File *handle) {
    weft_file *file = weft_object_of(owner);
    WEFT_TRY(weft_file_check_idle(file));
    WEFT_WAIT_UNTIL(file->accesses == 0);
    int error = close_descriptor(file) ? weft_file_fail(file->name, "close") : WEFT_OK;
    error = weft_share_failure(file->comm, error);
    if (file->mode & MPI_MODE_DELETE_ON_CLOSE) {
        if (!error && file->comm->rank == 0)
            error = mpi_file_delete(file->path);
        error = weft_share_failure(file->comm, error);
    }
    int failure = weft_window_unlock_all(file->shared);
    if (!failure)
        failure = weft_window_close(file->shared);
    if (error || failure)
        weft_blame(owner);
    destroy(file);
    weft_handle_free(owner);
    *handle = MPI_FILE_NULL;
    return error ? error : failure;
}

int weft_file_size(const weft_file *file, int64_t *bytes) {
    int descriptor = file->descriptor;
    WEFT_WITHOUT_LOCK;
    *bytes = lseek(descriptor, 0, SEEK_END); // unlike fstat, it knows a block device's
    return *bytes < 0 ? weft_file_fail(file->name, "find the size of") : WEFT_OK;
}

int weft_file_check_idle(const weft_file *file) {
    return WEFT_REQUIRE(!file->converting, FILE_IN_USE, "the file's data is being converted");
}

int weft_file_check_seekable(const weft_file *file) {
    return WEFT_REQUIRE(!(file->mode & MPI_MODE_SEQUENTIAL), UNSUPPORTED_OPERATION,
                        "a file opened with MPI_MODE_SEQUENTIAL has only its shared pointer");
}

static int truncate_file(const weft_file *file, int64_t size) {
    int descriptor = file->descriptor;
    WEFT_WITHOUT_LOCK;
    return ftruncate(descriptor, size) ? weft_file_fail(file->name, "resize") : WEFT_OK;
}

static int preallocate_file(const weft_file *file, int64_t size) {
    if (size == 0)
        return WEFT_OK;
    int descriptor = file->descriptor;
    WEFT_WITHOUT_LOCK;
    errno = posix_fallocate(descriptor, 0, size);
    return errno ? weft_file_fail(file->name, "allocate space for") : WEFT_OK;
}

static int resize(weft_file *file, int64_t size, bool allocating) {
    WEFT_TRY(weft_file_same(file->comm, size, "size"));
    WEFT_TRY(WEFT_NATURAL(size, ARG));
    WEFT_TRY(weft_file_check_seekable(file));
    if (file->mode & MPI_MODE_RDONLY)
        return weft_fail(WEFT_ERR_READ_ONLY, "the file was opened with MPI_MODE_RDONLY");
    int error = WEFT_OK;
    if (file->comm->rank == 0)
        error = allocating ? preallocate_file(file, size) : truncate_file(file, size);
    return weft_share_failure(file->comm, error);
}

static int sync_file(const weft_file *file) {
    if (file->mode & MPI_MODE_RDONLY)
        return WEFT_OK;
    int descriptor = file->descriptor;
    WEFT_WITHOUT_LOCK;
    // EINVAL means that there is nothing to synchronise, as with /dev/null.
    if (fsync(descriptor) && errno != EINVAL)
        return weft_file_fail(file->name, "sync");
    return WEFT_OK;
}

static int mpi_file_sync(weft_file *file) {
    int error = sync_file(file);
    return weft_share_failure(file->comm, error);
}

static int mpi_file_set_atomicity(weft_file *file, int flag) {
    WEFT_TRY(weft_file_same(file->comm, flag != 0, "flag"));
    bool possible = !flag || weft_file_can_lock(file);
    WEFT_TRY(weft_share_failure(file->comm,
                                WEFT_REQUIRE(possible, UNSUPPORTED_OPERATION,
                                             "atomic mode needs fcntl locks, which this file "
                                             "system lacks (on Lustre, mount with flock)")));
    file->atomic = flag;
    return WEFT_OK;
}

#include "api/file.inc"
