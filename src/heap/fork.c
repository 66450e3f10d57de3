// The child inherits no shared segment. It maps private memory in their places and fills that from
// the file, while the thread that forked waits. So a fork needs no more address space than the
// process has, and pages that were never touched stay so.
//
// system, popen, posix_spawn and vfork run no handlers, and need none: they copy no memory.
#include "heap/fork.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "heap/next.h"
#include "heap/pool.h"
#include "heap/segment.h"

int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *user);

static struct stat file_identity;

// Of the fork in progress.
static bool copying;
static int copied[2]; // a pipe, which the child closes when it is done
static sigset_t signals_before;

int heap_fork_keep_file(int descriptor) {
    fstat(descriptor, &file_identity);
    return fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
}

// The program may have closed descriptors that it does not know.
static bool still_has_file(void) {
    struct stat now;
    return !fstat(heap.file.descriptor, &now) && now.st_dev == file_identity.st_dev &&
           now.st_ino == file_identity.st_ino;
}

static void before_fork(void) {
    heap_lock_all();
    copying = false;
    weft_list_each_of (heap_segment, segment, &heap.segments, in_all)
        copying |= segment->offset != 0;
    if (!copying)
        return;
    sigset_t all;
    const heap_segment *stack = heap_segment_of(&all);
    if (stack && stack->offset)
        heap_warn("fork was called on a stack from malloc, which the child cannot have; "
                  "unset WEFT_HEAP");
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &signals_before);
    if (pipe2(copied, O_CLOEXEC))
        copied[0] = copied[1] = -1;
}

static void end_fork(void) {
    if (copying) {
        close(copied[0]);
        pthread_sigmask(SIG_SETMASK, &signals_before, NULL);
    }
    heap_unlock_all();
}

static void in_parent(void) {
    int error = errno;
    if (copying) {
        char nothing;
        close(copied[1]);
        (void)!read(copied[0], &nothing, 1);
    }
    end_fork();
    errno = error;
}

static bool read_data(const heap_segment *segment) {
    int file = heap.file.descriptor;
    off_t first = (off_t)segment->offset, end = first + (off_t)segment->bytes;
    for (off_t at = first; (at = lseek(file, at, SEEK_DATA)) >= 0 && at < end;) {
        off_t hole = lseek(file, at, SEEK_HOLE);
        size_t bytes = (size_t)(WEFT_MIN(hole, end) - at);
        ssize_t got = pread(file, segment->start + (at - first), bytes, at);
        if (got <= 0)
            return false;
        at += got;
    }
    return true;
}

static bool copy_segment(heap_segment *segment) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE;
    if (mmap(segment->start, segment->bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED)
        return false;
    for (size_t i = 0; i < heap_chunks_in(segment); i++)
        if (segment->chunks[i].pages != HEAP_SMALL_PAGES)
            madvise(segment->start + i * HEAP_CHUNK, HEAP_CHUNK, MADV_HUGEPAGE);
    if (!read_data(segment))
        return false;
    segment->offset = segment->region = 0;
    return true;
}

static void copy_segments(void) {
    if (copied[0] < 0 || !still_has_file())
        heap_abort("a forked child cannot copy the shared heap, for want of file descriptors");
    weft_list_each_of (heap_segment, segment, &heap.segments, in_all)
        if (segment->offset && !copy_segment(segment))
            heap_abort("a forked child has no memory for its copy of the shared heap");
    close(copied[1]);
}

static void in_child(void) {
    int error = errno;
    if (copying)
        copy_segments();
    if (still_has_file())
        close(heap.file.descriptor);
    heap.file = (weft_heap_file){.descriptor = -1};
    if (heap.mode == HEAP_ATTACHED)
        heap.mode = HEAP_OFF;
    heap_lock_reset();
    end_fork();
    errno = error;
}

// The first call is a constructor's. ThreadSanitizer's is one, and could not yet take pthread_once.
void heap_fork_watch(void) {
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&done) &&
        HEAP_NEXT(__register_atfork)(before_fork, in_parent, in_child, NULL))
        heap_abort("out of memory");
}

// What pthread_atfork calls. Other libraries' constructors may run before the heap's.
HEAP_EXPORT int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void),
                                  void *user) {
    heap_fork_watch();
    return HEAP_NEXT(__register_atfork)(prepare, parent, child, user);
}
