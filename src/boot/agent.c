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

// WEFT_AGENT is ID:INODE, both in hexadecimal.
static const char variable[] = "WEFT_AGENT";

typedef struct {
    int32_t failure;
    char text[1020];
} answer;

void weft_agent_announce(uint64_t id, ino_t pmi_socket) {
    char value[40];
    snprintf(value, sizeof value, "%" PRIx64 ":%" PRIx64, id, (uint64_t)pmi_socket);
    setenv(variable, value, true);
}

static uint64_t announced_id(void) {
    return strtoull(weft_setting(variable, ""), NULL, 16);
}

static ino_t announced_socket(void) {
    const char *colon = strchr(weft_setting(variable, ""), ':');
    return colon ? strtoull(colon + 1, NULL, 16) : 0;
}

weft_local_address weft_agent_address(uint64_t id) {
    return weft_local_name("weft/agent/%" PRIx64, id);
}

void weft_agent_answer(int caller, int failure) {
    answer given = {.failure = failure};
    snprintf(given.text, sizeof given.text, "%s", failure ? weft_error_text() : "");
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

// Gives the connection, or -1.
static int call(const weft_agent_request *request) {
    weft_local_address address = weft_agent_address(announced_id());
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (made >= 0 && !TEMP_FAILURE_RETRY(weft_local_connect(made, &address)) &&
        weft_local_is_owner(made) && send(made, request, sizeof *request, MSG_NOSIGNAL) > 0)
        return made;
    close(made);
    return -1;
}

static int await_answer(int connection) {
    answer heard;
    if (!weft_read_all(connection, &heard, sizeof heard))
        return weft_fail(WEFT_ERR_SYSTEM, "lost the agent");
    return heard.failure ? weft_fail(heard.failure, "%s", heard.text) : WEFT_OK;
}

bool weft_agent_claim(void) {
    int inherited = weft_inherited_pmi_socket();
    struct stat status;
    bool is_foreign =
        inherited >= 0 && !fstat(inherited, &status) && status.st_ino != announced_socket();
    if (!announced_socket() || is_foreign)
        return true;
    int rank = (int)strtol(weft_setting("PMI_RANK", "-1"), NULL, 10);
    int connection = call(&(weft_agent_request){WEFT_AGENT_CLAIM, rank});
    if (connection < 0)
        return true;
    int failure = await_answer(connection);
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
