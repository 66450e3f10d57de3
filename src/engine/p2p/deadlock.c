// The frames, all of kind CREDIT. An answer may be stale, so a probe names the borrower's oldest
// held message, its *ticket*, and the lender's wait. Both must still stand for a loan to be made.
//
//   frame   from, to             word[0]         word[1]
//   ASK     borrower, lender     probe_state
//   RELAY   along the waits      probe_state     probe_ends
//   FOUND   anyone, borrower     probe_state     the lender, or SENDER
//   BORROW  borrower, lender     probe_state     the least amount that would help
//   LOAN    lender, borrower     the amount
#include "engine/p2p/deadlock.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "base/order.h"
#include "base/setting.h"
#include "engine/channel/frame.h"
#include "engine/channel/send_queue.h"
#include "engine/core/identity.h"
#include "engine/core/progress.h"
#include "engine/core/request.h"
#include "engine/p2p/credit.h"
#include "engine/p2p/message.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/peer/remote_job.h"

static const uint64_t BLOCKED_AFTER = 1000000;   // a shorter wait takes no part
static const uint64_t VAGUE_AFTER = 10000000;    // the same for one that may be for anyone
static const uint64_t POLLING_AFTER = 100000000; // and for a rank that tests its held sends
static const uint64_t LONGEST_PAUSE = 256000000; // between a borrower's probes
static const uint64_t STANDSTILL = 5000000000;   // before a loan that no probe has justified
static const uint64_t SENDER = UINT64_MAX;

enum {
    NOBODY = -1,
    TICKETS = 1 << 24,
    WAITS = 1 << 18,
    LEAST_LOAN = 1 << 20,
    STANDSTILL_LOAN = 4 << 20,
    MOST_HOPS = 32,  // a longer chain of waits is taken for a cycle
    MOST_RELAYS = 8, // of one probe by one wait; later probes go to the other ranks
};

typedef union {
    struct {
        uint64_t ticket : 24, wait : 18, serial : 16, hops : 6;
    };
    uint64_t word;
} probe_state;

typedef union {
    struct {
        int32_t borrower, lender;
    };
    uint64_t word;
} probe_ends;

// A probe that has reached this rank, kept for a while for its waits to see.
typedef struct {
    probe_ends ends;
    probe_state state;
    int64_t needed;   // if not zero, this is a BORROW, and its lender is NOBODY
    uint64_t arrived; // no two have the same time
    weft_list node;
} probe;

// Whom a wait is for.
typedef struct {
    weft_ints peers;
    bool anyone;
} awaited_ranks;

static weft_list probes = WEFT_LIST_EMPTY(probes); // oldest first
static void *probes_by_ends;                       // a tree of the same
static uint64_t latest_arrival;

static uint64_t limit;
static int borrowers; // channels with a loan
static bool warned;

static weft_waiter polling; // stands for all calls that only test

static void post(weft_channel *channel, int detail, uint64_t first, uint64_t second) {
    weft_frame frame = {
        .kind = WEFT_FRAME_CREDIT, .detail = (uint16_t)detail, .word = {first, second}};
    weft_channel_post(channel, &frame, NULL, NULL);
}

// Probes are repeated, so they need not pile up behind a peer that is not reading.
static void post_probe(int peer, int detail, uint64_t first, uint64_t second) {
    weft_channel *channel = weft_channel_to(peer);
    if (weft_list_empty(&channel->send_queue))
        post(channel, detail, first, second);
}

// Lending.

static void warn(const weft_channel *channel) {
    if (warned)
        return;
    warned = true;
    fprintf(stderr,
            "weft: rank %d is waiting to send to rank %d, which holds %zu MiB of messages that it "
            "has not received, and is waiting for something else. Post the receives sooner, or set "
            "WEFT_BUFFER_LIMIT above %" PRIu64 "M\n",
            (int)weft_peer_name(channel->peer).rank, weft_self.boot.rank,
            (weft_unexpected_cost + (1 << 19)) >> 20, limit >> 20);
}

// Lends `wanted`, or the channel's share of the room if that is less, but no less than `needed`.
static bool lend(weft_channel *channel, int64_t wanted, int64_t needed) {
    int64_t room = (int64_t)limit - (int64_t)weft_unexpected_cost;
    if (room < needed) {
        warn(channel);
        return false;
    }
    weft_loan *loan = &weft_channel_shortage(channel)->loan;
    borrowers += !loan->lent;
    int64_t amount = WEFT_MAX(WEFT_MIN(wanted, room / borrowers), needed);
    loan->lent += amount;
    post(channel, WEFT_CREDIT_LOAN, (uint64_t)amount, 0);
    return true;
}

// Several answers to one probe must not each bring a loan.
static void grant(const probe *request) {
    weft_channel *channel = weft_channel_to(request->ends.borrower);
    weft_loan *loan = &weft_channel_shortage(channel)->loan;
    if (loan->lent && loan->granted == request->state.ticket)
        return;
    int64_t window = WEFT_MIN(channel->repay_at, (int64_t)limit / 4) * 4;
    int64_t doubling = WEFT_MAX(window + loan->lent, (int64_t)LEAST_LOAN);
    if (lend(channel, doubling, request->needed))
        loan->granted = request->state.ticket;
}

static void watch_for_standstill(weft_channel *channel, uint32_t ticket) {
    weft_loan *loan = &weft_channel_shortage(channel)->loan;
    uint64_t now = weft_now();
    if (!loan->still_since || loan->ticket != ticket || loan->owed != channel->owed) {
        loan->ticket = ticket;
        loan->owed = channel->owed;
        loan->still_since = now;
    }
    if (now - loan->still_since < STANDSTILL)
        return;
    loan->still_since = now;
    lend(channel, WEFT_MAX(loan->lent, (int64_t)STANDSTILL_LOAN), 1);
}

int64_t weft_loan_collect(weft_channel *channel, int64_t due) {
    weft_loan *loan = &weft_channel_shortage(channel)->loan;
    int64_t collected = WEFT_MIN(due, loan->lent);
    loan->lent -= collected;
    borrowers -= !loan->lent;
    return due - collected;
}

// Borrowing.

static void on_found(weft_channel *channel, probe_state state) {
    const weft_request *oldest = channel ? weft_oldest_held(channel) : NULL;
    if (oldest && oldest->partner % TICKETS == state.ticket)
        post(channel, WEFT_CREDIT_BORROW, state.word,
             oldest->data.bytes - (uint64_t)channel->credit);
}

static void ask(const weft_ints *lenders) {
    static uint16_t serial;
    serial++;
    for (size_t i = 0; i < lenders->count; i++) {
        const weft_request *oldest = weft_oldest_held(weft_channel_to(lenders->items[i]));
        probe_state state = {.ticket = oldest->partner % TICKETS, .serial = serial};
        post_probe(lenders->items[i], WEFT_CREDIT_ASK, state.word, 0);
    }
}

// Probes.

static int compare_ends(const void *first, const void *second) {
    uint64_t left = ((const probe *)first)->ends.word, right = ((const probe *)second)->ends.word;
    return (left > right) - (left < right);
}

static void drop_probe(probe *old) {
    tdelete(old, &probes_by_ends, compare_ends);
    weft_list_remove(&old->node);
    free(old);
}

// A probe that comes again by another way is dropped, so none goes round for ever.
static void keep_probe(probe_ends ends, probe_state state, int64_t needed) {
    probe **known = tfind(&(probe){.ends = ends}, &probes_by_ends, compare_ends);
    if (known && (*known)->state.serial == state.serial)
        return;
    if (known)
        drop_probe(*known);
    latest_arrival = WEFT_MAX(weft_now(), latest_arrival + 1);
    probe *kept = weft_alloc(sizeof *kept);
    *kept = (probe){.ends = ends, .state = state, .needed = needed, .arrived = latest_arrival};
    if (!tsearch(kept, &probes_by_ends, compare_ends))
        weft_panic("out of memory");
    weft_list_append(&probes, &kept->node);
    weft_deadlock_watch();
}

static void expire_probes(uint64_t now) {
    weft_list_each_of (probe, oldest, &probes, node) {
        if (oldest->arrived + 2 * LONGEST_PAUSE > now)
            return;
        drop_probe(oldest);
    }
}

static bool is_for(const weft_request *request, const void *awaited) {
    return request == awaited || (request->then && request->owner == awaited);
}

static void make_distinct(weft_ints *peers) {
    if (!peers->count)
        return;
    qsort(peers->items, peers->count, sizeof(int), weft_compare_ints);
    size_t kept = 1;
    for (size_t i = 1; i < peers->count; i++)
        if (peers->items[i] != peers->items[kept - 1])
            peers->items[kept++] = peers->items[i];
    peers->count = kept;
}

static void add_peer(weft_ints *peers, int peer) {
    if (!peers->count || peers->items[peers->count - 1] != peer)
        WEFT_PUSH(*peers, peer);
}

// Once it is matched, a message needs only its peer's progress, so it adds nobody.
static void add_partner(awaited_ranks *ranks, const weft_request *request) {
    bool posted = request->entry.node.next;
    int source = request->entry.envelope.source;
    if (request->unmatched)
        add_peer(&ranks->peers, request->channel->peer);
    else if (posted && source >= 0 && source < request->comm->remote->size)
        add_peer(&ranks->peers, weft_group_peer(request->comm->remote, source));
    else if (posted)
        ranks->anyone = true;
}

static void add_all_lenders(weft_ints *lenders) {
    weft_list_each_of (const weft_channel, channel, &weft_channels, member)
        if (weft_oldest_held(channel))
            WEFT_PUSH(*lenders, channel->peer);
}

// Finds whom a wait is for, and which of those hold back a send that it may be for.
static void find_awaited(const weft_waiter *waiter, awaited_ranks *ranks, weft_ints *lenders) {
    if (waiter == &polling) {
        add_all_lenders(lenders);
        add_all_lenders(&ranks->peers);
        make_distinct(&ranks->peers);
        return;
    }
    weft_list_each_of (const weft_channel, channel, &weft_channels, member) {
        if (channel == waiter->awaited) {
            WEFT_PUSH(ranks->peers, channel->peer);
            return;
        }
    }
    bool known = false;
    for (uint32_t index = 1; waiter->awaited && index < weft_requests.count; index++) {
        const weft_request *request = weft_request_at(index);
        if (request->class != &weft_message_class || !request->steps ||
            !is_for(request, waiter->awaited))
            continue;
        known = true;
        add_partner(ranks, request);
        if (request->held.next)
            add_peer(lenders, request->channel->peer);
    }
    make_distinct(&ranks->peers);
    make_distinct(lenders);
    ranks->anyone |= !known;
    if (!known && waiter->awaited)
        add_all_lenders(lenders);
}

// Probes name ranks of one job, so they are not relayed to or for a process of another.
static bool closes_cycle(const probe *seen, const awaited_ranks *ranks) {
    const weft_ints *peers = &ranks->peers;
    if (!peers->count)
        return false;
    return seen->state.hops >= MOST_HOPS || weft_in_remote_job(seen->ends.borrower) ||
           weft_in_remote_job(peers->items[peers->count - 1]) ||
           bsearch(&seen->ends.borrower, peers->items, peers->count, sizeof(int),
                   weft_compare_ints);
}

static void pass_on(const probe *seen, const weft_waiter *waiter, const awaited_ranks *ranks) {
    probe_state state = seen->state;
    if (!state.hops)
        state.wait = waiter->number;
    if (closes_cycle(seen, ranks) || ranks->anyone) {
        bool is_lender = seen->ends.lender == weft_self.boot.rank;
        post_probe(seen->ends.borrower, WEFT_CREDIT_FOUND, state.word,
                   is_lender ? SENDER : (uint64_t)seen->ends.lender);
        return;
    }
    state.hops++;
    size_t count = ranks->peers.count, first = (size_t)state.serial * MOST_RELAYS;
    for (size_t i = 0; i < WEFT_MIN(count, (size_t)MOST_RELAYS); i++)
        post_probe(ranks->peers.items[(first + i) % count], WEFT_CREDIT_RELAY, state.word,
                   seen->ends.word);
}

static void take_news(weft_waiter *waiter, const awaited_ranks *ranks) {
    for (weft_list *node = probes.previous; node != &probes; node = node->previous) {
        const probe *seen = WEFT_CONTAINER(node, probe, node);
        if (seen->arrived <= waiter->probes_seen)
            break;
        if (!seen->needed)
            pass_on(seen, waiter, ranks);
        else if (seen->state.wait == waiter->number)
            grant(seen);
    }
    waiter->probes_seen = latest_arrival;
}

// Runs on each idle turn of a wait or test, for as long as sends are held or probes kept.
static void watch_wait(weft_waiter *waiter) {
    uint64_t now = weft_now();
    expire_probes(now);
    if (!weft_held_sends && weft_list_empty(&probes))
        weft_wait_watcher = NULL;
    if (!waiter && !weft_held_sends)
        return;
    uint64_t patience = waiter ? BLOCKED_AFTER : POLLING_AFTER;
    waiter = waiter ? waiter : &polling;
    if (!waiter->began) {
        static unsigned waits;
        waiter->number = ++waits % WAITS;
        waiter->began = now;
        waiter->next_probe = now + patience;
        waiter->probes_seen = 0;
        weft_progress_sleep_briefly();
    }
    uint64_t waited = now - waiter->began;
    bool probe_is_due = weft_held_sends && now >= waiter->next_probe;
    bool has_news = !weft_list_empty(&probes) && waiter->probes_seen < latest_arrival;
    if (waited < patience || (!probe_is_due && !has_news))
        return;

    awaited_ranks ranks = {0};
    weft_ints lenders = {0};
    find_awaited(waiter, &ranks, &lenders);
    if (probe_is_due) {
        ask(&lenders);
        waiter->next_probe = now + WEFT_MIN(waited, LONGEST_PAUSE);
    }
    ranks.anyone &= waited >= VAGUE_AFTER;
    take_news(waiter, &ranks);
    free(ranks.peers.items);
    free(lenders.items);
}

void weft_deadlock_watch(void) {
    weft_wait_watcher = watch_wait;
}

void weft_deadlock_note_progress(void) {
    polling.began = 0;
}

static int checked_rank(const weft_channel *channel, int64_t rank) {
    if (rank < 0 || rank >= weft_self.boot.size)
        weft_panic("rank %d sent a probe that names no rank", channel->peer);
    return (int)rank;
}

void weft_deadlock_take(weft_channel *channel, const weft_frame *frame) {
    probe_state state = {.word = frame->word[0]};
    uint64_t argument = frame->word[1];
    if (frame->detail == WEFT_CREDIT_ASK) {
        keep_probe((probe_ends){.borrower = channel->peer, .lender = weft_self.boot.rank}, state,
                   0);
        watch_for_standstill(channel, state.ticket);
    } else if (frame->detail == WEFT_CREDIT_RELAY) {
        probe_ends ends = {.word = argument};
        checked_rank(channel, ends.borrower);
        checked_rank(channel, ends.lender);
        keep_probe(ends, state, 0);
    } else if (frame->detail == WEFT_CREDIT_FOUND) {
        int lender = argument == SENDER ? channel->peer : checked_rank(channel, (int64_t)argument);
        on_found(weft_peers[lender].channel, state);
    } else if (frame->detail == WEFT_CREDIT_BORROW) {
        int64_t needed = (int64_t)WEFT_MIN(WEFT_MAX(argument, 1), limit + 1);
        keep_probe((probe_ends){.borrower = channel->peer, .lender = NOBODY}, state, needed);
    } else {
        weft_credit_add(channel, (int64_t)frame->word[0]);
    }
}

int weft_deadlock_start(void) {
    const char *text = weft_setting("WEFT_BUFFER_LIMIT", "1G");
    if (weft_parse_bytes(text, &limit))
        return weft_fail(WEFT_ERR_INPUT, "WEFT_BUFFER_LIMIT: %s", weft_error_text());
    limit = WEFT_MIN(limit, (uint64_t)INT64_MAX / 4);
    return WEFT_OK;
}

void weft_deadlock_stop(void) {
    weft_list_each_of (probe, each, &probes, node)
        drop_probe(each);
    weft_wait_watcher = NULL;
}
