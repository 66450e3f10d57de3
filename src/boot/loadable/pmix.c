// A PMIx client, for Slurm's pmix plug-in, PRRTE and Open MPI's launcher. libpmix has a thread of
// its own, on which the callbacks here run.
#include <pmix.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/boot.h"
#include "boot/launcher.h"

// libpmix never frees some of what PMIx_Init allocates.
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define EXCUSE_LEAKS(excused) ((excused) ? __lsan_disable() : __lsan_enable())
#else
#define EXCUSE_LEAKS(excused) ((void)0)
#endif

// The event for a lost server. PMIx 4 renumbered it, and the library may be older or newer than
// the headers that this was built with.
enum { SERVER_LOST_IN_PMIX_3 = -101, SERVER_LOST = -61 };

static pmix_proc_t own;
static int lifeline[2];                    // a pair of sockets
static int fence_passed;                   // an eventfd
static _Atomic pmix_status_t fence_status; // stored before that is signalled, loaded after

static int check(pmix_status_t status, const char *call) {
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return WEFT_OK;
    return weft_fail(WEFT_ERR_SYSTEM, "%s failed: %s", call, PMIx_Error_string(status));
}

static pmix_proc_t process_of(pmix_rank_t rank) {
    pmix_proc_t process = own;
    process.rank = rank;
    return process;
}

static pmix_info_t flag(const char *name) {
    pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
    snprintf(info.key, sizeof info.key, "%s", name);
    return info;
}

static int get_number(pmix_rank_t rank, const char *key) {
    pmix_proc_t process = process_of(rank);
    pmix_info_t without_asking = flag(PMIX_OPTIONAL);
    pmix_value_t *value;
    if (PMIx_Get(&process, key, &without_asking, 1, &value) != PMIX_SUCCESS)
        return -1;
    int number = value->type == PMIX_UINT32 ? (int)value->data.uint32 : -1;
    PMIX_VALUE_RELEASE(value);
    return number;
}

static void on_lost_server(size_t handler, pmix_status_t status, const pmix_proc_t *source,
                           pmix_info_t info[], size_t info_count, pmix_info_t results[],
                           size_t result_count, pmix_event_notification_cbfunc_fn_t done,
                           void *context) {
    (void)handler, (void)status, (void)source, (void)info, (void)info_count;
    (void)results, (void)result_count;
    shutdown(lifeline[1], SHUT_RDWR);
    if (done)
        done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, context);
}

// PMIx 3 has no blocking form of registering a handler.
static sem_t registered;
static _Atomic pmix_status_t registration;

static void on_registered(pmix_status_t status, size_t handler, void *unused) {
    (void)handler, (void)unused;
    registration = status;
    sem_post(&registered);
}

static int make_lifeline(void) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot watch the launcher: %m");
    static pmix_status_t lost[] = {SERVER_LOST_IN_PMIX_3, SERVER_LOST};
    sem_init(&registered, 0, 0);
    PMIx_Register_event_handler(lost, WEFT_COUNT(lost), NULL, 0, on_lost_server, on_registered,
                                NULL);
    while (sem_wait(&registered)) // a signal interrupts it
        continue;
    return check(registration, "PMIx_Register_event_handler");
}

// libpmix's thread inherits the mask, and must not be the one to take the program's signals.
static int connect_to_server(void) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    EXCUSE_LEAKS(true);
    pmix_status_t status = PMIx_Init(&own, NULL, 0);
    EXCUSE_LEAKS(false);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (status != PMIX_SUCCESS)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot talk to the launcher's PMIx server: PMIx_Init failed: %s",
                         PMIx_Error_string(status));
    return WEFT_OK;
}

static int start(weft_boot *self) {
    WEFT_TRY(connect_to_server());
    WEFT_TRY(make_lifeline());
    self->rank = (int)own.rank;
    self->size = get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE);
    self->universe = get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE);
    self->program = get_number(own.rank, PMIX_APPNUM);
    self->lifeline = lifeline[0];
    if (self->rank < 0 || self->rank >= self->size)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "the launcher's PMIx server does not give the job's size");
    return WEFT_OK;
}

static int put(const char *key, const void *value, size_t bytes) {
    pmix_key_t name = "weft.";
    strncat(name, key, WEFT_BOOT_KEY);
    pmix_value_t object = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)value, bytes}};
    return check(PMIx_Put(PMIX_GLOBAL, name, &object), "PMIx_Put");
}

static int get(int rank, const char *key, void *value, size_t *bytes) {
    pmix_key_t name = "weft.";
    strncat(name, key, WEFT_BOOT_KEY);
    pmix_proc_t process = process_of(rank);
    pmix_info_t without_waiting = flag(PMIX_IMMEDIATE);
    pmix_value_t *object;
    WEFT_TRY(check(PMIx_Get(&process, name, &without_waiting, 1, &object), "PMIx_Get"));
    bool fits = object->type == PMIX_BYTE_OBJECT && object->data.bo.size <= *bytes;
    if (fits)
        *bytes = object->data.bo.size;
    if (fits && *bytes)
        memcpy(value, object->data.bo.bytes, *bytes);
    PMIX_VALUE_RELEASE(object);
    return fits ? WEFT_OK : weft_fail(WEFT_ERR_SYSTEM, "it is not what Weft publishes");
}

static void on_fence(pmix_status_t status, void *unused) {
    (void)unused;
    fence_status = status;
    eventfd_write(fence_passed, 1);
}

// The servers exchange everything at the fence. Fetching on demand instead would not find a key
// that a rank published after another of its keys had been fetched.
static int fence(void (*wait)(int descriptor)) {
    WEFT_TRY(check(PMIx_Commit(), "PMIx_Commit"));
    fence_passed = eventfd(0, EFD_CLOEXEC);
    if (fence_passed < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot wait for the launcher: %m");
    pmix_proc_t everyone = process_of(PMIX_RANK_WILDCARD);
    pmix_info_t collect = flag(PMIX_COLLECT_DATA);
    pmix_status_t status = PMIx_Fence_nb(&everyone, 1, &collect, 1, on_fence, NULL);
    if (status == PMIX_SUCCESS) {
        wait(fence_passed);
        status = fence_status;
    }
    close(fence_passed);
    return check(status, "PMIx_Fence");
}

static void finish(void) {
    PMIx_Finalize(NULL, 0);
    close(lifeline[1]);
    close(lifeline[0]);
}

static void abort_job(int status) {
    PMIx_Abort(status, "a rank aborted the job", NULL, 0);
}

const weft_launcher weft_launcher_pmix = {
    .start = start, .put = put, .get = get, .fence = fence, .finish = finish, .abort = abort_job};
