#include "launch/proxy/link.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/siphash.h"

enum { HANDSHAKE_SECONDS = 10, DIAL_MS = 30000, PROBE_SECONDS = 10, PROBES = 6 };

weft_addresses weft_proxy_address;

bool weft_link_send(int link, int kind, const void *payload, size_t bytes) {
    weft_link_header header = {(uint32_t)kind, (uint32_t)bytes};
    return send(link, &header, sizeof header, bytes ? MSG_MORE : 0) == sizeof header &&
           weft_write_all(link, payload, bytes);
}

bool weft_link_receive(int link, weft_link_frame *frame) {
    if (!weft_read_all(link, &frame->header, sizeof frame->header) ||
        frame->header.bytes > WEFT_LINK_ROOM)
        return false;
    frame->payload[frame->header.bytes] = '\0';
    return weft_read_all(link, frame->payload, frame->header.bytes);
}

bool weft_link_tell(int link, const weft_proxy_message *message) {
    return weft_link_send(link, WEFT_LINK_MESSAGE, message, sizeof *message);
}

int weft_link_hear(int link, weft_proxy_message *message) {
    weft_link_header header;
    errno = 0;
    if (!weft_read_all(link, &header, sizeof header) || header.kind != WEFT_LINK_MESSAGE ||
        header.bytes != sizeof *message || !weft_read_all(link, message, sizeof *message))
        return weft_fail(WEFT_ERR_SYSTEM, errno == EAGAIN ? "it did not answer in time"
                                                          : "the connection to it was lost");
    return WEFT_OK;
}

void weft_link_patience(int link, double seconds) {
    struct timeval span = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e6)};
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &span, sizeof span);
}

static void tune(int link) {
    static const int options[][3] = {{IPPROTO_TCP, TCP_NODELAY, 1},
                                     {SOL_SOCKET, SO_KEEPALIVE, 1},
                                     {IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS},
                                     {IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS},
                                     {IPPROTO_TCP, TCP_KEEPCNT, PROBES}};
    for (size_t i = 0; i < WEFT_COUNT(options); i++)
        setsockopt(link, options[i][0], options[i][1], &options[i][2], sizeof(int));
    fcntl(link, F_SETFL, 0);
}

static bool exchange(int link, const uint8_t *ours, uint8_t *theirs) {
    return weft_write_all(link, ours, WEFT_SIPHASH_BYTES) &&
           weft_read_all(link, theirs, WEFT_SIPHASH_BYTES);
}

// Each end signs both ends' random numbers, the proxy's rank, and which end it is. It also signs
// the address that was dialled, for the reason given in net/handshake.h.
static bool shake_hands(int link, int rank, bool dials) {
    struct {
        uint8_t nonces[2][WEFT_SIPHASH_BYTES];
        struct in6_addr called;
        int32_t rank, dials;
    } words = {.called = weft_socket_ip(link, dials), .rank = rank};
    uint8_t tags[2][WEFT_SIPHASH_BYTES], heard[WEFT_SIPHASH_BYTES];
    tune(link);
    weft_link_patience(link, HANDSHAKE_SECONDS);
    if (getentropy(words.nonces[dials], WEFT_SIPHASH_BYTES) ||
        !exchange(link, words.nonces[dials], words.nonces[!dials]))
        return false;
    for (words.dials = 0; words.dials < 2; words.dials++)
        weft_siphash(weft_self.secret, &words, sizeof words, tags[words.dials]);
    bool known =
        exchange(link, tags[dials], heard) && weft_secrets_equal(tags[!dials], heard, sizeof heard);
    weft_link_patience(link, 0);
    return known;
}

bool weft_link_admit(int link) {
    return shake_hands(link, weft_self.boot.rank, false);
}

// Tries all of the addresses at once. A proxy on a host with no network has none, but loopback.
int weft_link_dial(const weft_addresses *address, int rank, int *link) {
    struct pollfd tries[WEFT_ADDRESS_CHOICES];
    int count = WEFT_MAX(address->count, 1), open = 0;
    for (int i = 0; i < count; i++) {
        weft_endpoint endpoint = {
            .v4 = {AF_INET, .sin_port = address->port, .sin_addr = {htonl(INADDR_LOOPBACK)}}};
        if (address->count)
            endpoint = weft_address_endpoint(address, i, AF_UNSPEC);
        tries[i] = (struct pollfd){weft_endpoint_dial(&endpoint), POLLOUT, 0};
        open += tries[i].fd >= 0;
    }
    for (*link = -1; *link < 0 && open && poll(tries, (nfds_t)count, DIAL_MS) > 0;) {
        for (int i = 0; i < count && *link < 0; i++) {
            if (!tries[i].revents)
                continue;
            if (tries[i].revents == POLLOUT && shake_hands(tries[i].fd, rank, true))
                *link = tries[i].fd;
            else
                close(tries[i].fd);
            tries[i].fd = -1;
            open--;
        }
    }
    for (int i = 0; i < count; i++)
        if (tries[i].fd >= 0)
            close(tries[i].fd);
    if (*link < 0)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot reach the proxy of rank %d on host %s", rank,
                         address->host);
    return WEFT_OK;
}
