#include <spawn.h>
#include <sys/eventfd.h>

#include "base/setting.h"
#include "cli/keeper/keeper.h"
#include "cli/remote.h"
#include "control/server.h"

enum { RESTORE_SECONDS = 600 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // for these four
static uint64_t awaited;                                 // the serial number of an invitation
static int arrival = -1, arrived = -1;                   // the new warden's link, and an eventfd
static weft_keeper_note greeting;

static bool shipped;

bool weft_shipping_welcome(int link, const weft_keeper_note *hello) {
    pthread_mutex_lock(&lock);
    bool wanted = awaited && hello->serial == awaited && arrival < 0;
    if (wanted) {
        arrival = link;
        greeting = *hello;
        eventfd_write(arrived, 1);
    }
    pthread_mutex_unlock(&lock);
    return wanted;
}

// A task's variables would make srun repeat the shape of its step.
static weft_words shell_environment(void) {
    weft_words environment = {0};
    char *shell = weft_remote_shell();
    weft_words_add(&environment, weft_format("WEFT_RSH=%s", shell));
    free(shell);
    for (char **setting = environ; *setting; setting++) {
        bool of_task = (!strncmp(*setting, "SLURM_", 6) && strncmp(*setting, "SLURM_CONF", 10)) ||
                       !strncmp(*setting, "PMI", 3) || !strncmp(*setting, "WEFT_RSH=", 9);
        if (!of_task)
            weft_words_add(&environment, *setting);
    }
    return environment;
}

static int start_shell(const char *host, int input, int output, pid_t *shell) {
    weft_words command = weft_command_on(host, "ward"), environment = shell_environment();
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    const char *script = command.items[0];
    errno = posix_spawn(shell, script, &files, &attributes, command.items, environment.items);
    int failure = errno ? weft_fail(WEFT_ERR_SYSTEM, "cannot run %s: %m", script) : WEFT_OK;
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    free(environment.items[0]);
    free(environment.items);
    weft_words_free(&command);
    return failure;
}

// Until the warden dials, or the remote shell ends. Then its last line is the likely reason.
static int await_warden(int output, pid_t shell, double seconds) {
    char said[1024] = "", *last = said;
    for (uint64_t end = weft_deadline(seconds); weft_now() < end;) {
        struct pollfd either[] = {{arrived, POLLIN, 0}, {output, POLLIN, 0}};
        poll(either, 2, weft_milliseconds_until(end));
        if (either[0].revents)
            return WEFT_OK;
        ssize_t got = either[1].revents ? read(output, said, sizeof said - 1) : -1;
        // A warden that can take no rank says why, and ends.
        if (!got && poll(either, 1, 200) < 1)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot reach it by WEFT_RSH: %s", last);
        while (got > 0 && strchr("\r\n", said[got - 1]))
            got--;
        if (got > 0) {
            said[got] = '\0';
            last = strrchr(said, '\n') ? strrchr(said, '\n') + 1 : said;
        }
    }
    kill(-shell, SIGTERM); // its output is still open, so its group still exists
    return weft_fail(WEFT_ERR_SYSTEM, "it did not answer in time");
}

static void expect(uint64_t serial) {
    pthread_mutex_lock(&lock);
    awaited = serial;
    if (serial)
        arrived = eventfd(0, EFD_CLOEXEC);
    else
        close(arrived);
    pthread_mutex_unlock(&lock);
}

static int invite(const weft_keeper_note *note) {
    weft_invitation invitation = {.version = WEFT_VERSION, .serial = note->serial};
    weft_directory_invite(&invitation);
    snprintf(invitation.criu, sizeof invitation.criu, "%s", weft_setting("WEFT_CRIU", ""));
    int input[2], output[2];
    if (pipe2(input, O_CLOEXEC) || pipe2(output, O_CLOEXEC))
        return weft_fail(WEFT_ERR_SYSTEM, "cannot make a pipe: %m");
    weft_write_all(input[1], &invitation, sizeof invitation);
    close(input[1]);
    expect(note->serial);
    pid_t shell;
    int failure = start_shell(note->host, input[0], output[1], &shell);
    close(input[0]);
    close(output[1]);
    failure = failure ?: await_warden(output[0], shell, note->timeout);
    close(output[0]);
    expect(0);
    return failure ?: weft_note_failure(&greeting);
}

static int restore(weft_keeper_note *note) {
    weft_keeper_note restored;
    weft_link_patience(arrival, RESTORE_SECONDS);
    WEFT_TRY(weft_link_hear(arrival, WEFT_LINK_READY, &restored));
    weft_link_patience(arrival, 0);
    weft_link_deadline(arrival, 0);
    note->dump_seconds = restored.dump_seconds;
    note->restore_seconds = restored.restore_seconds;
    note->image_bytes = restored.image_bytes;
    return WEFT_OK;
}

static int blame(const char *host, int failure) {
    return failure ? weft_fail(WEFT_ERR_SYSTEM, "rank %d, on host %s: %s", weft_self.boot.rank,
                               host, weft_error_text())
                   : WEFT_OK;
}

int weft_shipping_step(weft_keeper_note *note) {
    if (note->kind == WEFT_STEP_PREPARE)
        return blame(note->host, invite(note));
    if (note->kind == WEFT_STEP_SHIP) {
        shipped = true;
        weft_link_deadline(arrival, WEFT_MAX(note->timeout, 1));
        WEFT_TRY(blame(weft_self.host, weft_keeper_ship(arrival)));
        return blame(note->host, restore(note));
    }
    if (note->kind == WEFT_STEP_COMMIT) {
        weft_keeper_settle(arrival);
        memcpy(weft_self.host, greeting.host, sizeof weft_self.host);
    } else if (note->kind == WEFT_STEP_RECALL || note->kind == WEFT_STEP_ABANDON) {
        if (arrival >= 0)
            close(arrival);
        if (shipped)
            weft_keeper_settle(-1);
    } else {
        return WEFT_OK;
    }
    arrival = -1;
    shipped = false;
    return WEFT_OK;
}
