#include "base/words.h"

#include <errno.h>
#include <fnmatch.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/base.h"

void weft_words_add(weft_words *words, const char *word) {
    // The room doubles whenever the count reaches a power of two.
    if (!(words->count & (words->count - 1)))
        words->items = weft_resize(words->items, 2 * (size_t)words->count + 2, sizeof(char *));
    words->items[words->count++] = (char *)word;
    words->items[words->count] = NULL;
}

void weft_words_inherit(weft_words *environment, const char *unwanted) {
    for (char **setting = environ; *setting; setting++)
        if (fnmatch(unwanted, *setting, FNM_EXTMATCH))
            weft_words_add(environment, weft_copy_text(*setting));
}

void weft_words_free(weft_words *words) {
    for (int i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
}

int weft_start_program(char *const *command, char *const *environment, const int streams[3],
                       pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    for (int stream = 0; stream < 3; stream++) {
        if (streams[stream] >= 0)
            posix_spawn_file_actions_adddup2(&files, streams[stream], stream);
    }
    int error = posix_spawnp(child, command[0], &files, NULL, command, environment);
    posix_spawn_file_actions_destroy(&files);
    errno = error;
    return error ? weft_fail(WEFT_ERR_SYSTEM, "cannot run %s: %m", command[0]) : WEFT_OK;
}
