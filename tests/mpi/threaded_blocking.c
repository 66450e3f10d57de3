// ranks: 12
// env: WEFT_TRANSPORT=tcp
// env: WEFT_TRANSPORT=tcp HOLD_PLACEMENT=1
// env: HOLD_JOURNAL=1
// env: HOLD_LIBRARIES=1
// env: HOLD_LIBRARIES=1 WEFT_MIGRATE=1
// env: HOLD_LIBRARIES=hint
// env: HOLD_LIBRARIES=endpoint
// A thread that is held inside a system call does not stop the messages of others. This program
// stands in for the C library's functions, and lets the held one go on only once the main thread
// has made a round trip. If the call kept the engine's lock, the test would never end.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <pthread.h>
#include <semaphore.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>
#include <weft.h>

#include "outcome.h"

enum { COUNT = 512, TAG_ECHO = 0, TAG_END, TAG_FIRST };

// Rank 1 echoes. Rank 0 first sends to each of these in a different way. Making a window connects
// it to some ranks, but to none of them.
enum { BY_SEND = 5, BY_COLLECTIVE = 6, BY_PARTITION = 7, BY_REPLY = 9, BY_PUT = 3 };

static _Thread_local const char *to_hold; // the next call of this name in this thread
static sem_t is_held, may_go_on;

static char path[64];
static MPI_File file;
static int data[COUNT];

static void *intercept(const char *name) {
    if (to_hold && strcmp(to_hold, name) == 0) {
        to_hold = NULL;
        sem_post(&is_held);
        sem_wait(&may_go_on);
    }
    return dlsym(RTLD_NEXT, name);
}

#define NEXT(name) ((__typeof__(name) *)intercept(#name))

// The library's headers name the parameters otherwise.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int descriptor, const void *from, size_t bytes, off_t offset) {
    return NEXT(pwrite)(descriptor, from, bytes, offset);
}

ssize_t pread(int descriptor, void *to, size_t bytes, off_t offset) {
    return NEXT(pread)(descriptor, to, bytes, offset);
}

int open(const char *name, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return NEXT(open)(name, flags, mode);
}

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return NEXT(fcntl)(descriptor, command, argument);
}

int close(int descriptor) {
    return NEXT(close)(descriptor);
}

int fsync(int descriptor) {
    return NEXT(fsync)(descriptor);
}

int fdatasync(int descriptor) {
    return NEXT(fdatasync)(descriptor);
}

int ftruncate(int descriptor, off_t size) {
    return NEXT(ftruncate)(descriptor, size);
}

int posix_fallocate(int descriptor, off_t offset, off_t size) {
    return NEXT(posix_fallocate)(descriptor, offset, size);
}

off_t lseek(int descriptor, off_t offset, int whence) {
    return NEXT(lseek)(descriptor, offset, whence);
}

int unlink(const char *name) {
    return NEXT(unlink)(name);
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, char *const arguments[],
                 char *const environment[]) {
    return NEXT(posix_spawnp)(child, program, actions, attributes, arguments, environment);
}

ssize_t send(int socket, const void *from, size_t bytes, int flags) {
    bool asks_launcher = bytes > 8 && memcmp(from, "cmd=get ", 8) == 0;
    if (asks_launcher)
        intercept("launcher");
    return NEXT(send)(socket, from, bytes, flags);
}

static _Atomic int late_loads; // of lz4, hwloc and the list of interfaces
static _Atomic bool has_started;

void *dlopen(const char *name, int flags) {
    bool is_libfabric = name && strstr(name, "/weft/ofi.so");
    if (is_libfabric)
        intercept("libfabric");
    if (has_started && name && (strstr(name, "/weft/lz4.so") || strstr(name, "/weft/hwloc.so")))
        late_loads++;
    return NEXT(dlopen)(name, flags);
}

int getifaddrs(struct ifaddrs **interfaces) {
    late_loads += has_started;
    return NEXT(getifaddrs)(interfaces);
}

// libfabric's shm provider does this as it enables an endpoint.
int shm_open(const char *name, int flags, mode_t mode) {
    return NEXT(shm_open)(name, flags, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

// The calls to hold.

static void open_file(void) {
    CHECK_OK(
        MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
}

static void write_file(void) {
    CHECK_OK(MPI_File_write_at(file, 0, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
}

static void read_file(void) {
    int back[COUNT];
    CHECK_OK(MPI_File_read_at(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(memcmp(back, data, sizeof data) == 0);
}

static void write_together(void) {
    CHECK_OK(MPI_File_write_at_all(file, 0, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
}

static void read_together(void) {
    int back[COUNT];
    CHECK_OK(MPI_File_read_at_all(file, 0, back, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(memcmp(back, data, sizeof data) == 0);
}

static void buffer_collectives(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "romio_cb_read", "enable");
    MPI_Info_set(info, "romio_cb_write", "enable");
    CHECK_OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

static void sync_file(void) {
    CHECK_OK(MPI_File_sync(file));
}

static void resize_file(void) {
    CHECK_OK(MPI_File_set_size(file, 100));
}

static void preallocate_file(void) {
    CHECK_OK(MPI_File_preallocate(file, 200));
}

static void measure_file(void) {
    MPI_Offset size;
    CHECK_OK(MPI_File_get_size(file, &size));
    CHECK_EQ(size, 200);
}

static void close_file(void) {
    CHECK_OK(MPI_File_close(&file));
}

static void delete_file(void) {
    CHECK_OK(MPI_File_delete(path, MPI_INFO_NULL));
}

static void publish_name(void) {
    CHECK_OK(MPI_Publish_name("held", MPI_INFO_NULL, "somewhere"));
}

static void look_up_name(void) {
    char port[MPI_MAX_PORT_NAME];
    CHECK_OK(MPI_Lookup_name("held", MPI_INFO_NULL, port));
    CHECK(strcmp(port, "somewhere") == 0);
}

static void unpublish_name(void) {
    CHECK_OK(MPI_Unpublish_name("held", MPI_INFO_NULL, "somewhere"));
}

static char *program;

static void spawn_child(void) {
    MPI_Comm child;
    CHECK_OK(MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                            MPI_ERRCODES_IGNORE));
    CHECK_OK(MPI_Comm_disconnect(&child));
}

static void send_first_message(void) {
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, BY_SEND, TAG_FIRST, MPI_COMM_WORLD));
}

static void reduce_in_pair(void) {
    MPI_Group world, two;
    MPI_Comm pair;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){0, BY_COLLECTIVE}, &two);
    CHECK_OK(MPI_Comm_create_group(MPI_COMM_WORLD, two, 0, &pair));
    int sum = 1;
    CHECK_OK(MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, pair));
    CHECK_EQ(sum, 2);
    MPI_Comm_free(&pair);
    MPI_Group_free(&two);
    MPI_Group_free(&world);
}

static void pass_partition(void) {
    bool sends = rank_in(MPI_COMM_WORLD) == 0;
    int value = sends ? COUNT : 0;
    MPI_Request request;
    if (sends)
        CHECK_OK(MPI_Psend_init(&value, 1, 1, MPI_INT, BY_PARTITION, TAG_FIRST, MPI_COMM_WORLD,
                                MPI_INFO_NULL, &request));
    else
        CHECK_OK(MPI_Precv_init(&value, 1, 1, MPI_INT, 0, TAG_FIRST, MPI_COMM_WORLD, MPI_INFO_NULL,
                                &request));
    CHECK_OK(MPI_Start(&request));
    if (sends)
        CHECK_OK(MPI_Pready(0, request));
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it does not know MPI_Start
    CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
    CHECK_EQ(value, COUNT);
    MPI_Request_free(&request);
}

static void acknowledge_message(void) {
    CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, BY_REPLY, TAG_FIRST, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static MPI_Win window;
static int exposed;

static void put_value(void) {
    CHECK_OK(MPI_Win_lock(MPI_LOCK_SHARED, BY_PUT, 0, window));
    CHECK_OK(MPI_Put(&(int){COUNT}, 1, MPI_INT, BY_PUT, 0, 1, MPI_INT, window));
    CHECK_OK(MPI_Win_unlock(BY_PUT, window));
}

static void switch_to_libfabric(void) {
    weft_set("transport = ofi");
}

static void hint_at_libfabric(void) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "weft_transport", "ofi");
    CHECK_OK(MPI_Comm_set_info(MPI_COMM_SELF, info));
    MPI_Info_free(&info);
}

// A call that ends saves the counts of traffic, whenever that is affordable.
static void send_until_journal_is_written(void) {
    while (to_hold)
        CHECK_OK(MPI_Sendrecv(NULL, 0, MPI_INT, 0, 0, NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF,
                              MPI_STATUS_IGNORE));
}

// Holding them.

typedef struct {
    const char *system_call;
    void (*function)(void);
    bool may_be_spared; // the function may find that it need not make the system call
    pthread_t thread;
} held_call;

static void *run_call(void *argument) {
    const held_call *call = argument;
    to_hold = call->system_call;
    call->function();
    if (to_hold && call->may_be_spared)
        intercept(call->system_call);
    if (to_hold)
        fprintf(stderr, "%s was never called\n", to_hold);
    CHECK(!to_hold);
    return NULL;
}

static void hold(held_call *call) {
    CHECK_EQ(pthread_create(&call->thread, NULL, run_call, call), 0);
    sem_wait(&is_held);
}

static void release(const held_call *call) {
    sem_post(&may_go_on);
    CHECK_EQ(pthread_join(call->thread, NULL), 0);
}

static void make_round_trip(void) {
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, TAG_ECHO, MPI_COMM_WORLD));
    CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 1, TAG_ECHO, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void make_round_trip_during(held_call call) {
    hold(&call);
    make_round_trip();
    release(&call);
}

static void check_messages_pass(const char *system_call, void (*function)(void)) {
    make_round_trip_during((held_call){.system_call = system_call, .function = function});
}

// The held write must keep the view that it began with, though that is the view's last reference.
static void check_view_changes_under_write(void) {
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &every_other);
    MPI_Type_commit(&every_other);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_INT, every_other, "native", MPI_INFO_NULL));
    MPI_Type_free(&every_other);

    held_call call = {.system_call = "pread", .function = write_file};
    hold(&call);
    CHECK_OK(MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    CHECK_OK(MPI_File_set_atomicity(file, true));
    release(&call);

    int back[2 * COUNT];
    CHECK_OK(MPI_File_read_at(file, 0, back, 2 * COUNT - 1, MPI_INT, MPI_STATUS_IGNORE));
    for (size_t i = 0; i < COUNT; i++)
        CHECK_EQ(back[2 * i], data[i]);
}

static void *write_further_on(void *unused) {
    CHECK_OK(MPI_File_write_at(file, sizeof data, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    return unused;
}

// Record locks belong to the descriptor, so a second writer's unlocking would end the first's too.
static void check_lock_outlasts_other_writer(void) {
    held_call call = {.system_call = "pwrite", .function = write_file};
    hold(&call);
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, write_further_on, NULL), 0);
    int descriptor = open(path, O_RDWR);
    for (int i = 0; i < 100; i++) {
        make_round_trip();
        sched_yield();
        struct flock probe = {.l_type = F_WRLCK, .l_len = 1};
        CHECK_EQ(fcntl(descriptor, F_OFD_GETLK, &probe), 0);
        CHECK(probe.l_type != F_UNLCK);
    }
    close(descriptor);
    release(&call);
    CHECK_EQ(pthread_join(other, NULL), 0);
}

static void read_past_end(void) {
    int back[COUNT];
    CHECK_OK(MPI_File_read(file, back, COUNT, MPI_INT, MPI_STATUS_IGNORE));
}

static void check_seek_prevails_over_short_read(void) {
    held_call call = {.system_call = "pread", .function = read_past_end};
    hold(&call);
    CHECK_OK(MPI_File_seek(file, 8, MPI_SEEK_SET));
    release(&call);
    MPI_Offset position;
    CHECK_OK(MPI_File_get_position(file, &position));
    CHECK_EQ(position, 8);
}

static void hold_file_calls(void) {
    check_messages_pass("open", open_file);
    check_messages_pass("fcntl", write_file);
    check_messages_pass("pwrite", write_file);
    check_messages_pass("pread", read_file);
    check_messages_pass("fcntl", buffer_collectives);
    check_messages_pass("pwrite", write_together);
    check_messages_pass("pread", read_together);
    check_lock_outlasts_other_writer();
    check_view_changes_under_write();
    check_messages_pass("fsync", sync_file);
    check_messages_pass("ftruncate", resize_file);
    check_messages_pass("posix_fallocate", preallocate_file);
    check_messages_pass("lseek", measure_file);
    check_seek_prevails_over_short_read();
    check_messages_pass("close", close_file);
    check_messages_pass("unlink", delete_file);
}

static void hold_calls(void) {
    for (int i = 0; i < COUNT; i++)
        data[i] = i + 1;
    char folder[] = "/tmp/weft-blocking-XXXXXX";
    CHECK(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/file", folder);
    setenv("WEFT_NAMES", folder, 1);
    hold_file_calls();
    check_messages_pass("fdatasync", publish_name);
    check_messages_pass("open", look_up_name);
    check_messages_pass("unlink", unpublish_name);
    check_messages_pass("posix_spawnp", spawn_child);
    CHECK_EQ(rmdir(folder), 0);
}

// Only a network's addresses come from the launcher.
static void check_first_contact(void (*function)(void)) {
    if (getenv("WEFT_TRANSPORT"))
        check_messages_pass("launcher", function);
    else
        function();
}

// These peers may speak first, and so bring their address. Where peers have to be located, the main
// thread could then be the one to ask, and would wait for its turn at the launcher behind the held
// thread.
static void check_mutual_contact(void (*function)(void)) {
    if (getenv("HOLD_PLACEMENT") || !getenv("WEFT_TRANSPORT"))
        function();
    else
        make_round_trip_during(
            (held_call){.system_call = "launcher", .function = function, .may_be_spared = true});
}

static void hold_first_contacts(void) {
    make_round_trip();
    check_mutual_contact(reduce_in_pair);
    check_mutual_contact(pass_partition);
    check_mutual_contact(acknowledge_message);
    check_first_contact(send_first_message);
    check_first_contact(put_value);
}

static void meet_first_contact(int rank) {
    if (rank == BY_SEND)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, TAG_FIRST, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
    else if (rank == BY_COLLECTIVE)
        reduce_in_pair();
    else if (rank == BY_PARTITION)
        pass_partition();
    else if (rank == BY_REPLY)
        CHECK_OK(MPI_Ssend(NULL, 0, MPI_INT, 0, TAG_FIRST, MPI_COMM_WORLD));
}

static void check_libraries(void) {
    weft_set("filter = compress");
    make_round_trip();
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_hw_resource_type", "hwloc://Core");
    MPI_Comm core;
    CHECK_OK(MPI_Comm_split_type(MPI_COMM_SELF, MPI_COMM_TYPE_HW_GUIDED, 0, info, &core));
    if (core != MPI_COMM_NULL)
        MPI_Comm_free(&core);
    MPI_Info_free(&info);
    CHECK_OK(weft_set("transport = tcp"));
    make_round_trip();
    CHECK_EQ(late_loads, 0);
    const char *held = getenv("HOLD_LIBRARIES");
    if (!strcmp(held, "hint"))
        check_messages_pass("libfabric", hint_at_libfabric);
    else if (!strcmp(held, "endpoint"))
        check_messages_pass("shm_open", switch_to_libfabric);
    else
        check_messages_pass("libfabric", switch_to_libfabric);
    make_round_trip();
}

static void run_checks(void) {
    sem_init(&is_held, 0, 0);
    sem_init(&may_go_on, 0, 0);
    hold_first_contacts();
    if (getenv("HOLD_JOURNAL"))
        check_messages_pass("pwrite", send_until_journal_is_written);
    else if (getenv("HOLD_LIBRARIES"))
        check_libraries();
    else if (!getenv("HOLD_PLACEMENT"))
        hold_calls();
    CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 1, TAG_END, MPI_COMM_WORLD));
}

static void echo(void) {
    for (;;) {
        MPI_Status status;
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 0, MPI_ANY_TAG, MPI_COMM_WORLD, &status));
        if (status.MPI_TAG == TAG_END)
            return;
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, 0, TAG_ECHO, MPI_COMM_WORLD));
    }
}

// Keeps the others from freeing the window, and so from speaking to rank 0, until it is done.
static void await_end(int rank) {
    for (int other = 2; rank == 1 && other < size_of(MPI_COMM_WORLD); other++)
        CHECK_OK(MPI_Send(NULL, 0, MPI_INT, other, TAG_END, MPI_COMM_WORLD));
    if (rank > 1)
        CHECK_OK(MPI_Recv(NULL, 0, MPI_INT, 1, TAG_END, MPI_COMM_WORLD, MPI_STATUS_IGNORE));
}

static void play_part(int rank) {
    CHECK_OK(MPI_Win_create(&exposed, sizeof exposed, sizeof exposed, MPI_INFO_NULL, MPI_COMM_WORLD,
                            &window));
    if (rank == 0)
        run_checks();
    else if (rank == 1)
        echo();
    else
        meet_first_contact(rank);
    await_end(rank);
    CHECK_OK(MPI_Win_free(&window));
    CHECK_EQ(exposed, rank == BY_PUT ? COUNT : 0);
}

// Each rank has a host of its own under one switch, so the launcher is first asked where a peer is.
static void pretend_to_be_spread(void) {
    char host[32], address[64];
    snprintf(host, sizeof host, "node%s", getenv("PMI_RANK"));
    snprintf(address, sizeof address, "leaf.%s", host);
    setenv("WEFT_HOST", host, 1);
    setenv("SLURM_TOPOLOGY_ADDR", address, 1);
}

int main(int count, char **arguments) {
    bool of_journal = getenv("HOLD_JOURNAL") != NULL;
    char traffic[64];
    snprintf(traffic, sizeof traffic, "/tmp/weft-blocking-%d.csv", getppid());
    if (of_journal)
        setenv("WEFT_TRAFFIC", traffic, 1);
    if (getenv("HOLD_PLACEMENT"))
        pretend_to_be_spread();
    setenv("FI_PROVIDER", "shm", 1);
    // Making the window must not connect rank 0 to every rank.
    setenv("WEFT_BCAST", "binomial", 1);
    setenv("WEFT_REDUCE", "binomial", 1);
    int provided;
    MPI_Init_thread(&count, &arguments, MPI_THREAD_MULTIPLE, &provided);
    has_started = true;
    program = arguments[0];
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    int rank = rank_in(MPI_COMM_WORLD);
    if (parent != MPI_COMM_NULL)
        CHECK_OK(MPI_Comm_disconnect(&parent));
    else
        play_part(rank);
    CHECK_OK(MPI_Finalize());
    if (of_journal && rank == 0)
        CHECK_EQ(unlink(traffic), 0);
    return 0;
}
