// Rules, and the text that they are written in (docs/policy.md):
//
//     SLOT = MODULE [when FACT OPERATOR VALUE [and FACT OPERATOR VALUE]...]
//
// Nothing here needs a running job, only registered modules, so commands check a policy with the
// same code that ranks read it with.
#pragma once

#include "base/array.h"
#include "base/base.h"
#include "engine/core/slot.h"

// What a slot belongs to, which decides the facts that its rules can see.
typedef enum {
    WEFT_OF_MESSAGE = 1 << 0, // protocol and filter
    WEFT_OF_CHANNEL = 1 << 1,
    WEFT_OF_COMMUNICATOR = 1 << 2,
    WEFT_OF_WINDOW = 1 << 3,
    WEFT_OF_PROCESS = 1 << 4,
} weft_scope;

weft_scope weft_slot_scope(const weft_slot *slot);

#define WEFT_ALL_SLOTS (~(weft_slot_set)0)
weft_slot_set weft_slots_of(unsigned scopes);

// A slot's place among weft_collective_slots, or -1.
int weft_slot_collective(const weft_slot *slot);

// Whether it takes `auto`.
bool weft_slot_tunable(const weft_slot *slot);

typedef enum {
    WEFT_FACT_PREPOSTED, // the observations come first
    WEFT_FACT_DEPTH,
    WEFT_FACT_LOSS,
    WEFT_FACT_COMPRESSIBILITY,
    WEFT_OBSERVATIONS,
    WEFT_FACT_BYTES = WEFT_OBSERVATIONS,
    WEFT_FACT_RANKS,
    WEFT_FACT_LOCALITY,
    WEFT_FACT_CLASS,
    WEFT_FACT_PHASE,
    WEFT_FACT_COMMUNICATOR,
    WEFT_FACT_TRANSPORT,
    WEFT_FACT_LOCAL_TRANSPORT,
    WEFT_FACT_ADAPTERS,
    WEFT_FACT_LEVEL,
    WEFT_FACT_DOMAINS,
    WEFT_FACT_CROWDED,
    WEFT_FACTS
} weft_fact;

enum { WEFT_CLASSES = 4 };
extern const char *const weft_class_names[WEFT_CLASSES];

// An operator is the set of outcomes that it accepts: <= is WEFT_LESS | WEFT_EQUAL.
enum { WEFT_LESS = 1, WEFT_EQUAL = 2, WEFT_MORE = 4 };

typedef struct {
    uint8_t fact, accepts;
    double number; // a locality counts up from `self`; a level or a class is its position
    char *word;    // for facts that are names; otherwise NULL
} weft_condition;

// Words that stand where a module would. The second takes back an earlier change of its slot.
extern const weft_module weft_auto, weft_default;

// What the right side of a rule names.
typedef struct {
    const weft_module *module, *also;
} weft_pick;

typedef struct {
    const weft_slot *slot;
    weft_pick pick;
    size_t least, most; // from the conditions on `bytes`, which are not kept in `conditions`
    int condition_count;
    weft_condition *conditions;
    const char *reason; // where it was written, and how (control/policy/reason.h)
    const char *text;   // the end of that, from the module on
} weft_rule;

typedef struct {
    int count;
    weft_rule *rules;
    weft_slot_set named, ruled;       // the slots that have rules, and rules other than `default`
    weft_slot_set automatic;          // those that have `auto`
    weft_slot_set seeing[WEFT_FACTS]; // those whose rules ask about each fact
    int skipped;                      // built-in rules that name something which this build lacks
} weft_policy;

enum { WEFT_POLICY_MEBIBYTES = 1 }; // the longest policy file

extern const char weft_default_policy[], weft_reproducible_policy[];

typedef enum {
    WEFT_FROM_FILE,
    WEFT_FROM_BUILD,  // a rule that cannot be read is skipped
    WEFT_FROM_CHANGE, // `default` is a module, and a text of one line has no line number
} weft_origin;

// These add rules behind those already there. Messages begin with `source` and the line.
int weft_policy_parse(weft_policy *policy, const char *text, const char *source,
                      weft_origin origin);
int weft_policy_read(weft_policy *policy, const char *path);
int weft_policy_add_settings(weft_policy *policy); // each WEFT_<SLOT>, then WEFT_POLICY

// Fails if the rules pair a transport that may lose frames with a reliability module that does not
// make up for it. The chooser would silently overrule one of them.
int weft_policy_check(const weft_policy *policy);

// Loads what the modules of these rules need.
int weft_policy_prepare(const weft_policy *policy);

void weft_policy_clear(weft_policy *policy);
#define WEFT_SCOPED_POLICY WEFT_FREED_BY(weft_policy_clear) weft_policy

// Equal for policies that choose alike, wherever they were read from and however they are spelled.
uint64_t weft_policy_hash(const weft_policy *policy);

// Equal for processes that have the same modules in the same places.
uint64_t weft_modules_hash(void);

// Reads one line, which has no comment, and single spaces for blanks.
int weft_rule_parse(const char *cursor, weft_origin origin, weft_rule *rule);

// The two sides of a rule. Each fails with the nearest valid word.
int weft_slot_parse(const char *name, const weft_slot **slot);
int weft_pick_parse(const weft_slot *slot, const char *text, weft_pick *pick);
