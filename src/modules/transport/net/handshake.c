#include "modules/transport/net/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/siphash.h"
#include "modules/transport/net/address.h"

enum { HELLO = 1, CHALLENGE, PROOF, WELCOME };
enum { PROTOCOL = 0x77544302 }; // differs with the version of the wire format, and the byte order

// Returns the socket, still open.
static int finish(weft_handshake *handshake) {
    int socket = handshake->watch.descriptor;
    epoll_ctl(handshake->group->set, EPOLL_CTL_DEL, socket, NULL);
    weft_list_remove(&handshake->node);
    free(handshake);
    return socket;
}

void weft_handshake_drop(weft_handshake *handshake) {
    close(finish(handshake));
}

static void drop_all_but(weft_list *list, const weft_handshake *kept) {
    weft_list_each_of (weft_handshake, handshake, list, node)
        if (handshake != kept)
            weft_handshake_drop(handshake);
}

static void fail(weft_handshake *handshake, int error) {
    weft_handshakes *group = handshake->group;
    int choice = handshake->choice;
    weft_handshake_drop(handshake);
    group->committed = false;
    if (group->failed)
        group->failed(group, choice, error);
}

static bool sign(const weft_handshakes *group, weft_handshake_message *message) {
    uint8_t room[WEFT_SIPHASH_BYTES];
    message->protocol = PROTOCOL;
    const uint8_t *key = group->find_key(group, message, room);
    if (!key)
        return false;
    weft_siphash(key, message, offsetof(weft_handshake_message, tag), message->tag);
    return true;
}

// A new socket always has room for one message. If the write fails, so will the next read.
static void say_next(weft_handshake *handshake) {
    weft_handshake_message *message = &handshake->said;
    *message = handshake->heard;
    message->step++;
    if (message->step <= CHALLENGE &&
        getentropy(message->nonces[message->step - HELLO], sizeof message->nonces[0]))
        weft_panic("cannot get random bytes: %m");
    sign(handshake->group, message);
    send(handshake->watch.descriptor, message, sizeof *message, MSG_NOSIGNAL);
}

int weft_handshake_take(weft_handshake *handshake) {
    if (handshake->heard.step == PROOF)
        say_next(handshake);
    return finish(handshake);
}

static bool heard_truly(const weft_handshake *handshake) {
    const weft_handshake_message *heard = &handshake->heard;
    weft_handshake_message expected = handshake->said.step ? handshake->said : *heard;
    expected.step = handshake->said.step + 1;
    if (expected.step == HELLO)
        expected.called = weft_socket_ip(handshake->watch.descriptor, false);
    if (expected.step == CHALLENGE)
        memcpy(expected.nonces[1], heard->nonces[1], sizeof expected.nonces[1]);
    return sign(handshake->group, &expected) &&
           weft_secrets_equal(&expected, heard, sizeof expected);
}

static void on_handshake(weft_watch *watch) {
    weft_handshake *handshake = WEFT_CONTAINER(watch, weft_handshake, watch);
    weft_handshakes *group = handshake->group;
    ssize_t got = recv(watch->descriptor, (char *)&handshake->heard + handshake->heard_bytes,
                       sizeof handshake->heard - handshake->heard_bytes, 0);
    if (got <= 0) {
        if (!got || errno != EAGAIN)
            fail(handshake, got ? errno : ECONNRESET);
        return;
    }
    handshake->heard_bytes = (handshake->heard_bytes + (size_t)got) % sizeof handshake->heard;
    if (handshake->heard_bytes)
        return;
    if (!heard_truly(handshake)) {
        fail(handshake, EPROTO);
    } else if (handshake->heard.step == HELLO) {
        weft_list_move(&handshake->node, &group->handshakes);
        say_next(handshake);
    } else if (handshake->heard.step == CHALLENGE) {
        drop_all_but(&group->handshakes, handshake);
        group->committed = true;
        say_next(handshake);
    } else {
        group->proved(handshake);
    }
}

static void on_connect(weft_watch *watch) {
    weft_handshake *handshake = WEFT_CONTAINER(watch, weft_handshake, watch);
    int error = 0;
    getsockopt(watch->descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error) {
        fail(handshake, error);
        return;
    }
    handshake->heard.called = weft_socket_ip(watch->descriptor, true);
    say_next(handshake);
    *watch = (weft_watch){watch->descriptor, EPOLLIN, on_handshake};
    weft_watches_add(handshake->group->set, watch);
}

static weft_handshake *begin(weft_handshakes *group, weft_list *list, weft_watch watch) {
    weft_handshake *handshake = weft_alloc(sizeof *handshake);
    *handshake = (weft_handshake){.watch = watch, .group = group};
    weft_list_append(list, &handshake->node);
    weft_watches_add(group->set, &handshake->watch);
    return handshake;
}

void weft_handshakes_call(weft_handshakes *group, int socket, int choice,
                          const weft_handshake_message *hello) {
    weft_handshake *handshake =
        begin(group, &group->handshakes, (weft_watch){socket, EPOLLOUT, on_connect});
    handshake->choice = choice;
    handshake->heard = *hello;
}

void weft_handshakes_answer(weft_handshakes *group, int socket) {
    weft_watch watch = {socket, EPOLLIN, on_handshake};
    on_handshake(&begin(group, &group->strangers, watch)->watch);
}

bool weft_handshakes_evict(weft_handshakes *group, int most) {
    int count = 0;
    weft_list_each (node, &group->strangers)
        count++;
    if (count >= most)
        weft_handshake_drop(WEFT_CONTAINER(group->strangers.next, weft_handshake, node));
    return count >= most;
}

void weft_handshakes_open(weft_handshakes *group, int set, weft_key_finder *find_key,
                          void (*proved)(weft_handshake *handshake)) {
    *group = (weft_handshakes){.set = set, .find_key = find_key, .proved = proved};
    weft_list_init(&group->strangers);
    weft_list_init(&group->handshakes);
}

void weft_handshakes_clear(weft_handshakes *group) {
    drop_all_but(&group->strangers, NULL);
    drop_all_but(&group->handshakes, NULL);
    group->committed = false;
}
