#include "modules/transport/net/handshake.h"

enum { HELLO = 1, CHALLENGE, PROOF, WELCOME };
enum { PROTOCOL = 0x77544302 }; // differs with the version of the wire format, and the byte order

// Returns the socket, still open.
static int finish(weft_handshake *shake) {
    int socket = shake->watch.descriptor;
    epoll_ctl(shake->greeter->set, EPOLL_CTL_DEL, socket, NULL);
    weft_list_remove(&shake->node);
    free(shake);
    return socket;
}

void weft_handshake_drop(weft_handshake *shake) {
    close(finish(shake));
}

static void drop_all_but(weft_list *list, const weft_handshake *kept) {
    weft_list_each_of (weft_handshake, shake, list, node)
        if (shake != kept)
            weft_handshake_drop(shake);
}

static void fail(weft_handshake *shake, int error) {
    weft_handshakes *greeter = shake->greeter;
    int choice = shake->choice;
    weft_handshake_drop(shake);
    greeter->committed = false;
    if (greeter->failed)
        greeter->failed(greeter, choice, error);
}

static bool sign(const weft_handshakes *greeter, weft_handshake_message *words) {
    uint8_t room[WEFT_SIPHASH_BYTES];
    words->protocol = PROTOCOL;
    const uint8_t *key = greeter->find_key(greeter, words, room);
    if (!key)
        return false;
    weft_siphash(key, words, offsetof(weft_handshake_message, tag), words->tag);
    return true;
}

// A new socket always has room for a greeting. If the write fails, so will the next read.
static void say_next(weft_handshake *shake) {
    weft_handshake_message *words = &shake->said;
    *words = shake->heard;
    words->step++;
    if (words->step <= CHALLENGE &&
        getentropy(words->nonces[words->step - HELLO], sizeof words->nonces[0]))
        weft_panic("cannot get random bytes: %m");
    sign(shake->greeter, words);
    send(shake->watch.descriptor, words, sizeof *words, MSG_NOSIGNAL);
}

int weft_handshake_take(weft_handshake *shake) {
    if (shake->heard.step == PROOF)
        say_next(shake);
    return finish(shake);
}

static bool heard_truly(const weft_handshake *shake) {
    const weft_handshake_message *heard = &shake->heard;
    weft_handshake_message expected = shake->said.step ? shake->said : *heard;
    expected.step = shake->said.step + 1;
    if (expected.step == HELLO)
        expected.called = weft_socket_ip(shake->watch.descriptor, false);
    if (expected.step == CHALLENGE)
        memcpy(expected.nonces[1], heard->nonces[1], sizeof expected.nonces[1]);
    return sign(shake->greeter, &expected) && weft_secrets_equal(&expected, heard, sizeof expected);
}

static void on_handshake(weft_watch *watch) {
    weft_handshake *shake = WEFT_CONTAINER(watch, weft_handshake, watch);
    weft_handshakes *greeter = shake->greeter;
    ssize_t got = recv(watch->descriptor, (char *)&shake->heard + shake->heard_bytes,
                       sizeof shake->heard - shake->heard_bytes, 0);
    if (got <= 0) {
        if (!got || errno != EAGAIN)
            fail(shake, got ? errno : ECONNRESET);
        return;
    }
    shake->heard_bytes = (shake->heard_bytes + (size_t)got) % sizeof shake->heard;
    if (shake->heard_bytes)
        return;
    if (!heard_truly(shake)) {
        fail(shake, EPROTO);
    } else if (shake->heard.step == HELLO) {
        weft_list_move(&shake->node, &greeter->handshakes);
        say_next(shake);
    } else if (shake->heard.step == CHALLENGE) {
        drop_all_but(&greeter->handshakes, shake);
        greeter->committed = true;
        say_next(shake);
    } else {
        greeter->proved(shake);
    }
}

static void on_connect(weft_watch *watch) {
    weft_handshake *shake = WEFT_CONTAINER(watch, weft_handshake, watch);
    int error = 0;
    getsockopt(watch->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        fail(shake, error);
        return;
    }
    shake->heard.called = weft_socket_ip(watch->descriptor, true);
    say_next(shake);
    *watch = (weft_watch){watch->descriptor, EPOLLIN, on_handshake};
    weft_watches_add(shake->greeter->set, watch);
}

static weft_handshake *begin(weft_handshakes *greeter, weft_list *list, weft_watch watch) {
    weft_handshake *shake = weft_alloc(sizeof *shake);
    *shake = (weft_handshake){.watch = watch, .greeter = greeter};
    weft_list_append(list, &shake->node);
    weft_watches_add(greeter->set, &shake->watch);
    return shake;
}

void weft_handshakes_call(weft_handshakes *greeter, int socket, int choice,
                          const weft_handshake_message *hello) {
    weft_handshake *shake =
        begin(greeter, &greeter->handshakes, (weft_watch){socket, EPOLLOUT, on_connect});
    shake->choice = choice;
    shake->heard = *hello;
}

void weft_handshakes_answer(weft_handshakes *greeter, int socket) {
    weft_watch watch = {socket, EPOLLIN, on_handshake};
    on_handshake(&begin(greeter, &greeter->strangers, watch)->watch);
}

bool weft_handshakes_evict(weft_handshakes *greeter, int most) {
    int count = 0;
    weft_list_each (node, &greeter->strangers)
        count++;
    if (count >= most)
        weft_handshake_drop(WEFT_CONTAINER(greeter->strangers.next, weft_handshake, node));
    return count >= most;
}

void weft_handshakes_open(weft_handshakes *greeter, int set, weft_key_finder *find_key,
                          void (*proved)(weft_handshake *shake)) {
    *greeter = (weft_handshakes){.set = set, .find_key = find_key, .proved = proved};
    weft_list_init(&greeter->strangers);
    weft_list_init(&greeter->handshakes);
}

void weft_handshakes_clear(weft_handshakes *greeter) {
    drop_all_but(&greeter->strangers, NULL);
    drop_all_but(&greeter->handshakes, NULL);
    greeter->committed = false;
}
