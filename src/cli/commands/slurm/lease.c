// The reservation that keeps the gate shut, and the triggers by which Slurm cleans up after it.

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "cli/command.h"
#include "cli/commands/planner/placing.h"
#include "cli/commands/slurm/gate.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/text.h"

#define RESERVATION "ReservationName=weft"
#define TRIGGER_WORDS "enforce --release"

static long gate_licences;
static bool has_triggers; // they are cleared once a lease has run out

static int command(const char *const *words) {
    return weft_capture(words, environ, &(weft_text){0});
}

static long total_licences(const json_t *licences, const char *name) {
    for (size_t i = 0; i < json_array_size(licences); i++) {
        if (!strcmp(weft_field(json_array_get(licences, i), "LicenseName"), name))
            return weft_field_number(json_array_get(licences, i), "Total");
    }
    return 0;
}

static int check_licences(void) {
    static const char *const names[] = {"weft", "weft_pin", "weft_sensitive"};
    json_auto_t *licences = NULL;
    WEFT_TRY(weft_slurm_show("licenses", &licences));
    for (size_t i = 0; i < WEFT_COUNT(names); i++) {
        if (!total_licences(licences, names[i]))
            return weft_fail(WEFT_ERR_INPUT,
                             "Slurm has no licence %s; add to slurm.conf\n"
                             "  Licenses=weft:10000000,weft_pin:10000000,weft_sensitive:10000000",
                             names[i]);
    }
    gate_licences = total_licences(licences, "weft");
    return WEFT_OK;
}

static int read_configuration(json_t *settings) {
    weft_text text;
    WEFT_TRY(weft_slurm_list((const char *[]){"scontrol", "show", "config", NULL}, &text));
    for (char *line; (line = weft_text_line(&text));) {
        char *name = strsep(&line, "=");
        if (line)
            json_object_set_new(settings, weft_trim(name), json_string_nocheck(weft_trim(line)));
    }
    return WEFT_OK;
}

// The lock lasts as long as the process. Backup controllers share its folder.
static int take_lock(const char *folder) {
    WEFT_SCOPED char *path = weft_format("%s/weft.lock", folder);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0)
        return weft_fail(WEFT_ERR_SYSTEM,
                         "cannot open %s: %m; run this as SlurmUser, on the controller's host",
                         path);
    if (flock(file, LOCK_EX | LOCK_NB))
        return weft_fail(WEFT_ERR_SYSTEM, "another `weft enforce` is running");
    return WEFT_OK;
}

int weft_lease_clear_triggers(void) {
    weft_text text;
    WEFT_TRY(weft_slurm_list((const char *[]){"strigger", "--get", "--noheader", NULL}, &text));
    WEFT_SCOPED weft_ints ours = {0};
    for (const char *line; (line = weft_text_line(&text));) {
        if (strstr(line, TRIGGER_WORDS))
            WEFT_PUSH(ours, (int)strtol(line, NULL, 10));
    }
    for (size_t i = 0; i < ours.count; i++) {
        WEFT_SCOPED char *which = weft_format("--id=%d", ours.items[i]);
        WEFT_TRY(command((const char *[]){"strigger", "--clear", which, NULL}));
    }
    return WEFT_OK;
}

// A pin does harm when another node is idle, or one of its own fails. A trigger's program has
// slurmctld's environment at best, and its words are cut at blanks.
static int set_triggers(int seconds) {
    WEFT_SCOPED char *self = realpath("/proc/self/exe", NULL);
    const char *path = weft_setting("PATH", "/usr/bin:/bin"), *conf = getenv("SLURM_CONF");
    if (!self || strchr(self, ' ') || strchr(path, ' ') || (conf && strchr(conf, ' ')))
        return weft_fail(WEFT_ERR_INPUT, "Slurm's triggers cannot run weft if its path, PATH or "
                                         "SLURM_CONF holds a blank");
    WEFT_SCOPED char *program = weft_format("--program=/usr/bin/env PATH=%s%s%s %s " TRIGGER_WORDS,
                                            path, conf ? " SLURM_CONF=" : "", conf ?: "", self);
    WEFT_SCOPED char *after_lease = weft_format("--offset=%d", seconds + 1);
    const char *events[][2] = {
        {"--idle", "--offset=1"}, {"--down", after_lease}, {"--drained", after_lease}};
    WEFT_TRY(weft_lease_clear_triggers());
    for (size_t i = 0; i < WEFT_COUNT(events); i++)
        WEFT_TRY(command((const char *[]){"strigger", "--set", "--node", "--flags=PERM",
                                          events[i][0], events[i][1], program, NULL}));
    return WEFT_OK;
}

int weft_lease_prepare(void) {
    WEFT_TRY(check_licences());
    json_auto_t *settings = json_object();
    WEFT_TRY(read_configuration(settings));
    if (!strstr(weft_field(settings, "JobSubmitPlugins"), "lua"))
        return weft_fail(WEFT_ERR_INPUT,
                         "new jobs would start before Weft sees them; add JobSubmitPlugins=lua to "
                         "slurm.conf, and put Weft's job_submit.lua beside it");
    return take_lock(weft_field(settings, "StateSaveLocation"));
}

int weft_lease_is_live(bool *live) {
    json_auto_t *reservations = NULL;
    WEFT_TRY(weft_slurm_show("reservations", &reservations));
    *live = false;
    json_t *row;
    size_t index;
    json_array_foreach (reservations, index, row) {
        *live |= !strcmp(weft_field(row, "ReservationName"), "weft") &&
                 !strcmp(weft_field(row, "State"), "ACTIVE");
    }
    return WEFT_OK;
}

int weft_lease_end(void) {
    return command((const char *[]){"scontrol", "delete", RESERVATION, NULL});
}

static int reserve(int seconds) {
    WEFT_SCOPED char *end = weft_format("EndTime=now+%dseconds", seconds);
    if (!command((const char *[]){"scontrol", "update", RESERVATION, end, NULL}))
        return WEFT_OK;
    bool live;
    WEFT_TRY(weft_lease_is_live(&live));
    if (live)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot renew the reservation: %s", weft_error_text());
    has_triggers = false;
    weft_lease_end(); // Slurm keeps one that has ended for a while
    WEFT_SCOPED char *licences = weft_format("Licenses=weft:%ld", gate_licences);
    return command((const char *[]){"scontrol", "create", "reservation", RESERVATION,
                                    "StartTime=now", end, licences, "Users=root", "Flags=ANY_NODES",
                                    NULL});
}

int weft_lease_renew(int seconds) {
    WEFT_TRY(reserve(seconds));
    if (!has_triggers)
        WEFT_TRY(set_triggers(seconds));
    has_triggers = true;
    return WEFT_OK;
}
