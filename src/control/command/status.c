#include "control/command/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/list.h"
#include "boot/boot.h"
#include "control/choice/choose.h"
#include "control/choice/finding.h"
#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "engine/core/identity.h"
#include "engine/core/slot.h"
#include "engine/host/heap.h"
#include "engine/host/host.h"
#include "engine/host/topology.h"
#include "engine/peer/remote_job.h"

// For each slot of a channel or communicator. Findings come to 80 at most.
enum { MOST_RANGES = 128 };

void weft_json_put(weft_chars *json, const char *format, ...) {
    char piece[256]; // has no text of a user's
    WEFT_PRINT_ARGUMENTS(piece, sizeof piece, format);
    if (json->count && !strchr("[{", json->items[json->count - 1]) && !strchr("]}", *piece))
        WEFT_PUSH(*json, ',');
    WEFT_EXTEND(*json, piece, strlen(piece));
}

void weft_json_text(weft_chars *json, const char *key, const char *text) {
    weft_json_put(json, key ? "\"%s\":\"" : "\"", key);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        char letter[8];
        bool escaped = *at < ' ' || *at == '"' || *at == '\\';
        int length = sprintf(letter, escaped ? "\\u%04x" : "%c", *at);
        WEFT_EXTEND(*json, letter, length);
    }
    WEFT_PUSH(*json, '"');
}

static void put_modules(weft_chars *json, const char *key, weft_choice choice) {
    WEFT_SCOPED char *both =
        choice.also ? weft_format("%s+%s", choice.module->name, choice.also->name) : NULL;
    weft_json_text(json, key, both ?: choice.module->name);
}

static void put_choice(weft_chars *json, const weft_slot *slot, weft_choice choice, size_t least,
                       size_t most) {
    weft_json_put(json, "{\"slot\":\"%s\",\"least\":%zu", slot->name, least);
    if (most <= INT64_MAX)
        weft_json_put(json, "\"most\":%zu", most);
    put_modules(json, "module", choice);
    weft_json_text(json, "rule", choice.reason);
    weft_json_put(json, "}");
}

// `first`, which may be NULL, is the choice for `least`. It holds until an earlier one begins.
static size_t end_of_range(const weft_table *table, const weft_choice *first, size_t least,
                           weft_locality locality) {
    size_t most = first ? first->most : SIZE_MAX;
    unsigned lacking = weft_locality_lacks(locality);
    for (int i = 0; i < table->count && &table->choices[i] != first; i++) {
        const weft_choice *earlier = &table->choices[i];
        if (earlier->least > least && !(earlier->module->needs & lacking))
            most = WEFT_MIN(most, earlier->least - 1);
    }
    return most;
}

// Cuts the sizes into ranges, each with the choice that is offered first.
static void put_table(weft_chars *json, const weft_slot *slot, const weft_table *table,
                      weft_locality locality) {
    for (size_t least = 0, ranges = 0;; ranges++) {
        if (ranges == MOST_RANGES) {
            weft_module several = {.name = "several"};
            weft_choice rest = {.module = &several, .reason = "too many rules to list"};
            put_choice(json, slot, rest, least, SIZE_MAX);
            return;
        }
        const weft_choice *first = weft_table_first(table, least, locality);
        size_t most = end_of_range(table, first, least, locality);
        if (first)
            put_choice(json, slot, *first, least, most);
        if (most == SIZE_MAX)
            return;
        least = most + 1;
    }
}

// Names the module of each slot for one size, and then begins the list of choices for all sizes.
static void put_shown(weft_chars *json, const weft_shown *shown, size_t bytes,
                      weft_locality locality) {
    for (size_t i = 0; i < shown->count; i++) {
        const weft_shown_table *item = &shown->items[i];
        put_modules(json, item->slot->name,
                    weft_table_offer(item->slot, &item->table, bytes, locality));
    }
    weft_json_put(json, "\"choices\":[");
    for (size_t i = 0; i < shown->count; i++)
        put_table(json, shown->items[i].slot, &shown->items[i].table, locality);
}

static weft_choice choice_of(weft_layer layer) {
    return (weft_choice){.most = SIZE_MAX, .module = layer.module, .reason = layer.reason};
}

static void put_peer(weft_chars *json, const weft_channel_record *record) {
    static const char *const observations[] = {"preposted", "depth", "loss", "compressibility"};
    uint64_t messages = weft_glance_at(&record->channel->messages);
    uint64_t bytes = weft_glance_at(&record->channel->bytes);
    weft_json_put(json,
                  "{\"rank\":%d,\"locality\":\"%s\",\"messages\":%" PRIu64 ",\"bytes\":%" PRIu64,
                  record->channel->peer, weft_locality_names[record->locality], messages, bytes);
    bool on_host = record->locality >= WEFT_HOST;
    weft_level level = on_host ? weft_level_to(record->channel->peer) : WEFT_LEVEL_REMOTE;
    weft_json_text(json, "level", weft_level_names[level]);
    // With an exponent, since the program may have chosen a locale with a decimal comma.
    for (int i = 0; i < WEFT_OBSERVATIONS; i++) {
        if (!isnan(record->observations[i].value))
            weft_json_put(json, "\"%s\":%.0fe-4", observations[i],
                          record->observations[i].value * 1e4);
    }
    for (int i = 0; i < 3; i++)
        put_modules(json, weft_stack_slots[i]->name, choice_of(record->stack[i]));
    put_shown(json, &record->shown, messages ? bytes / messages : 0, record->locality);
    for (int i = 0; i < 3; i++)
        put_choice(json, weft_stack_slots[i], choice_of(record->stack[i]), 0, SIZE_MAX);
    weft_json_put(json, "]}");
}

static void put_labels(weft_chars *json, const weft_labels *labels) {
    weft_json_text(json, "phase", labels->phase);
    weft_json_text(json, "class", weft_class_names[labels->class]);
}

static void put_comm(weft_chars *json, const weft_comm_record *record) {
    weft_json_put(json, "{\"leader\":%d,\"size\":%d", weft_self.boot.rank, record->comm->size);
    weft_json_text(json, "name", record->name);
    weft_spread spread = {.level = WEFT_LEVEL_REMOTE, .domains = 1};
    if (record->locality >= WEFT_HOST)
        spread = weft_spread_of(record->comm->group);
    weft_json_put(json, "\"level\":\"%s\",\"domains\":%d", weft_level_names[spread.level],
                  spread.domains);
    put_labels(json, &record->labels);
    put_shown(json, &record->shown, 1, record->locality);
    weft_json_put(json, "]}");
}

static void put_place(weft_chars *json) {
    weft_host_place place = weft_place_of(weft_self.boot.rank);
    for (weft_level level = WEFT_LEVEL_CACHE; level <= WEFT_LEVEL_SOCKET; level++) {
        int domain = weft_place_domain(&place, level);
        if (domain >= 0)
            weft_json_put(json, "\"%s\":%d", weft_level_names[level], domain);
    }
}

// As whole numbers with exponents, since the program's locale may have a decimal comma.
static void put_result(weft_chars *json, const weft_result *result) {
    weft_json_put(json, "{\"trials\":%d,\"seconds\":%.0fe-9", result->trials,
                  1e9 * result->seconds);
    weft_json_text(json, "rule", result->rule);
    if (result->rival) {
        weft_json_text(json, "rival", result->rival);
        weft_json_put(json, "\"margin\":%.0fe-3", 1e3 * result->margin);
    }
    weft_json_put(json, "}");
}

void weft_json_rank(weft_chars *json) {
    weft_json_text(json, "host", weft_self.host);
    weft_json_put(json, "\"pid\":%d", getpid());
    put_place(json);
    if (weft_heap_status())
        weft_json_text(json, "heap", weft_heap_status());
    WEFT_HOLD(&weft_records_lock);
    put_labels(json, &weft_steering.labels);
    if (weft_refusals.count)
        weft_json_text(json, "refusal", weft_refusals.text);
    put_shown(json, &weft_process_shown, 0, WEFT_SELF);
    weft_json_put(json, "],\"peers\":[");
    weft_list_each_of (const weft_channel_record, record, &weft_channel_records, member) {
        if (record->stack[0].module && record->locality != WEFT_SELF &&
            weft_channel_is_steered(record->channel) && record->shown.count == 2)
            put_peer(json, record);
    }
    weft_json_put(json, "],\"communicators\":[");
    weft_list_each_of (const weft_comm_record, record, &weft_comm_records, member)
        if (record->leads && (record->comm->size > 1 || strcmp(record->name, "MPI_COMM_SELF")))
            put_comm(json, record);
    weft_json_put(json, "],\"findings\":[");
    for (size_t i = 0; i < weft_results.count; i++)
        weft_json_text(json, NULL, weft_results.items[i].rule);
    weft_json_put(json, "],\"timings\":[");
    for (size_t i = 0; i < weft_results.count; i++)
        put_result(json, &weft_results.items[i]);
    weft_json_put(json, "]");
}

int weft_json_host_of(weft_chars *json, const char *key, int rank) {
    char name[sizeof weft_self.host] = "";
    size_t bytes = sizeof name - 1;
    if (weft_job_may_span_hosts())
        WEFT_TRY(weft_boot_get(rank, "host", name, &bytes));
    weft_json_text(json, key, *name ? name : weft_self.host);
    return WEFT_OK;
}

int weft_json_hosts(weft_chars *json) {
    int failure = WEFT_OK;
    weft_json_put(json, "\"hosts\":[");
    for (int rank = 0; rank < weft_self.boot.size && !failure; rank++)
        failure = weft_json_host_of(json, NULL, rank);
    weft_json_put(json, "]");
    return failure;
}
