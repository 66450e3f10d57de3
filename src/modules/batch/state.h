// What the files of this folder share.
#pragma once

#include "engine/channel/frame.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "modules/batch/batch.h"
#include "modules/batch/meter.h"
#include "modules/batch/site.h"

enum { WEFT_PATTERNS = 8, WEFT_CENSUSES = 4, WEFT_LOADS = 4 };

// What one rank exchanges with another in a batch.
typedef struct {
    int64_t rank;
    uint64_t bytes;
} weft_portion;

typedef WEFT_ARRAY(weft_portion) weft_portions;

// The latest things that a receiver has told a sender: in the batch that has `bytes` from it, how
// long the receiver's adapter needs. Both ends keep the same copy.
typedef struct {
    struct weft_load {
        uint64_t bytes;
        double seconds;
    } entries[WEFT_LOADS];
    unsigned next;
} weft_loads;

typedef struct {
    weft_meter meter;
    const struct weft_pattern *pattern; // that the meter was last begun for
    weft_loads heard, told;
    uint32_t losses;      // its link's, when last read
    size_t place[2];      // in the sends, and the receives, that are being added up
    weft_chars gathering; // a memo from it
} weft_partner;

// This rank's part of a batch, with one portion for each peer on another host.
typedef struct weft_pattern {
    uint64_t key; // a hash of the portions and the module
    const weft_batcher *module;
    weft_portions sends, receives;
    weft_course course;   // from the leader
    uint64_t first, last; // the numbers of the latest run of batches that it has served
    uint64_t used;        // on its party's clock
    double caution;       // the share by which losses have taught `local` to go slower
    bool doubted;         // other patterns have come between, so other ranks' parts may differ
    bool unattended;      // last time, the program made no progress for much of the batch
} weft_pattern;

// One rank's part of a batch, as its leader knows it.
typedef struct {
    bool given;
    int host;     // in the fabric, or -1
    uint64_t key; // by which its rank knows it
    weft_portions sends;
    weft_course course;
} weft_row;

typedef struct {
    weft_row *rows; // by rank; NULL unless the census is open
    uint64_t number;
    int missing;
    bool in_rounds;
    bool outdated; // a rank has begun the step since it answered
    size_t portions;
} weft_census;

// Ranks whose batches are numbered alike and planned together: a communicator's, for its
// collectives; or the job's, for steps. The first of them leads.
typedef struct weft_batches {
    weft_list member;
    weft_comm *comm;     // NULL for steps
    weft_table table;    // of the modules for `comm`
    unsigned generation; // in which that was chosen
    weft_pattern patterns[WEFT_PATTERNS], *latest;
    uint64_t clock;
    double began, interval; // of the latest batch, and since the one before
    double seconds;         // that it should take
    bool watching;          // no progress has been made since it began
    bool stale;             // loads have changed since its meters were set

    // load.c
    WEFT_ARRAY(struct weft_mate) mates; // the other ranks on this host
    double own[2], shared[2];           // bytes sent and received: as told to the mates, and theirs

    // census.c
    double next_request;
    uint64_t asked[WEFT_CENSUSES]; // numbers, plus one, for which the leader awaits this rank's row
    unsigned asks;
    weft_census censuses[WEFT_CENSUSES];
    unsigned census_count;
} weft_batch_group;

extern const weft_batcher weft_batch_none;
extern weft_batch_group weft_steps;
extern weft_list weft_parties;

weft_partner *weft_partner_of(int peer);
weft_batch_group *weft_batch_group_of(weft_comm *comm);

static inline int weft_batch_group_size(const weft_batch_group *party) {
    return party->comm ? party->comm->size : weft_self.boot.size;
}

static inline int weft_batch_group_peer(const weft_batch_group *party, int64_t rank) {
    return party->comm ? weft_group_peer(party->comm->group, (int)rank) : (int)rank;
}

static inline weft_partner *weft_partner_in(const weft_batch_group *party, int64_t rank) {
    return weft_partner_of(weft_batch_group_peer(party, rank));
}

static inline bool weft_is_remote(int peer) {
    return weft_peers[peer].locality < WEFT_HOST;
}

// The module for a batch on `comm` whose largest message has `bytes`. Unless `by_default`, it is
// `none` where no rule names one.
const weft_batcher *weft_batcher_for(weft_comm *comm, size_t bytes, bool by_default);

// Adds to the portion for `rank`, and says whether it is new. One list of sends and one of receives
// may be in the making at a time.
bool weft_portions_add(weft_portions *portions, bool receives, int peer, int rank, uint64_t bytes);
double weft_portions_bytes(const weft_portions *portions);

// Makes the batch the party's latest, and returns its pattern.
weft_pattern *weft_pattern_enter(weft_batch_group *party, uint64_t number,
                                 const weft_batcher *module, const weft_portions *sends,
                                 const weft_portions *receives);

// Then, once its meters have begun: tells whoever should know, and sets them.
void weft_pattern_run(weft_batch_group *party);

// Sets anew those meters that still serve the party's latest pattern. Only at its `outset` may
// a meter be found needless: news that comes later may soon be followed by more.
void weft_pattern_steer(weft_batch_group *party, bool outset);

// A poller for one turn, which serves all the parties that are `stale` or `watching`.
bool weft_patterns_review(void);

typedef enum {
    WEFT_MEMO_LOAD,    // receiver to sender: a weft_load
    WEFT_MEMO_SHARE,   // to the ranks of the same host: the bytes that this one sends and receives
    WEFT_MEMO_REQUEST, // to the leader: this batch needs a plan
    WEFT_MEMO_ASK,     // leader to all: what do you send in it?
    WEFT_MEMO_ROW,     // back: the portions
    WEFT_MEMO_PLAN,    // leader to each: its course
    WEFT_MEMOS
} weft_memo_kind;

// Its body follows it.
typedef struct {
    uint64_t number, key;
    int32_t rank, host, in_rounds; // `rank` is its sender's
    uint32_t bytes;                // of the body
} weft_memo;

// A memo to this process is heard at once.
typedef void weft_memo_handler(weft_batch_group *party, const weft_memo *memo);
weft_memo_handler weft_hear_load, weft_hear_share, weft_hear_request, weft_hear_ask, weft_hear_row,
    weft_hear_plan;

void weft_memo_send(weft_batch_group *party, int rank, weft_memo_kind kind, weft_memo memo,
                    const void *body);
weft_frame_handler weft_memo_arrived;

// Finds the mates anew, and forgets what has passed between them.
void weft_load_reset(weft_batch_group *party);

// Tells those who need it of this rank's load, if that is news to them.
void weft_load_share(weft_batch_group *party, const weft_pattern *pattern);
void weft_load_tell(weft_batch_group *party, const weft_portions *receives);

// Reads the links' losses; and if the pattern is `over`, blames it for those since the last time.
void weft_load_learn(const weft_batch_group *party, weft_pattern *pattern, bool over);

// How long `local` makes a send last, when this rank sends `total`; and whether that takes its
// receiver's load into account.
double weft_load_seconds(const weft_batch_group *party, const weft_portion *send, double total,
                         bool *heard);

// Answers the leader if it has asked about the latest batch, or asks it for a plan.
void weft_census_join(weft_batch_group *party);
void weft_census_clear(weft_batch_group *party);

// Fills in the course of each rank's row, in the order of its sends. Fails if a pair has no route.
int weft_plan_courses(weft_row *rows, int ranks, bool in_rounds);

void weft_step_watch(weft_channel *channel, weft_comm *comm, size_t bytes);
void weft_steps_stop(void);
