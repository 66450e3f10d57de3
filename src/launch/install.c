#include "launch/install.h"

#include <fnmatch.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "engine/host/heap.h"
#include "launch/reach.h"

const char *weft_prefix(void) {
    static char path[PATH_MAX];
    static const char *prefix;
    if (!prefix) {
        if (!realpath("/proc/self/exe", path))
            weft_panic("cannot find where Weft is installed: /proc/self/exe: %m");
        prefix = dirname(dirname(path));
    }
    return prefix;
}

void weft_set_number(const char *variable, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(variable, text, true);
}

// Puts `entry` at the front of a variable that holds a list with colons between.
static void prepend(const char *variable, const char *entry) {
    const char *rest = weft_setting(variable, "");
    WEFT_SCOPED char *list = weft_format("%s%s%s", entry, *rest ? ":" : "", rest);
    if (strncmp(rest, entry, strlen(entry)))
        setenv(variable, list, true);
}

// Valgrind's tools for the heap would crash on what valgrind.supp hides from memcheck. The user's
// own options come later, and so prevail.
static void prepare_valgrind(void) {
    static const char options[] = "--massif:run-libc-freeres=no --dhat:run-libc-freeres=no";
    const char *rest = weft_setting("VALGRIND_OPTS", "");
    WEFT_SCOPED char *all = weft_format("%s %s", options, rest);
    if (!strstr(rest, options))
        setenv("VALGRIND_OPTS", all, true);
}

int weft_redirect(void) {
    WEFT_SCOPED char *module = weft_format("%s/lib/" WEFT_REDIRECT_MODULE, weft_prefix());
    if (strchr(module, ':'))
        return weft_fail(WEFT_ERR_SYSTEM,
                         "the loader cannot use %s; move Weft to a path without ':'", module);
    if (access(module, R_OK))
        return weft_fail(WEFT_ERR_SYSTEM, "Weft's installation is incomplete: %s: %m", module);
    prepend("LD_AUDIT", module);
    prepend("GLIBC_TUNABLES", WEFT_ROOM_TUNABLE WEFT_USUAL_ROOM);
    prepare_valgrind();
    weft_bar_openmpi();
    weft_heap_preload();
    return WEFT_OK;
}

// A variable that cannot be read is left for the rank to report.
bool weft_needs_proxy(void) {
    bool movable = false;
    return !weft_setting_flag("WEFT_MIGRATE", &movable) && movable &&
           (!weft_setting("WEFT_KEEPER", NULL) || weft_setting("PMI_FD", NULL));
}

static void execute_by(const char *program, const char *word, const char *place,
                       char *const *command) {
    if (!weft_needs_proxy() || (strchr(place, '/') && access(place, X_OK))) {
        execvp(place, command);
        return;
    }
    size_t count = 0;
    while (command[count])
        count++;
    char path[PATH_MAX + sizeof "/bin/mpiexec"];
    snprintf(path, sizeof path, "%s/bin/%s", weft_prefix(), program);
    const char *words[count + 3];
    memcpy(words + 2, command, (count + 1) * sizeof *words);
    words[0] = path;
    words[1] = word;
    words[2] = place;
    execv(path, (char **)words);
}

void weft_execute_under_agent(const char *place, char *const *command) {
    execute_by("weft", "keep", place, command);
}

void weft_execute(const char *place, char *const *command) {
    execute_by("mpiexec", WEFT_AS_STAND_IN, place, command);
}

int weft_check_host(const char *host) {
    if (*host == '-' || !*host || strpbrk(host, " \t\n'\"`$;&|<>()\\"))
        return weft_fail(WEFT_ERR_INPUT, "'%.80s' is not a host name", host);
    return WEFT_OK;
}

char *weft_quote(const char *text) {
    if (*text && fnmatch("*[!-+./_[:alnum:]]*", text, 0))
        return weft_copy_text(text);
    char *quoted = weft_alloc(4 * strlen(text) + 3), *end = quoted;
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    memcpy(end, "'", 2);
    return quoted;
}

weft_words weft_command_on(const char *host, const char *command) {
    weft_words words = {0};
    WEFT_SCOPED char *program = weft_format("%s/bin/weft", weft_prefix());
    if (host) {
        weft_words_add(&words, weft_format("%s/libexec/weft/rsh", weft_prefix()));
        weft_words_add(&words, weft_copy_text(host));
    }
    weft_words_add(&words, host ? weft_quote(program) : weft_copy_text(program));
    weft_words_add(&words, weft_copy_text(command));
    return words;
}
