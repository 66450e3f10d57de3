// A greeting succeeds only between two ends that know the key and talk to each other directly.
#include "modules/transport/net/handshake.h"

#include <arpa/inet.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/siphash.h"
#include "check.h"
#include "modules/transport/net/address.h"
#include "modules/transport/net/net.h"

static weft_handshakes caller, callee;
static int proofs, failures;
static bool same_key;

static const uint8_t *find_key(const weft_handshakes *handshakes,
                               const weft_handshake_message *words,
                               uint8_t room[WEFT_SIPHASH_BYTES]) {
    (void)words;
    return memset(room, handshakes == &caller || same_key ? 1 : 2, WEFT_SIPHASH_BYTES);
}

static void on_proved(weft_handshake *shake) {
    proofs++;
    close(weft_handshake_take(shake));
}

static void on_failed(weft_handshakes *handshakes, int choice, int error) {
    (void)handshakes, (void)choice, (void)error;
    failures++;
}

static void connect_at(const char *ip, int ends[2]) {
    weft_endpoint place = {.v4 = {.sin_family = AF_INET, .sin_addr = {inet_addr(ip)}}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, &place.any, sizeof place.v4) && !listen(listener, 1));
    CHECK(!getsockname(listener, &place.any, &(socklen_t){sizeof place}));
    ends[0] = weft_endpoint_dial(&place);
    ends[1] = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    close(listener);
}

static void pass_on(int from, int to) {
    weft_handshake_message words;
    ssize_t got = recv(from, &words, sizeof words, 0);
    if (got > 0)
        send(to, &words, (size_t)got, MSG_NOSIGNAL);
}

// The caller dials `dialled`, and its bytes are passed to a listener at 127.0.0.1. Returns how many
// of the two ends were satisfied.
static int greet(const char *dialled, bool key_is_shared) {
    int first[2], second[2], set = epoll_create1(0);
    connect_at(dialled, first);
    connect_at("127.0.0.1", second);
    proofs = failures = 0;
    same_key = key_is_shared;
    weft_handshakes_open(&caller, set, find_key, on_proved);
    weft_handshakes_open(&callee, set, find_key, on_proved);
    caller.failed = callee.failed = on_failed;
    weft_handshakes_call(&caller, first[0], 0, &(weft_handshake_message){0});
    weft_handshakes_answer(&callee, second[1]);
    while (proofs < 2 && !failures) {
        weft_watches_serve(set);
        pass_on(first[1], second[0]);
        pass_on(second[0], first[1]);
    }
    weft_handshakes_clear(&caller);
    weft_handshakes_clear(&callee);
    return proofs;
}

int main(void) {
    CHECK_EQ(greet("127.0.0.1", true), 2);
    CHECK_EQ(greet("127.0.0.1", false), 0);
    CHECK_EQ(greet("127.0.0.2", true), 0);
    return 0;
}
