// What the files of this folder share. engine/coll/batch.h says what a batch is.
//
// The modules:
//   batchers.c    all but `learned`, and the default
//   plan.c        the plans of `paced` and `rounds`, made with src/flow
//   learn.c       `learned`, which watches the links through delivery.c
// The driver:
//   state.c       its start and end, and what it keeps for each peer and communicator
//   collective.c  finds a collective's batch
//   sends.c       finds a batch of sends
//   pattern.c     remembers batches, and sets the meters for one
//   load.c        what ranks tell each other about their adapters
//   gather.c      a leader gathers a batch, and hands out the plan
//   meter.c       holds a channel's payload to its course
//   message.c     carries the control messages of load.c, gather.c and learn.c
#pragma once

#include "base/array.h"
#include "base/list.h"
#include "engine/channel/frame.h"
#include "engine/coll/batch.h"
#include "engine/coll/collective.h"
#include "engine/coll/schedule.h"
#include "engine/core/identity.h"
#include "engine/core/request.h"
#include "engine/core/slot.h"
#include "engine/peer/group.h"
#include "engine/peer/peer.h"
#include "engine/peer/site.h"
#include "engine/peer/tree.h"
#include "modules/batch/meter.h"

enum { WEFT_PATTERNS = 8, WEFT_GATHERS = 4, WEFT_LOADS = 4 };

// The latest things that a receiver has told a sender: in the batch that has `bytes` from it, how
// long the receiver's adapter needs, and the `total` of bytes that the receiver itself gets. Both
// ends keep the same copy.
typedef struct {
    struct weft_load {
        uint64_t bytes;
        double seconds, total;
    } entries[WEFT_LOADS];
    unsigned next;
} weft_loads;

// What is kept for a peer.
typedef struct {
    weft_meter meter;
    const struct weft_pattern *pattern; // that the meter was last begun for
    weft_loads heard, told;
    uint32_t packets, lost; // its link's, when last read
    size_t place[2];        // in the sends, and the receives, that are being added up
    weft_chars arriving;    // the start of a control message from it
} weft_partner;

// This rank's part of a batch, with one portion for each peer on another host.
typedef struct weft_pattern {
    uint64_t key; // a hash of the portions and the module
    const weft_batcher *module;
    weft_portions sends, receives;
    weft_course course;   // from the leader
    uint64_t first, last; // the numbers of the latest run of batches that it has served
    uint64_t used;        // on its group's clock
    double caution;       // the share by which losses have taught this rank to go slower
    bool doubted;         // other patterns have come between, so other ranks' parts may differ
    bool unattended;      // last time, the program made no progress for much of the batch
} weft_pattern;

// A batch that its leader is gathering.
typedef struct {
    weft_batch_row *rows; // by rank; NULL unless the gather is open
    struct weft_row_source {
        bool answered;
        uint64_t key; // by which the rank knows its pattern
    } * sources;      // by rank
    const weft_batcher *module;
    uint64_t number;
    int missing;
    bool outdated; // a rank has begun its batch of sends since it answered
    size_t portions;
} weft_batch_gather;

// Bytes that pass through a host's adapter in a batch.
typedef struct {
    double sent, received;
} weft_adapter_bytes;

// Ranks whose batches are numbered alike and planned together: a communicator's, for its
// collectives; or the job's, for batches of sends. The first of them leads.
typedef struct weft_batches {
    weft_list member;
    weft_comm *comm;     // NULL in the job's group
    weft_table table;    // of the modules for `comm`
    unsigned generation; // in which that was chosen
    weft_pattern patterns[WEFT_PATTERNS], *latest;
    uint64_t clock;
    double began, interval; // of the latest batch, and since the one before
    double seconds;         // that it should take
    bool watching;          // no progress has been made since it began
    bool stale;             // loads have changed since its meters were set

    // load.c
    WEFT_ARRAY(struct weft_host_neighbour) neighbours; // in a tree of this host's ranks
    weft_adapter_bytes own, others; // this rank's, and those of the host's other ranks

    // gather.c
    double next_request;
    uint64_t asked[WEFT_GATHERS]; // numbers, plus one, for which the leader awaits this rank's row
    unsigned asks;
    weft_batch_gather gathers[WEFT_GATHERS];
    unsigned gather_count;
} weft_batch_group;

// batchers.c and plan.c

extern const weft_batcher weft_batch_none;
const weft_module *weft_batch_default(void);
weft_batch_default_choice weft_batch_default_shown(void); // `none` while `learned` does nothing

// They fail if a pair has no route.
int weft_plan_paced(weft_batch_row *rows, int ranks, bool together);
int weft_plan_rounds(weft_batch_row *rows, int ranks, bool together);

// learn.c

extern const weft_batcher weft_batch_learned;

// Whether a batch that has `learned` is to be treated as one. If not, it is left alone.
bool weft_learner_takes_batch(void);

// At the start of such a batch: first on the group's one before it, and then for the new one.
void weft_learner_judges_batch(const weft_batch_group *group, double lost_share);
void weft_learner_begins_batch(void);

// Once the new one's meters are set, with the time that it would take.
void weft_learner_checks_length(double seconds);

bool weft_learner_is_pacing(void);
void weft_learner_relocate(void);

// state.c

extern weft_batch_group weft_job_batch_group;
extern weft_list weft_batch_groups;

weft_partner *weft_partner_of(int peer);
weft_batch_group *weft_batch_group_of(weft_comm *comm);

static inline int weft_batch_group_size(const weft_batch_group *group) {
    return group->comm ? group->comm->size : weft_self.boot.size;
}

static inline int weft_batch_group_rank(const weft_batch_group *group) {
    return group->comm ? group->comm->rank : weft_self.boot.rank;
}

static inline int weft_batch_group_peer(const weft_batch_group *group, int64_t rank) {
    return group->comm ? weft_group_peer(group->comm->group, (int)rank) : (int)rank;
}

// The leader is its root, so a rank's node is its rank.
static inline weft_tree weft_batch_group_tree(const weft_batch_group *group) {
    return weft_tree_of(weft_batch_group_rank(group), 0, weft_batch_group_size(group),
                        WEFT_BINOMIAL);
}

static inline weft_partner *weft_partner_in(const weft_batch_group *group, int64_t rank) {
    return weft_partner_of(weft_batch_group_peer(group, rank));
}

static inline bool weft_is_remote(int peer) {
    return weft_peers[peer].locality < WEFT_HOST;
}

// The module for a batch on `comm` whose largest message has `bytes`. Where no rule names one, a
// default that comes from settings holds only `by_default`. `none` also stands for any module that
// holds nothing back.
const weft_batcher *weft_batcher_for(weft_comm *comm, size_t bytes, bool by_default);

// collective.c and sends.c

bool weft_batch_list_collective(weft_schedule *schedule, const weft_call *call);

void weft_sends_watch(weft_channel *channel, weft_comm *comm, size_t bytes);
void weft_sends_startall_begins(void);
void weft_sends_startall_ends(void);
void weft_sends_waitall_finished(const weft_request *request);
void weft_sends_waitall_ends(void);
void weft_sends_stop(void);

// pattern.c

// Adds to the portion for `rank`, and says whether it is new. One list of sends and one of receives
// may be in the making at a time.
bool weft_portions_add(weft_portions *portions, bool receives, int peer, int rank, uint64_t bytes);
double weft_portions_bytes(const weft_portions *portions);

// Makes the batch the group's latest, and returns its pattern.
weft_pattern *weft_pattern_enter(weft_batch_group *group, uint64_t number,
                                 const weft_batcher *module, const weft_portions *sends,
                                 const weft_portions *receives);

// Then, once its meters have begun: tells whoever should know, and sets them.
void weft_pattern_run(weft_batch_group *group);

// Sets anew those meters that still serve the group's latest pattern. Only at its `outset` may
// a meter be found needless: news that comes later may soon be followed by more.
void weft_pattern_steer(weft_batch_group *group, bool outset);

// Has every group set its meters anew, in the next turn of progress.
void weft_patterns_outdate(void);

// A poller for one turn, which serves all the groups that are `stale` or `watching`.
bool weft_patterns_review(void);

// message.c

typedef enum {
    WEFT_BATCH_LOAD,    // receiver to sender: a weft_load
    WEFT_BATCH_SHARE,   // to a neighbour on the host: the weft_adapter_bytes on this side of it
    WEFT_BATCH_REQUEST, // to the leader: this batch needs a plan
    WEFT_BATCH_ASK,     // down the tree: what do you send in it?
    WEFT_BATCH_ROW,     // to the leader: the portions
    WEFT_BATCH_PLAN,    // leader to each: its course
    WEFT_BATCH_VERDICT, // to a neighbour in the job's tree: how `learned` should pace
    WEFT_BATCH_MESSAGES
} weft_batch_message_kind;

// The header of a control message. Its body follows it.
typedef struct {
    uint64_t number, key;
    int32_t source, destination; // ranks
    int32_t host;
    uint16_t kind;
    uint16_t module; // a position in the slot
    uint64_t bytes;  // of the body
} weft_batch_message;

typedef void weft_batch_handler(weft_batch_group *group, const weft_batch_message *message);
weft_batch_handler weft_hear_load, weft_hear_share, weft_hear_request, weft_hear_ask, weft_hear_row,
    weft_hear_plan, weft_hear_verdict;

// Sends straight to `rank`; or for the kinds that pass between the leader and any rank, along the
// group's tree. A message to this process is heard at once.
void weft_batch_send(weft_batch_group *group, int rank, weft_batch_message header,
                     const void *body);

// load.c

// Finds the neighbours anew, and forgets what has passed between them.
void weft_load_reset(weft_batch_group *group);

// Tells those who need it of this rank's load, if that is news to them.
void weft_load_share(weft_batch_group *group, const weft_pattern *pattern);
void weft_load_tell(weft_batch_group *group, const weft_portions *receives);

// Reads the links' losses; and if the pattern is `over`, blames it for those since the last time.
void weft_load_learn(const weft_batch_group *group, weft_pattern *pattern, bool over);

// How long the busier of a send's two adapters needs, when this rank sends `total`; and whether
// that takes its receiver's load into account. For `learned`, whose rate is that of one rank, it is
// the time that this rank's adapter would need for the busier rank's own bytes.
double weft_load_seconds(const weft_batch_group *group, const weft_portion *send, double total,
                         bool *heard);

// gather.c

// Answers the leader if it has asked about the latest batch, or asks it for a plan.
void weft_gather_join(weft_batch_group *group);
void weft_gathers_clear(weft_batch_group *group);
