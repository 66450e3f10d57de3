// What a job's agents say to each other. They are numbered, and mpiexec's own, the root, is 0.
#pragma once

#include "base/array.h"
#include "base/words.h"

enum { WEFT_ROOT_AGENT = 0, WEFT_ALL_AGENTS = -1 };

typedef enum {
    // To the parent, and no further.
    WEFT_TREE_JOIN,    // the first word on a connection
    WEFT_TREE_PUT,     // a key and its value
    WEFT_TREE_GET,     // a key
    WEFT_TREE_ENTERED, // `number` more ranks are in the barrier
    WEFT_TREE_DONE,    // the last word: all at and below this agent has ended

    // To a child, and no further.
    WEFT_TREE_SETUP,    // answers a JOIN with what all hosts need to know (setup.h)
    WEFT_TREE_REDIRECT, // or with the address of another parent
    WEFT_TREE_VALUE,    // a key, and its value if it has one

    // Reports, which go from `agent` up to the root.
    WEFT_REPORT_READY,       // the agent's address, and then its weft_machine_describe
    WEFT_REPORT_LOGIN_ENDED, // that for agent `number`, with the status in `flags`, and its output
    WEFT_REPORT_LOST,        // agent `number`, and how
    WEFT_REPORT_FAILED,      // the job cannot go on: mpiexec's status in `number`, and why
    WEFT_REPORT_SIGNALLED,   // the agent has got signal `number`
    WEFT_REPORT_OUTPUT,      // of `rank`, on stream `number`
    WEFT_REPORT_INPUT_TAKEN, // more may come
    WEFT_REPORT_EXITED,      // `rank`, with waitpid's status in `number`, and weft_exit_flags
    WEFT_REPORT_ABORTED,     // `rank` wants the job ended with status `number`
    WEFT_REPORT_STUCK,       // a rank waits in a barrier that cannot be passed

    // Reports of moves. `number` is that of a caller's call (boot/agent.h), but in the last.
    WEFT_REPORT_ADOPT,     // `rank` is to move: the host, and then the invitation for a shim there
    WEFT_REPORT_HUNG_UP,   // the caller no longer waits
    WEFT_REPORT_FLUSHED,   // all of the caller's output has gone before this
    WEFT_REPORT_ARRIVED,   // `rank` runs here
    WEFT_REPORT_SHIM_GONE, // that of adoption `number`, and why

    // Orders, which go from the root down to `agent`, or to all.
    WEFT_ORDER_LOG_IN,  // start agent `number` on the host that is named
    WEFT_ORDER_START,   // start `number` ranks (ranks.h)
    WEFT_ORDER_SIGNAL,  // give the ranks signal `number`
    WEFT_ORDER_INPUT,   // for the rank that reads it; no bytes are its end
    WEFT_ORDER_CREDIT,  // `number` bytes of output are taken; `flags` has 1 << each broken stream
    WEFT_ORDER_RELEASE, // all ranks are in the barrier
    WEFT_ORDER_ABSENT,  // a rank has gone, so no barrier can be passed any more
    WEFT_ORDER_FINISH,  // `number` is a weft_finish
    WEFT_ORDER_START_SHIM, // for `rank`, as adoption `number`, with this invitation
    WEFT_ORDER_ANSWER,     // to call `number`: a kind of error in `flags`, and its text
} weft_tree_kind;

// What becomes of the processes that are left when an agent finishes.
typedef enum {
    WEFT_NOT_FINISHING,
    WEFT_FINISH_WELL, // those that hold a rank's output get a moment, and others are left alone
    WEFT_FINISH_PATIENTLY, // all are killed, once those in the ranks' process groups have ended
    WEFT_FINISH_NOW,       // all are killed
} weft_finish;

// What comes before `payload` travels as it is, and then the payload.
typedef struct {
    int32_t kind, agent, rank, number, flags;
    uint32_t bytes;
    const char *payload;
} weft_tree_message;

// For a message's initializer.
#define WEFT_WITH_TEXT(text) .payload = (text), .bytes = (uint32_t)strlen(text) + 1
#define WEFT_WITH_PACKED(chars) .payload = (chars).items, .bytes = (uint32_t)(chars).count

// A payload of several parts is unpacked in the order in which it was packed. A text may be NULL.
void weft_pack_text(weft_chars *packed, const char *text);
void weft_pack_number(weft_chars *packed, int64_t number);
void weft_pack_words(weft_chars *packed, const weft_words *words);

// These advance the cursor. Texts and words point into the payload.
const char *weft_unpack_text(const char **cursor);
int64_t weft_unpack_number(const char **cursor);
weft_words weft_unpack_words(const char **cursor);
