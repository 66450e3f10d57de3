// The end of a visit (cli/commands/steering/visit.h) that runs on the ranks' host.

#include "base/file.h"
#include "base/local_socket.h"
#include "cli/commands/steering/visit.h"
#include "control/server.h"

enum { HELLO_SECONDS = 5 }; // for which a list of jobs waits for one that has been stopped

typedef struct {
    uint64_t job;
    int rank, socket;
} door;

typedef WEFT_ARRAY(door) doors;

int weft_sockets_each(const char *prefix, weft_socket_visitor *visit, void *context) {
    enum { STATE = 5, INODE, NAME, COLUMNS }; // of the kernel's table
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot read /proc/net/unix: %m");
    for (char line[512]; fgets(line, sizeof line, table);) {
        char *columns[COLUMNS], *rest;
        for (int i = 0; i < COLUMNS; i++)
            columns[i] = strtok_r(i ? NULL : line, " \n", &rest);
        const char *name = columns[NAME];
        if (name && *name == '@' && !strncmp(name + 1, prefix, strlen(prefix)) &&
            !strcmp(columns[STATE], "01"))
            visit(name + 1 + strlen(prefix), strtoull(columns[INODE], NULL, 10), context);
    }
    fclose(table);
    return WEFT_OK;
}

static void note_door(const char *rest, ino_t inode, void *context) {
    (void)inode;
    char *end;
    uint64_t job = strtoull(rest, &end, 16);
    if (*end == '/')
        WEFT_PUSH(*(doors *)context, (door){job, (int)strtol(end + 1, NULL, 10), -1});
}

static int compare_doors(const void *left, const void *right) {
    const door *a = left, *b = right;
    return a->job != b->job ? (a->job > b->job) - (a->job < b->job)
                            : (a->rank > b->rank) - (a->rank < b->rank);
}

// Anyone can give a socket any name, so its owner is checked.
static bool knock(door *next) {
    weft_local_address address =
        weft_local_name(WEFT_SERVER_NAME, geteuid(), next->job, next->rank);
    next->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (!weft_local_connect(next->socket, &address) && weft_local_is_owner(next->socket))
        return !fcntl(next->socket, F_SETFL, 0);
    close(next->socket);
    return false;
}

// Keeps those of one job's ranks, or of its keeper; or with no job, the first of each.
static void open_doors(doors *found, const char *job) {
    bool keeper = job && !strncmp(job, WEFT_RELAY_KEEPER, strlen(WEFT_RELAY_KEEPER));
    uint64_t id = job ? strtoull(job + (keeper ? strlen(WEFT_RELAY_KEEPER) : 0), NULL, 16) : 0;
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, compare_doors);
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        door next = found->items[i];
        const door *last = kept ? &found->items[kept - 1] : NULL;
        bool repeated = last && last->job == next.job && (!job || last->rank == next.rank);
        bool wanted = !job || (next.job == id && keeper == (next.rank == WEFT_SERVER_OF_KEEPER));
        if (!repeated && wanted && knock(&next))
            found->items[kept++] = next;
    }
    found->count = kept;
}

// A rank that has gone is left out.
static void pass_answers(const doors *ranks, int watched, uint64_t deadline) {
    fputs("\n" WEFT_RELAY_MARK "[", stdout);
    for (size_t i = 0, passed = 0; i < ranks->count; i++) {
        WEFT_SCOPED char *answer =
            weft_read_until(ranks->items[i].socket, '\n', SIZE_MAX, watched, deadline);
        if (answer)
            printf("%s%s", passed++ ? "," : "", answer);
    }
    puts("]");
    fflush(stdout);
}

static int relay(const weft_arguments *arguments, json_t *result) {
    (void)result;
    const char *job = arguments->operands[0];
    doors ranks = {0};
    WEFT_SCOPED char *prefix = weft_format(WEFT_SERVER_PREFIX, geteuid());
    WEFT_TRY(weft_sockets_each(prefix, note_door, &ranks));
    weft_allow_descriptors();
    open_doors(&ranks, job);
    pass_answers(&ranks, job ? STDIN_FILENO : -1, job ? 0 : weft_deadline(HELLO_SECONDS));
    for (char *request; job && (request = weft_read_until(STDIN_FILENO, '\0', SIZE_MAX, -1, 0));) {
        for (size_t i = 0; i < ranks.count; i++)
            send(ranks.items[i].socket, request, strlen(request) + 1, MSG_NOSIGNAL);
        free(request);
        pass_answers(&ranks, STDIN_FILENO, 0);
    }
    free(ranks.items);
    return WEFT_OK;
}

const weft_command weft_command_relay = {
    .name = "relay",
    .operands = "[ID]",
    .summary = "Serve ps, status and set on a job's host; they start it themselves",
    .internal = true,
    .run = relay,
};
