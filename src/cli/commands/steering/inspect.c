#include "cli/commands/steering/inspect.h"

#include <ctype.h>
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "control/command/server.h"

int weft_sockets_each(const char *prefix, weft_socket_function *function, void *context) {
    enum { STATE = 5, INODE, NAME, COLUMNS }; // of the kernel's table
    FILE *table = fopen("/proc/net/unix", "re");
    if (!table)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot read /proc/net/unix: %m");
    for (char line[512]; fgets(line, sizeof line, table);) {
        char *columns[COLUMNS], *rest;
        for (int i = 0; i < COLUMNS; i++)
            columns[i] = strtok_r(i ? NULL : line, " \n", &rest);
        const char *name = columns[NAME];
        if (name && *name == '@' && !strncmp(name + 1, prefix, strlen(prefix)) &&
            !strcmp(columns[STATE], "01"))
            function(name + 1 + strlen(prefix), strtoull(columns[INODE], NULL, 10), context);
    }
    fclose(table);
    return WEFT_OK;
}

json_t *weft_parse_answer(char *text) {
    json_t *answer = json_loads(text, 0, NULL);
    for (char *at = text; !answer && *at; at++)
        *at = isascii(*at) ? *at : '?';
    return answer ?: json_loads(text, 0, NULL);
}

// The first part of one of a process's files that begins with `start`, without that; or NULL. Parts
// end with `end`. To be freed.
static char *read_part(pid_t process, const char *name, int end, const char *start) {
    WEFT_SCOPED char *path = weft_format("/proc/%d/%s", process, name), *part = NULL;
    FILE *file = fopen(path, "re");
    char *found = NULL;
    for (size_t room = 0; file && !found && getdelim(&part, &room, end, file) > 0;) {
        if (!strncmp(part, start, strlen(start)))
            found = weft_copy_text(part + strlen(start));
    }
    if (file)
        fclose(file);
    return found;
}

bool weft_process_is_stopped(pid_t process) {
    WEFT_SCOPED char *state = read_part(process, "status", '\n', "State:\t");
    return state && (*state == 'T' || *state == 't');
}

static json_t *read_description(pid_t process, const char *descriptor) {
    WEFT_SCOPED char *name = weft_format("fd/%s", descriptor);
    WEFT_SCOPED char *text = read_part(process, name, '\0', "");
    json_t *description = text ? weft_parse_answer(text) : NULL;
    json_int_t started = json_integer_value(json_object_get(description, "started"));
    json_object_set_new(description, "seconds", json_integer(time(NULL) - started));
    return description;
}

json_t *weft_process_description(pid_t process) {
    static const char wanted[] = "/memfd:" WEFT_DESCRIPTION_FILE " (deleted)";
    WEFT_SCOPED char *path = weft_format("/proc/%d/fd", process);
    DIR *folder = opendir(path);
    json_t *description = NULL;
    for (struct dirent *entry; folder && !description && (entry = readdir(folder));) {
        char target[sizeof wanted + 1] = "";
        if (readlinkat(dirfd(folder), entry->d_name, target, sizeof wanted) > 0 &&
            !strcmp(target, wanted))
            description = read_description(process, entry->d_name);
    }
    if (folder)
        closedir(folder);
    return description;
}

static bool has_variable(pid_t process, const char *start) {
    WEFT_SCOPED char *value = read_part(process, "environ", '\0', start);
    return value;
}

static bool has_loaded_weft(pid_t process) {
    WEFT_SCOPED char *maps = read_part(process, "maps", '\0', "");
    return maps && strstr(maps, "/libweft.so");
}

// A job is named as in weft_server_start. A rank may run the `weft` command too.
static bool belongs_to_job(pid_t process, const char *name) {
    WEFT_SCOPED char *given = read_part(process, "environ", '\0', "WEFT_JOB=");
    WEFT_SCOPED char *path = read_part(process, "cmdline", '\0', "");
    const char *program = path ? basename(path) : "";
    if (strcmp(given && *given ? given : program, name) || !strcmp(program, "weft"))
        return false;
    bool launched = has_variable(process, "PMI_") || has_variable(process, "PMIX_RANK=");
    return launched && has_loaded_weft(process);
}

bool weft_job_has_process(const char *name) {
    DIR *folder = opendir("/proc");
    bool found = false;
    for (struct dirent *entry; folder && !found && (entry = readdir(folder));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);
        struct stat about;
        found = process > 0 && !fstatat(dirfd(folder), entry->d_name, &about, 0) &&
                about.st_uid == geteuid() && belongs_to_job(process, name);
    }
    if (folder)
        closedir(folder);
    return found;
}
