#include "base/local_socket.h"

weft_local_address weft_local_name(const char *format, ...) {
    weft_local_address address = {.name.sun_family = AF_UNIX};
    char *text = address.name.sun_path + 1;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof address.name.sun_path - 1, format, arguments);
    va_end(arguments);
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
    struct msghdr message;
    struct iovec vector;
    char byte;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
} parcel;

static void prepare(parcel *p) {
    *p = (parcel){.message = {.msg_iov = &p->vector,
                              .msg_iovlen = 1,
                              .msg_control = p->control,
                              .msg_controllen = sizeof p->control},
                  .vector = {&p->byte, 1}};
}

bool weft_local_give_descriptor(int connection, int descriptor) {
    parcel p;
    prepare(&p);
    struct cmsghdr *header = CMSG_FIRSTHDR(&p.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(sizeof descriptor);
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    return TEMP_FAILURE_RETRY(sendmsg(connection, &p.message, MSG_NOSIGNAL)) == 1;
}

int weft_local_take_descriptor(int connection) {
    parcel p;
    prepare(&p);
    int descriptor = -1;
    if (TEMP_FAILURE_RETRY(recvmsg(connection, &p.message, MSG_CMSG_CLOEXEC)) == 1) {
        struct cmsghdr *header = CMSG_FIRSTHDR(&p.message);
        if (header && header->cmsg_type == SCM_RIGHTS)
            memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    }
    return descriptor;
}
