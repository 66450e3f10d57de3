#include "boot/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/setting.h"

// It holds ID:RANK:INODE, all in hexadecimal.
static const char variable[] = "WEFT_AGENT";
enum { ID, RANK, PMI_SOCKET };

typedef struct {
    int32_t failure;
    char text[1020];
} answer;

void weft_agent_announce(uint64_t id, int rank, ino_t pmi_socket) {
    WEFT_SCOPED char *value =
        weft_format("%" PRIx64 ":%x:%" PRIx64, id, rank, (uint64_t)pmi_socket);
    setenv(variable, value, true);
}

// Zero if it is absent.
static uint64_t announced(int field) {
    const char *text = weft_setting(variable, "");
    for (int skipped = 0; skipped < field; skipped++)
        text = strchr(text, ':') ? strchr(text, ':') + 1 : "";
    return strtoull(text, NULL, 16);
}

weft_local_address weft_agent_address(uint64_t id) {
    return weft_local_name("weft/agent/%" PRIx64, id);
}

void weft_agent_answer(int caller, int failure, const char *text) {
    answer given = {.failure = failure};
    snprintf(given.text, sizeof given.text, "%s", text);
    send(caller, &given, sizeof given, MSG_NOSIGNAL);
}

pid_t weft_socket_peer(int socket) {
    struct ucred peer = {0};
    getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer.pid;
}

// One that would be closed by exec was opened by this program, and only has the same number.
int weft_inherited_pmi_socket(void) {
    long number;
    struct stat status;
    if (weft_parse_integer("PMI_FD", weft_setting("PMI_FD", ""), 0, INT_MAX, &number) ||
        fstat((int)number, &status) || !S_ISSOCK(status.st_mode))
        return -1;
    return fcntl((int)number, F_GETFD) & FD_CLOEXEC ? -1 : (int)number;
}

int weft_agent_call(weft_agent_request request, const void *invitation, size_t bytes,
                    int *connection) {
    request.rank = (int32_t)announced(RANK);
    struct iovec parts[] = {{&request, sizeof request}, {(void *)invitation, bytes}};
    struct msghdr whole = {.msg_iov = parts, .msg_iovlen = WEFT_COUNT(parts)};
    weft_local_address address = weft_agent_address(announced(ID));
    *connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (*connection >= 0 && !TEMP_FAILURE_RETRY(weft_local_connect(*connection, &address)) &&
        weft_local_is_owner(*connection) && sendmsg(*connection, &whole, MSG_NOSIGNAL) > 0)
        return WEFT_OK;
    int failure = weft_fail(WEFT_ERR_SYSTEM, "cannot reach the job's agent: %m");
    close(*connection);
    return failure;
}

int weft_agent_await(int connection) {
    answer heard;
    if (!weft_read_all(connection, &heard, sizeof heard))
        return weft_fail(WEFT_ERR_SYSTEM, "lost the agent");
    return heard.failure ? weft_fail(heard.failure, "%s", heard.text) : WEFT_OK;
}

int weft_agent_ask(weft_agent_request request) {
    int connection;
    WEFT_TRY(weft_agent_call(request, NULL, 0, &connection));
    int failure = weft_agent_await(connection);
    close(connection);
    return failure;
}

bool weft_agent_claim(void) {
    int inherited = weft_inherited_pmi_socket();
    struct stat status;
    bool is_foreign =
        inherited >= 0 && !fstat(inherited, &status) && status.st_ino != announced(PMI_SOCKET);
    if (!announced(PMI_SOCKET) || is_foreign)
        return true;
    int connection;
    if (weft_agent_call((weft_agent_request){.kind = WEFT_AGENT_CLAIM}, NULL, 0, &connection))
        return true;
    int failure = weft_agent_await(connection);
    if (failure) {
        close(connection);
        return failure != WEFT_ERR_RANK;
    }
    if (inherited >= 0)
        close(inherited);
    WEFT_SCOPED char *number = weft_format("%d", connection);
    setenv("PMI_FD", number, true);
    return true;
}
