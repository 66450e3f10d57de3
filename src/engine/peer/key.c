#include "engine/peer/key.h"

#include <pthread.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "engine/peer/peer.h"

// What the key that is not in use is good for.
typedef enum { NOTHING, NEXT, PREVIOUS, RETIRED } other_role;

static _Atomic uint32_t current; // changes under the mutex, but is read without

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; // for the two below
static other_role other;
static weft_ints moved; // the ranks whose images were made while the previous key was known

static uint8_t *place_of(uint32_t number) {
    return number % 2 ? weft_self.spare_secret : weft_self.secret;
}

uint32_t weft_key_current(void) {
    return current;
}

static bool has_moved(int peer) {
    for (size_t i = 0; i < moved.count; i++)
        if (moved.items[i] == peer)
            return true;
    return false;
}

static bool is_good(uint32_t number, int peer, bool even_if_retired) {
    if (number == current)
        return true;
    WEFT_HOLD(&mutex);
    if (number == current)
        return true;
    if (number == current + 1)
        return other == NEXT;
    bool has_previous = other == PREVIOUS || (other == RETIRED && even_if_retired);
    return number == current - 1 && has_previous && !has_moved(peer);
}

const uint8_t *weft_key_find(uint32_t number, int peer) {
    return is_good(number, peer, false) ? place_of(number) : NULL;
}

const uint8_t *weft_key_find_recent(uint32_t number, int peer) {
    return is_good(number, peer, true) ? place_of(number) : NULL;
}

static void set_other(other_role role) {
    WEFT_HOLD(&mutex);
    other = role;
}

uint8_t *weft_key_place_for_next(void) {
    set_other(NOTHING);
    return place_of(current + 1);
}

void weft_key_accept_next(void) {
    set_other(NEXT);
}

void weft_key_use_next(void) {
    WEFT_HOLD(&mutex);
    moved.count = 0;
    WEFT_EXTEND(moved, weft_movers.items, weft_movers.count);
    other = other == NEXT ? PREVIOUS : NOTHING;
    current++;
}

void weft_key_retire_others(void) {
    WEFT_HOLD(&mutex);
    other = other == PREVIOUS || other == RETIRED ? RETIRED : NOTHING;
}

void weft_keys_wipe(void) {
    set_other(NOTHING);
    explicit_bzero(weft_self.secret, sizeof weft_self.secret);
    explicit_bzero(weft_self.spare_secret, sizeof weft_self.spare_secret);
}
