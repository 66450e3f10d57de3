// What a rank says about itself, as JSON.

#include "control/server.h"
#include "control/steer.h"
#include "control/tune.h"

static void put_text(const char *text, FILE *stream) {
    fputc('"', stream);
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        fprintf(stream, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputc('"', stream);
}

void weft_json_member(FILE *stream, const char *key, const char *text) {
    fprintf(stream, ",\"%s\":", key);
    put_text(text, stream);
}

// Lists open with a null, so that every item can follow a comma. The command drops it.
static void open_list(FILE *stream, const char *key) {
    fprintf(stream, ",\"%s\":[null", key);
}

static void put_item(const char *text, FILE *stream) {
    fputc(',', stream);
    put_text(text, stream);
}

static void put_modules(FILE *stream, const char *key, const weft_choice *choice) {
    fprintf(stream, ",\"%s\":\"%s%s%s\"", key, choice->module->name, choice->also ? "+" : "",
            choice->also ? choice->also->name : "");
}

static void put_choice(FILE *stream, const weft_slot *slot, const weft_choice *choice, size_t least,
                       size_t most) {
    fprintf(stream, ",{\"slot\":\"%s\",\"least\":%zu", slot->name, least);
    if (most <= INT64_MAX)
        fprintf(stream, ",\"most\":%zu", most);
    put_modules(stream, "module", choice);
    weft_json_member(stream, "rule", choice->reason);
    fputc('}', stream);
}

// Cuts the sizes into ranges, each with the choice that is offered first.
static void put_table(FILE *stream, const weft_slot *slot, const weft_table *table,
                      weft_locality locality) {
    unsigned provided = weft_locality_provides(locality);
    size_t least = 0, from = 0, most;
    do {
        const weft_choice *first = weft_table_first(table, least, provided);
        most = first ? first->most : SIZE_MAX;
        for (int i = 0; i < table->count; i++) {
            if (table->choices[i].least > least)
                most = WEFT_MIN(most, table->choices[i].least - 1);
        }
        least = most + 1;
        if (least && weft_table_first(table, least, provided) == first)
            continue;
        if (first)
            put_choice(stream, slot, first, from, most);
        from = least;
    } while (most != SIZE_MAX);
}

static void put_tables(FILE *stream, const weft_shown *shown, weft_locality locality) {
    open_list(stream, "choices");
    for (int i = 0; i < shown->count; i++)
        put_table(stream, shown->entries[i].slot, &shown->entries[i].table, locality);
}

// Names the module of each slot for one size.
static void put_summary(FILE *stream, const weft_shown *shown, size_t bytes,
                        weft_locality locality) {
    for (int i = 0; i < shown->count; i++) {
        weft_table real = {0};
        weft_table_add_real(&real, &shown->entries[i].table);
        const weft_slot *slot = shown->entries[i].slot;
        const weft_choice *first = weft_table_first(&real, bytes, weft_locality_provides(locality));
        put_modules(stream, slot->name, first ? first : &(weft_choice){.module = slot->modules[0]});
        weft_table_clear(&real);
    }
}

// The fast path counts with plain stores. This may be out of date, but it is one aligned word, and
// nothing is reached through it.
__attribute__((no_sanitize("thread"))) static uint64_t glance_at(const uint64_t *counter) {
    return *(const volatile uint64_t *)counter;
}

static void put_peer(FILE *stream, const weft_channel_record *record) {
    static const char *const observations[] = {"preposted", "depth", "loss", "compressibility"};
    uint64_t messages = glance_at(&record->channel->messages);
    uint64_t bytes = glance_at(&record->channel->bytes);
    fprintf(stream, ",{\"rank\":%d,\"locality\":\"%s\"", record->peer,
            weft_locality_names[record->locality]);
    put_summary(stream, &record->shown, messages ? bytes / messages : 0, record->locality);
    for (int i = 0; i < 3; i++)
        put_modules(stream, weft_stack_slots[i]->name, &record->stack[i]);
    fprintf(stream, ",\"messages\":%" PRIu64 ",\"bytes\":%" PRIu64, messages, bytes);
    // With an exponent, since the program may have chosen a locale with a decimal comma.
    for (int i = 0; i < WEFT_OBSERVATIONS; i++) {
        if (!isnan(record->observations[i].value))
            fprintf(stream, ",\"%s\":%.0fe-4", observations[i],
                    record->observations[i].value * 1e4);
    }
    put_tables(stream, &record->shown, record->locality);
    for (int i = 0; i < 3; i++)
        put_choice(stream, weft_stack_slots[i], &record->stack[i], 0, SIZE_MAX);
    fputs("]}", stream);
}

static void put_labels(FILE *stream, const weft_labels *labels) {
    weft_json_member(stream, "phase", labels->phase);
    weft_json_member(stream, "class", weft_class_names[labels->class]);
}

static void put_comm(FILE *stream, const weft_comm_record *record) {
    fprintf(stream, ",{\"leader\":%d,\"size\":%d", weft_self.boot.rank, record->size);
    weft_json_member(stream, "name", record->name);
    put_labels(stream, &record->labels);
    put_summary(stream, &record->shown, 1, record->locality);
    put_tables(stream, &record->shown, record->locality);
    fputs("]}", stream);
}

void weft_describe_rank(FILE *stream) {
    weft_json_member(stream, "host", weft_self.host);
    fprintf(stream, ",\"pid\":%d", getpid());
    pthread_mutex_lock(&weft_records_lock);
    put_labels(stream, &weft_steering.labels);
    put_summary(stream, &weft_process_shown, 0, WEFT_SELF);
    if (weft_refusals.count)
        weft_json_member(stream, "refusal", weft_refusals.text);
    put_tables(stream, &weft_process_shown, WEFT_SELF);
    fputc(']', stream);
    open_list(stream, "peers");
    weft_list_each (node, &weft_channel_records) {
        const weft_channel_record *record = weft_channel_record_at(node);
        if (record->stack[0].module && record->locality != WEFT_SELF && weft_is_own_job(record) &&
            record->shown.count == 2)
            put_peer(stream, record);
    }
    fputc(']', stream);
    open_list(stream, "communicators");
    weft_list_each (node, &weft_comm_records) {
        const weft_comm_record *record = weft_comm_record_at(node);
        if (record->leads && (record->size > 1 || strcmp(record->name, "MPI_COMM_SELF")))
            put_comm(stream, record);
    }
    fputc(']', stream);
    open_list(stream, "findings");
    weft_tune_each(put_item, stream);
    fputc(']', stream);
    pthread_mutex_unlock(&weft_records_lock);
}

int weft_describe_hosts(FILE *stream) {
    int failure = WEFT_OK;
    open_list(stream, "hosts");
    for (int rank = 0; rank < weft_self.boot.size && !failure; rank++) {
        char name[sizeof weft_self.host] = "";
        size_t bytes = sizeof name - 1;
        if (weft_host.ranks < weft_self.boot.size || weft_self.boot.movable)
            failure = weft_boot_get(rank, "host", name, &bytes);
        put_item(*name ? name : weft_self.host, stream);
    }
    fputc(']', stream);
    return failure;
}
