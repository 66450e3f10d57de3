#include "flow/files/listing.h"

#include <ctype.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"

// A suspended job comes back to its hosts.
static const char holding_states[] =
    "R|RUNNING|CG|COMPLETING|CF|CONFIGURING|S|SUSPENDED|ST|STOPPED|SI|SIGNALING|SO|STAGE_OUT|RS|"
    "RESIZING|POWER_UP_NODE|UPDATE_DB";
static const char other_job_states[] =
    "PD|PENDING|CD|COMPLETED|CA|CANCELLED|F|FAILED|TO|TIMEOUT|NF|NODE_FAIL|PR|PREEMPTED|BF|"
    "BOOT_FAIL|DL|DEADLINE|OOM|OUT_OF_MEMORY|OUT_OF_ME|RD|RESV_DEL_HOLD|RF|REQUEUE_FED|RH|"
    "REQUEUE_HOLD|RQ|REQUEUED|RV|REVOKED|SE|SPECIAL_EXIT|LF|LAUNCH_FAILED|RECONFIG_FAIL|EXPEDITING";
static const char node_states[] =
    "idle|alloc|allocated|mix|mixed|comp|completing|down|drain|drained|draining|drng|fail|failg|"
    "failing|futr|future|inval|invalid|maint|boot|reboot|reboot_issued|reboot_requested|npc|"
    "perfctrs|plnd|planned|pow_dn|power_down|pow_up|power_up|powered_down|powering_down|powering_"
    "up|"
    "resv|reserved|block|blocked|unk|unknown|error|cloud|n/a";

// A column's width may cut a state short: `squeue --long` prints COMPLETI.
static bool is_among(const char *word, const char *states, const char *ends) {
    enum { SHORTEST_CUT = 4 };
    if (weft_find_choice(word, states, ends) >= 0)
        return true;
    WEFT_SCOPED char *beginning = weft_format("|%s", word);
    return strlen(word) >= SHORTEST_CUT && strcasestr(states, beginning);
}

bool weft_is_job_state(const char *word) {
    return is_among(word, holding_states, "+ ") || is_among(word, other_job_states, "+ ");
}

bool weft_is_node_state(const char *word) {
    return is_among(word, node_states, "*~#!%$@^-+");
}

// A flag such as COMPLETING may follow the state in which a job ended.
static bool holds_hosts(const char *state) {
    return is_among(state, holding_states, "+ ") || strcasestr(state, "+COMPLETING");
}

// Slurm starts jobs on an idle node that saves power, but on none with another mark or flag.
// UP is the state of its partition.
static bool is_idle(const char *state) {
    static const char harmless[] = "CLOUD|DYNAMIC|DYNAMIC_NORM|DYNAMIC_FUTURE|POWER|POWERED_DOWN|"
                                   "POWERING_UP|POWER_UP|UP";
    if (!weft_begins_with(state, "idle"))
        return false;
    state += strlen("idle");
    for (state += strspn(state, "~#"); *state == '+'; state += strcspn(state, "+")) {
        if (weft_find_choice(++state, harmless, "+") < 0)
            return false;
    }
    return !*state;
}

static const char *class_in_comment(const char *comment) {
    if (comment && strstr(comment, "weft:sensitive"))
        return "sensitive";
    return comment && strstr(comment, "weft:insensitive") ? "insensitive" : NULL;
}

static char *copy_if_given(const char *text) {
    return text && *text ? weft_copy_text(text) : NULL;
}

// A job that waits has the reason, in brackets, in place of its hosts.
void weft_listing_add(weft_listing *listing, int line, weft_listing_fields fields) {
    if (!fields.hosts || *fields.hosts == '(' ||
        weft_word_among(fields.hosts, "|n/a|None|None assigned|nan"))
        return;
    bool of_jobs = listing->kind == WEFT_JOB_LISTING;
    bool counts = !fields.state || (of_jobs ? holds_hosts(fields.state) : is_idle(fields.state));
    bool paused = of_jobs && fields.state && !is_among(fields.state, "R|RUNNING", "+ ");
    const char *class = fields.class ?: class_in_comment(fields.comment);
    WEFT_PUSH(listing->rows,
              (weft_listing_row){line, copy_if_given(fields.id), weft_copy_text(fields.hosts),
                                 copy_if_given(class), counts, paused});
}

// The first value of a key among KEY=VALUE words, or NULL. The caller frees it.
static char *find_value(const char *record, const char *key, const char *ends) {
    for (const char *at = record; (at = strstr(at, key)); at++) {
        if (at != record && !isspace((unsigned char)at[-1]))
            continue;
        at += strlen(key);
        return weft_format("%.*s", (int)strcspn(at, ends), at);
    }
    return NULL;
}

static void add_record(weft_listing *listing, int line, const char *record) {
    bool of_jobs = listing->kind == WEFT_JOB_LISTING;
    WEFT_SCOPED char *id = find_value(record, "JobId=", " \n");
    WEFT_SCOPED char *hosts = find_value(record, of_jobs ? "NodeList=" : "NodeName=", " \n");
    WEFT_SCOPED char *state = find_value(record, of_jobs ? "JobState=" : "State=", " \n");
    WEFT_SCOPED char *comment = find_value(record, "Comment=", "\n");
    listing->stateless |= !of_jobs && !state;
    weft_listing_add(listing, line, (weft_listing_fields){id, hosts, state, .comment = comment});
}

// A record runs from the line that names its job or node up to the next such line.
static void read_records(weft_text *text, weft_listing *listing) {
    const char *opening = listing->kind == WEFT_JOB_LISTING ? "JobId=" : "NodeName=";
    WEFT_SCOPED weft_chars record = {0};
    for (int first_line = 0;;) {
        char *line = weft_text_line(text);
        bool opens = line && weft_begins_with(line, opening);
        if (first_line && (opens || !line)) {
            WEFT_PUSH(record, 0);
            add_record(listing, first_line, record.items);
        }
        if (!line)
            return;
        if (opens) {
            first_line = text->line;
            record.count = 0;
        }
        WEFT_EXTEND(record, line, strlen(line));
        WEFT_PUSH(record, '\n');
    }
}

// Appends a string, or those of a list, each after a separator if anything is before it.
static void append_strings(weft_chars *joined, const json_t *value, char separator) {
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    for (size_t i = 0; i < count; i++) {
        const char *text =
            json_string_value(json_is_array(value) ? json_array_get(value, i) : value);
        if (!text)
            continue;
        if (joined->count)
            WEFT_PUSH(*joined, separator);
        WEFT_EXTEND(*joined, text, strlen(text));
    }
}

// That of the partition under which sinfo lists a group of nodes, or NULL.
static const json_t *partition_state(const json_t *group) {
    const json_t *partition = json_object_get(group, "partition");
    return json_object_get(json_object_get(partition, "partition"), "state");
}

// A state is a word up to Slurm 22.05, with a node's flags beside it, and a list since. sinfo has
// grouped its nodes since 23.02.
static void add_object(weft_listing *listing, const json_t *object) {
    WEFT_SCOPED weft_chars hosts = {0}, state = {0};
    const json_t *nodes = json_object_get(object, "nodes");
    if (listing->kind == WEFT_JOB_LISTING) {
        append_strings(&hosts, nodes, ',');
        append_strings(&state, json_object_get(object, "job_state"), '+');
    } else {
        const json_t *node = json_object_get(object, "node") ?: object;
        append_strings(&hosts, json_object_get(nodes, "nodes") ?: json_object_get(node, "name"),
                       ',');
        append_strings(&state, json_object_get(node, "state"), '+');
        append_strings(&state, json_object_get(node, "state_flags"), '+');
        append_strings(&state, partition_state(object), '+');
    }
    WEFT_PUSH(hosts, 0);
    WEFT_PUSH(state, 0);
    const json_t *job = json_object_get(object, "job_id");
    WEFT_SCOPED char *number =
        json_is_integer(job) ? weft_format("%lld", json_integer_value(job)) : NULL;
    const char *id = number ?: json_string_value(job);
    const char *comment = json_string_value(json_object_get(object, "comment"));
    weft_listing_add(listing, 1,
                     (weft_listing_fields){id, hosts.items, state.items, .comment = comment});
}

static int load_json(weft_text *text, json_t **root) {
    json_error_t error;
    *root = json_loads(text->rest, 0, &error);
    text->line = *root ? 1 : error.line;
    return *root ? WEFT_OK : weft_text_fail(text, "bad JSON: %s", error.text);
}

#ifdef WEFT_WITHOUT_YAML
int weft_listing_load_yaml(weft_text *text, json_t **root) {
    (void)root;
    return weft_text_fail(text, "this Weft was built without libyaml; ask Slurm for --json");
}
#endif

static int read_document(weft_text *text, bool is_json, weft_listing *listing) {
    json_auto_t *root = NULL;
    WEFT_TRY(is_json ? load_json(text, &root) : weft_listing_load_yaml(text, &root));
    const json_t *jobs = json_object_get(root, "jobs");
    const json_t *list = jobs ?: json_object_get(root, "sinfo") ?: json_object_get(root, "nodes");
    bool from_sacct =
        json_array_size(jobs) && !json_object_get(json_array_get(jobs, 0), "job_state");
    if (!json_is_array(list) || from_sacct)
        return weft_text_fail(text, "this is not the output of squeue, sinfo or scontrol show");
    listing->kind = jobs ? WEFT_JOB_LISTING : WEFT_NODE_LISTING;
    for (size_t i = 0; i < json_array_size(list); i++)
        add_object(listing, json_array_get(list, i));
    return WEFT_OK;
}

int weft_listing_read(const weft_text *text, weft_listing *listing) {
    WEFT_FREED_BY(weft_text_free)
    weft_text copy = {.name = text->name, .data = weft_copy_text(text->rest)};
    copy.rest = copy.data;
    *listing = (weft_listing){0};
    bool is_json = copy.rest[strspn(copy.rest, " \t\r\n")] == '{';
    bool is_yaml = weft_text_has_line(&copy, "%YAML|meta:|!!str meta:");
    if (is_json || is_yaml)
        return read_document(&copy, is_json, listing);
    if (weft_text_has_line(&copy, "JobId=|No jobs in the system"))
        listing->kind = WEFT_JOB_LISTING;
    else if (weft_text_has_line(&copy, "NodeName="))
        listing->kind = WEFT_NODE_LISTING;
    else
        return weft_listing_read_table(&copy, listing);
    read_records(&copy, listing);
    return WEFT_OK;
}

void weft_listing_free(weft_listing *listing) {
    for (size_t i = 0; i < listing->rows.count; i++) {
        free(listing->rows.items[i].id);
        free(listing->rows.items[i].hosts);
        free(listing->rows.items[i].class);
    }
    free(listing->rows.items);
    *listing = (weft_listing){0};
}
