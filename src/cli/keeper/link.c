#include "cli/keeper/link.h"

#include <netinet/tcp.h>
#include <sys/random.h>

#include "base/siphash.h"

enum { GREETING_SECONDS = 10, DIAL_MS = 30000, PROBE_SECONDS = 10, PROBES = 6 };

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

bool weft_link_tell(int link, int kind, const weft_keeper_note *note) {
    return weft_link_send(link, kind, note, sizeof *note);
}

int weft_link_hear(int link, int kind, weft_keeper_note *note) {
    weft_link_header header;
    errno = 0;
    if (!weft_read_all(link, &header, sizeof header) || header.kind != (uint32_t)kind ||
        header.bytes != sizeof *note || !weft_read_all(link, note, sizeof *note))
        return weft_fail(WEFT_ERR_SYSTEM, errno == EAGAIN ? "it did not answer in time"
                                                          : "the connection to it was lost");
    return weft_note_failure(note);
}

void weft_link_patience(int link, double seconds) {
    struct timeval span = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e6)};
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &span, sizeof span);
}

void weft_link_deadline(int link, double seconds) {
    int milliseconds = (int)WEFT_MIN(seconds * 1e3, INT_MAX);
    setsockopt(link, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof milliseconds);
}

// Greetings.

typedef struct {
    uint8_t dialler[16], keeper[16]; // random
    int32_t rank, side;
} challenge;

enum { OF_DIALLER, OF_KEEPER };

static void sign(challenge *shared, int side, uint8_t tag[WEFT_SIPHASH_BYTES]) {
    shared->side = side;
    weft_siphash(weft_self.secret, shared, sizeof *shared, tag);
}

static bool prove(int link, challenge *shared, int side) {
    uint8_t tag[WEFT_SIPHASH_BYTES];
    sign(shared, side, tag);
    return weft_write_all(link, tag, sizeof tag);
}

static bool verify(int link, challenge *shared, int side) {
    uint8_t tag[WEFT_SIPHASH_BYTES], theirs[WEFT_SIPHASH_BYTES];
    sign(shared, side, tag);
    return weft_read_all(link, theirs, sizeof theirs) &&
           weft_secrets_equal(tag, theirs, sizeof tag);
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
    weft_link_patience(link, GREETING_SECONDS);
}

bool weft_link_admit(int link) {
    challenge shared = {.rank = weft_self.boot.rank};
    tune(link);
    bool known = weft_read_all(link, shared.dialler, sizeof shared.dialler) &&
                 !getentropy(shared.keeper, sizeof shared.keeper) &&
                 weft_write_all(link, shared.keeper, sizeof shared.keeper) &&
                 prove(link, &shared, OF_KEEPER) && verify(link, &shared, OF_DIALLER);
    weft_link_patience(link, 0);
    return known;
}

static bool greet(int link, int rank) {
    challenge shared = {.rank = rank};
    tune(link);
    bool known = !getentropy(shared.dialler, sizeof shared.dialler) &&
                 weft_write_all(link, shared.dialler, sizeof shared.dialler) &&
                 weft_read_all(link, shared.keeper, sizeof shared.keeper) &&
                 verify(link, &shared, OF_KEEPER) && prove(link, &shared, OF_DIALLER);
    weft_link_patience(link, 0);
    return known;
}

// Tries all of the addresses at once. A keeper on a host with no network has none, but loopback.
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
            if (tries[i].revents == POLLOUT && greet(tries[i].fd, rank))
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
        return weft_fail(WEFT_ERR_SYSTEM, "cannot reach the keeper of rank %d on host %s", rank,
                         address->host);
    return WEFT_OK;
}
