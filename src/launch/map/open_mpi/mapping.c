// Open MPI's first step: which host, and which object there, each process is mapped to.
#include "launch/map/open_mpi/attempt.h"

typedef struct {
    weft_attempt *attempt;
    const weft_open_mpi_rules *rules;
    int program;
    weft_nodes *nodes;
    int left; // how many processes are still wanted
} mapper;

#define each_node(node, self)                                                                      \
    for (weft_node *node = (self)->nodes->items;                                                   \
         (self)->left && node < (self)->nodes->items + (self)->nodes->count; node++)

static int object_count(const mapper *self, const weft_node *node) {
    return weft_object_count(node->machine, self->rules->map_kind);
}

static bool has_free_slot(const weft_node *node) {
    return node->used < node->slots;
}

// Maps a process to the object, if its host and the object have room for one.
static int try_object(mapper *self, weft_node *node, int object) {
    if (node->most_slots && node->used >= node->most_slots)
        return WEFT_OK;
    weft_process process = {self->program, node->host, (int)(node - self->nodes->items),
                            self->rules->map_kind, .object = object};
    bool is_full = false;
    WEFT_TRY(weft_bind_process(self->attempt, node, &process, &is_full));
    if (is_full)
        return WEFT_OK;
    self->attempt->oversubscribed |= !has_free_slot(node);
    node->used++;
    self->left--;
    WEFT_PUSH(self->attempt->processes, process);
    return WEFT_OK;
}

// A host's processes go round its objects.
static int try_node(mapper *self, weft_node *node) {
    int objects = object_count(self, node), left = self->left;
    for (int tried = 0; tried < objects && self->left == left; tried++) {
        int object = node->next_object;
        node->next_object = (object + 1) % objects;
        WEFT_TRY(try_object(self, node, object));
    }
    return WEFT_OK;
}

static int fill_slots(mapper *self) {
    each_node (node, self) {
        for (int before = -1; self->left && self->left != before && has_free_slot(node);) {
            before = self->left;
            WEFT_TRY(try_node(self, node));
        }
    }
    return WEFT_OK;
}

// In each round a host takes one process, or with SPAN one for each of its objects.
static int go_round(mapper *self, bool within_slots) {
    for (int before = -1; self->left && self->left != before;) {
        before = self->left;
        each_node (node, self) {
            int share = self->rules->span ? object_count(self, node) : 1;
            for (int i = 0; i < share && self->left && (!within_slots || has_free_slot(node)); i++)
                WEFT_TRY(try_node(self, node));
        }
    }
    return WEFT_OK;
}

static int fill_object(mapper *self, weft_node *node, int object) {
    const weft_open_mpi_rules *rules = self->rules;
    bool stops_at_slots = rules->version_5 && !rules->oversubscribe;
    for (int i = 0; i < rules->per_object && self->left; i++) {
        if (stops_at_slots && !has_free_slot(node))
            break;
        int before = self->left;
        WEFT_TRY(try_object(self, node, object));
        if (self->left == before)
            return weft_fail(WEFT_ERR_INPUT, "there is no room for %d ranks%s on each %s of %s",
                             rules->per_object, rules->cpus_per_rank ? " with that many CPUs" : "",
                             weft_object_name(rules->map_kind),
                             weft_node_name(self->attempt, node));
    }
    return WEFT_OK;
}

// A host whose slots an earlier program has filled is passed over, and in version 5 so is an object
// that it has left too small.
static int follow_pattern(mapper *self) {
    const weft_open_mpi_rules *rules = self->rules;
    bool may_pass_over = rules->version_5 && self->program > 0 && !rules->overload;
    each_node (node, self) {
        if (!has_free_slot(node) && !rules->oversubscribe)
            continue;
        for (int object = 0; object < object_count(self, node); object++) {
            if (!may_pass_over || !weft_is_crowded(self->attempt, node, object, rules->per_object))
                WEFT_TRY(fill_object(self, node, object));
        }
    }
    return WEFT_OK;
}

static int64_t free_slots(const mapper *self) {
    int64_t count = 0;
    each_node (node, self)
        count += WEFT_MAX(node->slots - node->used, 0);
    return count;
}

static int map_by_rules(mapper *self) {
    const weft_open_mpi_rules *rules = self->rules;
    if (rules->mapper == WEFT_MAP_PATTERN)
        return follow_pattern(self);
    bool too_many = self->left > free_slots(self);
    if (too_many && !rules->oversubscribe)
        return weft_fail(WEFT_ERR_INPUT, "%d ranks need more than the %d free slots of the hosts",
                         self->left, (int)free_slots(self));
    if (rules->span && !rules->version_5)
        return go_round(self, false);
    if (rules->span || rules->mapper == WEFT_MAP_NODE)
        return go_round(self, !too_many);
    WEFT_TRY(fill_slots(self));
    return too_many ? go_round(self, false) : WEFT_OK;
}

// Version 5 begins each program at a host's first object, where version 4 goes on.
static int prepare_node(const mapper *self, weft_node *node) {
    int kind = self->rules->map_kind;
    if (self->rules->version_5)
        node->next_object = 0;
    if (kind == WEFT_PART_HOST || (node->machine->unknown && kind >= WEFT_PART_CORE))
        return WEFT_OK;
    return weft_layout_need(self->attempt->layout, node->host, kind);
}

int weft_map_program(weft_attempt *attempt, int program, weft_nodes *nodes, int wanted,
                     bool may_fall_short) {
    mapper self = {attempt, &attempt->rules, program, nodes, wanted};
    each_node (node, &self)
        WEFT_TRY(prepare_node(&self, node));
    WEFT_TRY(map_by_rules(&self));
    const weft_open_mpi_rules *rules = self.rules;
    bool ignores_slots = rules->span && !rules->version_5 && !rules->no_oversubscribe;
    if (attempt->oversubscribed && !rules->oversubscribe && !ignores_slots)
        return weft_fail(WEFT_ERR_INPUT, "the mapping puts more ranks on a host than it has slots");
    if (!self.left || (may_fall_short && self.left < wanted))
        return WEFT_OK;
    const char *limit = attempt->rules.mapper == WEFT_MAP_PATTERN
                            ? "the ranks on each host or object"
                            : "the hosts' max_slots or the CPUs to bind to";
    return weft_fail(WEFT_ERR_INPUT, "%s allow %d ranks, and %d are asked for", limit,
                     wanted - self.left, wanted);
}
