// Slots, the modules that can fill them, and how one is chosen.
//
// Each slot's interface is a struct that begins with a weft_module. The engine never decides
// between modules by itself: it describes a situation, the chooser answers with a table, and the
// first entry that covers the size and can serve is used.
#pragma once

#include "base/base.h"
#include "base/error.h"

typedef struct weft_channel weft_channel;
typedef struct weft_comm weft_comm;

// How far away a peer is. Zeroed memory reads as remote.
typedef enum { WEFT_REMOTE, WEFT_SWITCH, WEFT_HOST, WEFT_SELF, WEFT_LOCALITIES } weft_locality;

// What a module needs of its surroundings, or provides to the modules above it.
enum {
    WEFT_SAME_PROCESS = 1 << 0,
    WEFT_SAME_HOST = 1 << 1,
    WEFT_RELIABLE = 1 << 2,   // frames arrive once and in order
    WEFT_PACKETS = 1 << 3,    // it can carry the packets of `retransmit`
    WEFT_STATIONARY = 1 << 4, // no rank can move, so a key to a peer's memory stays good
};

typedef struct {
    const char *name;
    const char *summary;
    unsigned needs, provides;
} weft_module;

enum { WEFT_SLOT_MODULES = 15, WEFT_SLOTS = 48 };

typedef uint64_t weft_slot_set; // with a bit for each position in weft_slots

// Modules are added in the same order on every rank, so a module's position names it on the wire.
typedef struct {
    const char *name;
    _Atomic int count; // raised after its module is stored, since control's threads read both
    const weft_module *modules[WEFT_SLOT_MODULES];
    weft_slot_set bit;
} weft_slot;

// Every slot that has a module, in order of first use.
extern weft_slot *weft_slots[WEFT_SLOTS];
extern int weft_slot_count;

// Fails if the name is taken or the slot is full.
int weft_slot_add(weft_slot *slot, const weft_module *module);

// By name in any letter case; NULL if there is none.
const weft_module *weft_module_named(const weft_slot *slot, const char *name);

int weft_module_position(const weft_slot *slot, const weft_module *module);

// What a locality provides.
unsigned weft_locality_provides(weft_locality locality);
extern const char *const weft_locality_names[WEFT_LOCALITIES];

typedef struct {
    weft_locality locality;      // of the peer; for a communicator, of its two farthest ranks
    const weft_channel *channel; // or NULL
    const weft_comm *comm;       // or NULL
    int ranks;                   // if only some of its ranks take part, how many; otherwise zero
} weft_situation;

typedef struct {
    size_t least, most; // the sizes that it covers, inclusive
    const weft_module *module;
    const weft_module *also; // a second filter, applied after the first; otherwise NULL
    const char *reason;      // which rule said so; valid until the rules next change
} weft_choice;

typedef struct {
    int count;
    bool shared; // see weft_table_share
    weft_choice *choices;
} weft_table;

// Replaces a table, which may be zeroed, with the chooser's answer. The slot's own modules follow
// in order and cover every size, so that some entry can always serve.
void weft_table_fill(weft_table *table, const weft_slot *slot, const weft_situation *situation);
void weft_table_add(weft_table *table, weft_choice choice);
void weft_table_clear(weft_table *table);

// Lets a table that will only be read and cleared share its memory with all that equal it, as those
// of most channels do. It and the clearing need the engine's lock.
void weft_table_share(weft_table *table);

// Declares a table that is cleared when it goes out of scope. Initialise it.
#define WEFT_SCOPED_TABLE WEFT_FREED_BY(weft_table_clear) weft_table

static inline bool weft_choice_covers(const weft_choice *choice, size_t bytes) {
    return bytes >= choice->least && bytes <= choice->most;
}

// For slots that do not depend on size: the first choice whose needs are among `provided`. Its
// module is NULL if there is none.
weft_choice weft_choose(const weft_slot *slot, const weft_situation *situation, unsigned provided);
