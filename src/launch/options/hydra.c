// The values of Hydra's -bind-to, -map-by and -rankmap.
#include <ctype.h>

#include "base/processor_list.h"
#include "fabric/text.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

static int read_objects(const char *text, const char *other_choices, weft_objects *objects) {
    *objects = (weft_objects){weft_object_kind(text), 1};
    if (weft_begins_with(text, "gpu|ib|en|eth|hfi|hsn|pci"))
        return weft_fail(WEFT_ERR_INPUT,
                         "Weft cannot place ranks by devices such as '%s'; use numa, or list the "
                         "processors as in -bind-to user:0-7,8-15",
                         text);
    if (objects->kind < 0)
        return weft_fail(WEFT_ERR_INPUT,
                         "'%s' is not %shwthread, core, l1cache, l2cache, l3cache, numa, socket or "
                         "machine",
                         text, other_choices);
    const char *count = strchr(text, ':');
    return count ? weft_read_count(text, count + 1, 1, &objects->count) : WEFT_OK;
}

// Commas come between ranks, and plus signs within a rank's list.
static int read_lists(const char *text, weft_words *lists) {
    for (char *rest = weft_copy_text(text); rest;) {
        char *list = strsep(&rest, ",");
        for (char *plus = strchr(list, '+'); plus; plus = strchr(plus, '+'))
            *plus = ',';
        if (!weft_processors_read(list, &(weft_processors){0}))
            return weft_fail(WEFT_ERR_INPUT, "'user:%.80s' is not a list like user:0+2,4-7", text);
        weft_words_add(lists, list);
    }
    return WEFT_OK;
}

int weft_hydra_read_binding(const char *text, weft_hydra_binding *binding) {
    *binding = (weft_hydra_binding){0};
    if (weft_word_among(text, "none")) {
        binding->how = WEFT_HYDRA_NONE;
    } else if (weft_word_among(text, "rr")) {
        binding->how = WEFT_HYDRA_IN_TURN;
    } else if (weft_begins_with(text, "user:")) {
        binding->how = WEFT_HYDRA_LISTS;
        return read_lists(text + strlen("user:"), &binding->lists);
    } else {
        binding->how = WEFT_HYDRA_OBJECTS;
        return read_objects(text, "none, rr, user:LIST, ", &binding->objects);
    }
    return WEFT_OK;
}

int weft_hydra_read_mapping(const char *text, weft_objects *mapping) {
    return weft_word_among(text, "none") ? WEFT_OK : read_objects(text, "", mapping);
}

// Reads a number, and then `after` unless that is zero.
static bool read_number(const char **cursor, char after, long *number) {
    if (!isdigit((unsigned char)**cursor))
        return false;
    char *end;
    *number = strtol(*cursor, &end, 10);
    if (*number > WEFT_MOST_RANKS || (after && *end++ != after))
        return false;
    *cursor = end;
    return true;
}

// A host's index, or a block: (FIRST,HOSTS,RANKS ON EACH).
static bool read_rank_map_item(const char **cursor, weft_ints *hosts) {
    long first, count = 1, each = 1;
    bool is_block = **cursor == '(';
    *cursor += is_block;
    if (!read_number(cursor, is_block ? ',' : 0, &first))
        return false;
    if (is_block && !(read_number(cursor, ',', &count) && read_number(cursor, ')', &each)))
        return false;
    if (count * each > WEFT_MOST_RANKS - (long)hosts->count)
        return false;
    for (long rank = 0; rank < count * each; rank++)
        WEFT_PUSH(*hosts, (int)(first + rank / each));
    return true;
}

int weft_hydra_read_rank_map(const char *text, weft_ints *hosts) {
    const char *cursor = text, *end = text + strlen(text);
    if (weft_begins_with(text, "(vector,") && end[-1] == ')') {
        cursor += strlen("(vector,");
        end--;
    }
    while (read_rank_map_item(&cursor, hosts)) {
        if (cursor == end && hosts->count)
            return WEFT_OK;
        if (*cursor++ != ',')
            break;
    }
    return weft_fail(WEFT_ERR_INPUT,
                     "'%.80s' is not a list of hosts' numbers like 0,0,1 or (0,2,4)", text);
}
