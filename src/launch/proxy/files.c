#include "launch/proxy/files.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/checksum.h"
#include "base/error.h"
#include "launch/proxy/freezer.h"

enum { COMPARED_BYTES = 16 << 20 };

// Device numbers differ between hosts that mount one file system; these do not.
typedef struct {
    uint64_t inode;
    int64_t birth_seconds, birth_nanoseconds;
} identity;

typedef struct {
    identity file;
    bool copy_will_do; // if it has this checksum; CRIU compares the sizes
    uint64_t checksum;
    char path[PATH_MAX];
} expectation;

// A process's descriptor or shared mapping.
typedef struct {
    pid_t process;
    char entry[64]; // under /proc
    struct statx file;
    bool writes;
} hold;

typedef WEFT_ARRAY(hold) holds;

static int host_processes = -1; // /proc

void weft_files_start(void) {
    host_processes = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int open_entry(pid_t process, const char *name) {
    WEFT_SCOPED char *path = weft_format("%d/%s", process, name);
    return openat(host_processes, path, O_RDONLY | O_CLOEXEC);
}

static void close_stream(FILE **stream) {
    if (*stream)
        fclose(*stream);
}

static pid_t parent_of(pid_t process) {
    WEFT_FREED_BY(close_stream) FILE *status = fdopen(open_entry(process, "status"), "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (!strncmp(line, "PPid:", strlen("PPid:")))
            return (pid_t)strtol(line + strlen("PPid:"), NULL, 10);
    return 0;
}

static bool descends(pid_t process, pid_t ancestor) {
    while (process > 0 && process != ancestor)
        process = parent_of(process);
    return process == ancestor;
}

// It does not ask a file server, which may be one that hangs.
static int examine(int folder, const char *path, struct statx *file) {
    unsigned wanted = STATX_TYPE | STATX_INO | STATX_NLINK | STATX_BTIME;
    return statx(folder, path, AT_STATX_DONT_SYNC, wanted, file);
}

// The agent has the other ends of these, and they are made anew.
static bool is_output(const struct statx *file) {
    for (int stream = STDOUT_FILENO; S_ISFIFO(file->stx_mode) && stream <= STDERR_FILENO;
         stream++) {
        struct stat own;
        if (!fstat(stream, &own) && own.st_ino == file->stx_ino &&
            own.st_dev == makedev(file->stx_dev_major, file->stx_dev_minor))
            return true;
    }
    return false;
}

// The mode of the link in /proc is that in which the file was opened.
static void add_hold(holds *found, pid_t process, const char *folder, const char *name) {
    hold next = {.process = process};
    snprintf(next.entry, sizeof next.entry, "%d/%s/%.40s", process, folder, name);
    struct stat link;
    if (examine(host_processes, next.entry, &next.file) ||
        fstatat(host_processes, next.entry, &link, AT_SYMLINK_NOFOLLOW))
        return;
    next.writes = link.st_mode & S_IWUSR;
    if (S_ISREG(next.file.stx_mode) || (S_ISFIFO(next.file.stx_mode) && !is_output(&next.file)))
        WEFT_PUSH(*found, next);
}

static void add_holds(holds *found, pid_t process) {
    DIR *descriptors = fdopendir(open_entry(process, "fd"));
    if (!descriptors)
        return;
    for (struct dirent *each; (each = readdir(descriptors));)
        add_hold(found, process, "fd", each->d_name);
    closedir(descriptors);

    // A line begins like "7f00-7f80 rw-s". map_files has no leading zeros.
    WEFT_FREED_BY(close_stream) FILE *maps = fdopen(open_entry(process, "maps"), "r");
    WEFT_SCOPED char *line = NULL;
    for (size_t room = 0; maps && getline(&line, &room, maps) > 0;) {
        char *rest, range[40];
        uintmax_t start = strtoumax(line, &rest, 16);
        uintmax_t end = strtoumax(rest + 1, &rest, 16);
        snprintf(range, sizeof range, "%jx-%jx", start, end);
        if (rest[strlen(" rwx")] == 's')
            add_hold(found, process, "map_files", range);
    }
}

// The shim's pipes count for neither side: they are made anew.
static void find_holds(holds *own, holds *others) {
    char self[16] = "";
    if (readlinkat(host_processes, "self", self, sizeof self - 1) < 0)
        return;
    pid_t shim = (pid_t)strtol(self, NULL, 10);
    DIR *processes = fdopendir(openat(host_processes, ".", O_RDONLY | O_CLOEXEC));
    if (!processes)
        return;
    for (struct dirent *each; (each = readdir(processes));) {
        pid_t process = (pid_t)strtol(each->d_name, NULL, 10);
        if (process > 0 && process != shim)
            add_holds(descends(process, shim) ? own : others, process);
    }
    closedir(processes);
}

static int compare_files(const void *left, const void *right) {
    const struct statx *a = &((const hold *)left)->file, *b = &((const hold *)right)->file;
    uint64_t first[] = {a->stx_ino, a->stx_dev_major, a->stx_dev_minor};
    uint64_t second[] = {b->stx_ino, b->stx_dev_major, b->stx_dev_minor};
    return memcmp(first, second, sizeof first);
}

// Another process's hold on the same file, if either writes; or NULL. `others` is sorted.
static const hold *find_partner(const hold *own, const holds *others) {
    const hold *other = others->count
                            ? bsearch(own, others->items, others->count, sizeof *own, compare_files)
                            : NULL;
    if (!other)
        return NULL;
    while (other > others->items && !compare_files(own, other - 1))
        other--;
    for (; other < others->items + others->count && !compare_files(own, other); other++)
        if (own->writes || other->writes)
            return other;
    return NULL;
}

// Whether only this host's processes can have the file open.
static bool is_on_own_disk(const hold *own) {
    enum { ZFS_MAGIC = 0x2fc12fc1 };
    static const uint32_t kinds[] = {TMPFS_MAGIC,      RAMFS_MAGIC,           HUGETLBFS_MAGIC,
                                     EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,       BTRFS_SUPER_MAGIC,
                                     F2FS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, ZFS_MAGIC};
    struct statfs system = {0};
    int file = openat(host_processes, own->entry, O_PATH | O_CLOEXEC);
    fstatfs(file, &system);
    close(file);
    for (size_t i = 0; i < WEFT_COUNT(kinds); i++)
        if ((uint32_t)system.f_type == kinds[i])
            return true;
    return false;
}

// The kind of lock that is held through a descriptor: F_UNLCK, F_RDLCK or F_WRLCK.
static int lock_of(const hold *own) {
    WEFT_SCOPED char *name = weft_format("fdinfo/%s", basename(own->entry));
    WEFT_FREED_BY(close_stream) FILE *facts = fdopen(open_entry(own->process, name), "r");
    int kind = F_UNLCK;
    for (char line[256]; facts && kind != F_WRLCK && fgets(line, sizeof line, facts);)
        if (!strncmp(line, "lock:", strlen("lock:")))
            kind = strstr(line, " WRITE ") ? F_WRLCK : F_RDLCK;
    return kind;
}

static identity identity_of(const struct statx *file) {
    identity found = {.inode = file->stx_ino};
    if (file->stx_mask & STATX_BTIME) {
        found.birth_seconds = file->stx_btime.tv_sec;
        found.birth_nanoseconds = file->stx_btime.tv_nsec;
    }
    return found;
}

// The job is paused, so only the start of a long file is read.
static uint64_t checksum_of(int folder, const char *path) {
    WEFT_SCOPED char *start = weft_alloc(COMPARED_BYTES);
    int file = openat(folder, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t bytes = read(file, start, COMPARED_BYTES);
    close(file);
    return weft_checksum(start, (size_t)WEFT_MAX(bytes, 0), 0);
}

static int check_hold(const hold *own, const hold *partner, int link) {
    expectation expected = {.file = identity_of(&own->file)};
    char *path = expected.path;
    if (readlinkat(host_processes, own->entry, path, sizeof expected.path - 1) < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot read /proc/%s: %m", own->entry);
    bool is_pipe = S_ISFIFO(own->file.stx_mode);
    bool nameless = !own->file.stx_nlink || *path != '/';
    if (nameless && !strncmp(path, "/SYSV", strlen("/SYSV")))
        return weft_fail(WEFT_ERR_OTHER,
                         "it has attached System V shared memory (%s, id %" PRIu64
                         "), which cannot leave its host",
                         path, expected.file.inode);
    if (partner && (nameless || is_pipe))
        return weft_fail(WEFT_ERR_OTHER, "it shares %s with process %d, and a move would part them",
                         path, partner->process);
    if (nameless && !is_pipe && !is_on_own_disk(own))
        return weft_fail(WEFT_ERR_OTHER, "it has %s open, which processes on other hosts may share",
                         path);
    if (nameless)
        return WEFT_OK;

    // The old copy of the rank would still hold the lock when the new one asks for it.
    int lock = lock_of(own);
    if (lock == F_WRLCK)
        return weft_fail(WEFT_ERR_OTHER, "it holds an exclusive lock on %s", path);
    expected.copy_will_do = !own->writes && !partner && !is_pipe && lock == F_UNLCK;
    if (expected.copy_will_do && !is_on_own_disk(own))
        return WEFT_OK;
    if (expected.copy_will_do)
        expected.checksum = checksum_of(host_processes, own->entry);
    weft_link_send(link, WEFT_LINK_EXPECT, &expected, sizeof expected);
    return WEFT_OK;
}

// The host's file (engine/host/host.h) stands for all of Weft's descriptors.
static bool has_host_file(pid_t process) {
    WEFT_SCOPED char *pattern = weft_format("/proc/%d/fd/*", process);
    WEFT_FREED_BY(globfree) glob_t links = {0};
    glob(pattern, GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++) {
        char name[32] = "";
        if (readlink(links.gl_pathv[i], name, sizeof name - 1) > 0 &&
            !strcmp(name, "/memfd:weft (deleted)"))
            return true;
    }
    return false;
}

int weft_files_check_children(pid_t parent) {
    WEFT_SCOPED weft_ints processes = weft_descendants();
    for (size_t i = 0; i < processes.count; i++)
        if (processes.items[i] != parent && has_host_file(processes.items[i]))
            return weft_fail(WEFT_ERR_OTHER,
                             "its child %d was forked after MPI_Init, and shares its sockets",
                             processes.items[i]);
    return WEFT_OK;
}

int weft_files_check_open(int link) {
    WEFT_SCOPED holds own = {0};
    WEFT_SCOPED holds others = {0};
    find_holds(&own, &others);
    if (!own.count) // it has its pipes at least
        return weft_fail(WEFT_ERR_SYSTEM, "cannot find its open files in /proc");
    if (others.count)
        qsort(others.items, others.count, sizeof *others.items, compare_files);
    for (size_t i = 0; i < own.count; i++)
        WEFT_TRY(check_hold(&own.items[i], find_partner(&own.items[i], &others), link));
    return WEFT_OK;
}

int weft_files_expect(const weft_link_frame *frame) {
    expectation expected;
    memcpy(&expected, frame->payload, sizeof expected);
    const char *path = expected.path;
    struct statx file;
    if (examine(AT_FDCWD, path, &file))
        return weft_fail(WEFT_ERR_OTHER, "it has %s open, which that host cannot find: %m", path);
    identity found = identity_of(&file);
    if (!memcmp(&found, &expected.file, sizeof found))
        return WEFT_OK;
    if (expected.copy_will_do && checksum_of(AT_FDCWD, path) == expected.checksum)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_OTHER, "it has %s open, which is another file on that host", path);
}
