#include "engine/host/heap.h"

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/load.h"
#include "base/setting.h"
#include "base/thread.h"
#include "base/valgrind.h"
#include "engine/core/identity.h"
#include "engine/host/host.h"

const weft_heap_calls *weft_heap;

static const weft_heap_calls *library;
static char status[128];
static pthread_t tender;

static bool is_wanted(void) {
    return !strcasecmp(weft_setting("WEFT_HEAP", ""), "shared");
}

static void append(const char *variable, const char *entry) {
    const char *before = weft_setting(variable, "");
    WEFT_SCOPED char *list = weft_format("%s%s%s", before, *before ? ":" : "", entry);
    if (!strstr(before, entry))
        setenv(variable, list, true);
}

static bool is_listed(void) {
    return strstr(weft_setting("LD_PRELOAD", ""), WEFT_HEAP_LIBRARY);
}

// It goes last, behind any allocator that the user preloads. AddressSanitizer would refuse to run
// behind it, though the heap then passes every call on. The loader splits the list at spaces too.
void weft_heap_preload(void) {
    WEFT_SCOPED char *path = weft_format("%s/" WEFT_HEAP_LIBRARY, weft_library_folder);
    if (!is_wanted() || is_listed() || strpbrk(path, " :"))
        return;
    append("LD_PRELOAD", path);
    append("ASAN_OPTIONS", "verify_asan_link_order=0");
}

// A library from dlopen joins the program's scope, if at all, only after its constructors have run.
static bool came_with_program(void) {
    void *program = dlopen(NULL, RTLD_LAZY);
    bool found = dlsym(program, "weft_heap_preload");
    dlclose(program);
    return found;
}

void weft_heap_restart_if_missing(char **words) {
    if (!is_wanted() || is_listed() || !came_with_program())
        return;
    // If the loader was itself run as the program, it has no base and has dropped some words.
    bool can_restart = getauxval(AT_BASE) && !getauxval(AT_SECURE) &&
                       !weft_valgrind_request(WEFT_VALGRIND_RUNNING, NULL, 0);
    char program[PATH_MAX];
    if (!can_restart || !realpath("/proc/self/exe", program))
        return;
    weft_heap_preload();
    if (is_listed())
        execv(program, words);
}

static const char *find_obstacle(void) {
    if (library)
        return library->obstacle();
    if (weft_valgrind_request(WEFT_VALGRIND_RUNNING, NULL, 0))
        return "the program runs under valgrind";
    return "the heap was not preloaded; start the program with mpiexec or weft exec";
}

static void stand_aside(const char *reason) {
    snprintf(status, sizeof status, "private: %s", reason);
    library = NULL;
}

int weft_heap_prepare(void) {
    const char *value = weft_setting("WEFT_HEAP", "private");
    if (!is_wanted() && strcasecmp(value, "private"))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_HEAP is '%s'; it must be shared or private", value);
    if (!is_wanted())
        return WEFT_OK;
    library = dlsym(RTLD_DEFAULT, WEFT_HEAP_SYMBOL);
    const char *obstacle = find_obstacle();
    if (obstacle)
        stand_aside(obstacle);
    else
        library->pause();
    return WEFT_OK;
}

static int start_tender(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = weft_thread_create(&tender, library->tend, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot start the heap's thread: %s", strerror(error));
    return WEFT_OK;
}

// A move freezes threads wherever they are, perhaps within the heap, so its blocks could not leave
// the file. Messages in such a job take no short cut through the file anyway.
int weft_heap_attach(void) {
    if (library && weft_job_can_move())
        stand_aside("the job can move");
    if (!library)
        return WEFT_OK;
    library->attach(
        &(weft_heap_file){weft_host_descriptor(), weft_host_reserve_if_roomy, weft_host_release});
    WEFT_TRY(start_tender());
    weft_heap = library;
    WEFT_SCOPED void *trial = malloc(WEFT_HEAP_LEAST);
    bool works = weft_heap->offset(trial, WEFT_HEAP_LEAST);
    snprintf(status, sizeof status, "%s",
             works ? "shared" : "private: a limit (ulimit -f or -v) leaves it no room");
    return WEFT_OK;
}

void weft_heap_detach(void) {
    if (!weft_heap)
        return;
    weft_heap->detach();
    pthread_join(tender, NULL);
    weft_heap = NULL;
}

const char *weft_heap_status(void) {
    return *status ? status : NULL;
}
