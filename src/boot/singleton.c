// A world of one, which only has to remember what it published.

#include "base/error.h"
#include "boot/launcher.h"

typedef struct entry {
    struct entry *older;
    char key[WEFT_BOOT_KEY + 1];
    size_t bytes;
    char value[];
} entry;

static entry *newest;

static int start(weft_boot *self) {
    (void)self;
    return WEFT_OK;
}

static int put(const char *key, const void *value, size_t bytes) {
    entry *added = weft_alloc(sizeof *added + bytes);
    *added = (entry){.older = newest, .bytes = bytes};
    memcpy(added->key, key, strlen(key) + 1);
    memcpy(added->value, value, bytes);
    newest = added;
    return WEFT_OK;
}

static int get(int rank, const char *key, void *value, size_t *bytes) {
    const entry *found = newest;
    while (found && strcmp(found->key, key))
        found = found->older;
    if (!found || rank != 0)
        return weft_fail(WEFT_ERR_SYSTEM, "it was never published");
    if (found->bytes > *bytes)
        return weft_fail(WEFT_ERR_SYSTEM, "it is longer than %zu bytes", *bytes);
    memcpy(value, found->value, found->bytes);
    *bytes = found->bytes;
    return WEFT_OK;
}

static void finish(void) {
    while (newest) {
        entry *older = newest->older;
        free(newest);
        newest = older;
    }
}

const weft_launcher weft_launcher_singleton = {
    .start = start, .put = put, .get = get, .finish = finish};
