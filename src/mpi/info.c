// Info objects, and the chapter on them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/base.h"
#include "base/error.h"
#include "mpi/chapter.h"
#include "mpi/info.h"

weft_info *weft_info_new(void) {
    return weft_alloc_zero(1, sizeof(weft_info));
}

static struct weft_info_entry *find(const weft_info *info, const char *key) {
    for (int index = 0; info && index < info->count; index++)
        if (!strcmp(info->entries[index].key, key))
            return &info->entries[index];
    return NULL;
}

static void append(weft_info *info, const char *key, const char *value) {
    info->entries = weft_resize(info->entries, info->count + 1, sizeof *info->entries);
    info->entries[info->count++] =
        (struct weft_info_entry){weft_copy_text(key), weft_copy_text(value)};
}

weft_info *weft_info_copy(const weft_info *info) {
    weft_info *copy = weft_info_new();
    for (int index = 0; info && index < info->count; index++)
        append(copy, info->entries[index].key, info->entries[index].value);
    return copy;
}

void weft_info_free(weft_info *info) {
    if (!info)
        return;
    for (int index = 0; index < info->count; index++) {
        free(info->entries[index].key);
        free(info->entries[index].value);
    }
    free(info->entries);
    free(info);
}

void weft_info_set(weft_info *info, const char *key, const char *value) {
    struct weft_info_entry *entry = find(info, key);
    if (!entry) {
        append(info, key, value);
        return;
    }
    char *old = entry->value;
    entry->value = weft_copy_text(value);
    free(old);
}

void weft_info_set_number(weft_info *info, const char *key, long long value) {
    char text[32];
    snprintf(text, sizeof text, "%lld", value);
    weft_info_set(info, key, text);
}

const char *weft_info_get(const weft_info *info, const char *key) {
    const struct weft_info_entry *entry = find(info, key);
    return entry ? entry->value : NULL;
}

bool weft_info_flag(const weft_info *info, const char *key, bool fallback) {
    const char *value = weft_info_get(info, key);
    if (value && strcasecmp(value, "true") == 0)
        return true;
    if (value && strcasecmp(value, "false") == 0)
        return false;
    return fallback;
}

int weft_give_text(char *to, size_t room, const char *text) {
    size_t length = strnlen(text, room - 1);
    memcpy(to, text, length);
    to[length] = '\0';
    return (int)length;
}

void weft_give_sized_text(char *to, int *room, const char *text) {
    if (to && *room > 0)
        weft_give_text(to, *room, text);
    *room = (int)strlen(text) + 1;
}

static int mpi_info_delete(weft_info *info, const char *key) {
    struct weft_info_entry *entry = find(info, key);
    if (!entry)
        return weft_fail(WEFT_ERR_INFO_NOKEY, "the key '%s' is not set", key);
    free(entry->key);
    free(entry->value);
    memmove(entry, entry + 1, (info->entries + --info->count - entry) * sizeof *entry);
    return WEFT_OK;
}

static int mpi_info_get_string(const weft_info *info, const char *key, int *room, char *value,
                               int *flag) {
    const char *text = weft_info_get(info, key);
    *flag = text != NULL;
    if (text)
        weft_give_sized_text(value, room, text);
    return WEFT_OK;
}

static int mpi_info_get_valuelen(const weft_info *info, const char *key, int *length, int *flag) {
    const char *text = weft_info_get(info, key);
    *flag = text != NULL;
    if (text)
        *length = (int)strlen(text);
    return WEFT_OK;
}

static int mpi_info_get_nthkey(const weft_info *info, int index, char *key) {
    if (index >= info->count)
        return weft_fail(WEFT_ERR_ARG, "there is no key %d among %d", index, info->count);
    weft_give_text(key, MPI_MAX_INFO_KEY + 1, info->entries[index].key);
    return WEFT_OK;
}

#include "api/info.inc"
