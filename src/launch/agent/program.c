#include "launch/agent/program.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/words.h"
#include "launch/install.h"
#include "launch/options/options.h"

static bool is_kept(const char *setting, const char *kept) {
    return !kept || !strncmp(setting, "WEFT_", 5) || !strncmp(setting, "PMI_", 4) ||
           weft_is_listed(setting, kept, ",");
}

static void apply(const weft_words *settings, const char *kept) {
    for (int i = 0; i < settings->count; i++)
        if (is_kept(settings->items[i], kept))
            putenv(settings->items[i]);
}

static void start_afresh(const char *kept) {
    static weft_words original;
    if (!original.count)
        weft_words_inherit(&original, "");
    clearenv();
    apply(&original, kept);
}

void weft_program_restore_environment(void) {
    start_afresh(NULL);
}

int weft_program_environment(const weft_program *program) {
    start_afresh(program->kept ?: weft_launch.kept);
    apply(&weft_launch.settings, NULL);
    apply(&program->settings, NULL);
    return weft_redirect();
}

// With an empty `folder` it goes by PATH. Any other error says more than that a file is missing.
static void try_in(const char *folder, int length, char *const *command, int *error) {
    static char place[2 * PATH_MAX];
    snprintf(place, sizeof place, "%.*s%s%s", length, folder, length ? "/" : "", command[0]);
    weft_execute_under_agent(place, command);
    if (errno != ENOENT)
        *error = errno;
}

// As other launchers do, this finds a bare name in the working folder when PATH does not have it,
// and a relative path from where mpiexec was started when the program's own folder does not.
int weft_program_execute(const weft_program *program) {
    static char start[PATH_MAX];
    char *const *command = program->command.items;
    bool relative = *command[0] != '/';
    bool left_start = program->folder && getcwd(start, sizeof start);
    if (program->folder && chdir(program->folder))
        return weft_fail(WEFT_ERR_INPUT, "cannot enter '%s': %m", program->folder);
    int error = ENOENT;
    for (const char *folder = program->path; relative && folder && *folder;) {
        int length = (int)strcspn(folder, ":");
        if (length)
            try_in(folder, length, command, &error);
        folder += length + (folder[length] == ':');
    }
    try_in("", 0, command, &error);
    if (!strchr(command[0], '/'))
        try_in(".", 1, command, &error);
    if (relative && left_start)
        try_in(start, PATH_MAX, command, &error);
    return weft_fail(WEFT_ERR_INPUT, "cannot run '%s': %s", command[0], strerror(error));
}
