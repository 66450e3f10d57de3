#include "base/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

weft_local_address weft_local_name(const char *format, ...) {
    weft_local_address address = {.name.sun_family = AF_UNIX};
    char *text = address.name.sun_path + 1;
    WEFT_PRINT_ARGUMENTS(text, sizeof address.name.sun_path - 1, format);
    address.length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(text));
    return address;
}

int weft_local_bind(int socket, const weft_local_address *address) {
    return bind(socket, (const struct sockaddr *)&address->name, address->length);
}

int weft_local_connect(int socket, const weft_local_address *address) {
    return TEMP_FAILURE_RETRY(
        connect(socket, (const struct sockaddr *)&address->name, address->length));
}

int weft_local_listen(const weft_local_address *address, int flags, int backlog) {
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (made < 0 || (!weft_local_bind(made, address) && !listen(made, backlog)))
        return made;
    close(made);
    return -1;
}

bool weft_local_is_owner(int connection) {
    struct ucred other;
    socklen_t length = sizeof other;
    return !getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &other, &length) &&
           other.uid == geteuid();
}

// One byte, with room for a descriptor beside it.
typedef struct {
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} parcel;

static struct msghdr wrap(parcel *p) {
    *p = (parcel){.vector = {&p->byte, 1}};
    return (struct msghdr){.msg_iov = &p->vector,
                           .msg_iovlen = 1,
                           .msg_control = p->control,
                           .msg_controllen = sizeof p->control};
}

bool weft_local_give_descriptor(int connection, int descriptor) {
    struct msghdr message = wrap(&(parcel){0});
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    *header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof descriptor), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return TEMP_FAILURE_RETRY(sendmsg(connection, &message, MSG_NOSIGNAL)) == 1;
}

int weft_local_take_descriptor(int connection) {
    struct msghdr message = wrap(&(parcel){0});
    int descriptor = -1;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(connection, &message, MSG_CMSG_CLOEXEC));
    struct cmsghdr *header = got == 1 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
}
