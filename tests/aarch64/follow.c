// Preloaded under qemu, this starts programs for aarch64 under qemu too. The kernel would do so
// only if binfmt_misc told it to, which takes root and changes the whole machine.
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QEMU "qemu-aarch64"

enum { MOST_ADDED = 7 }; // to a command's words, with the NULL that ends them

// Native programs could not load this. Each qemu sets the variable again, from QEMU_SET_ENV.
__attribute__((constructor)) static void hide(void) {
    unsetenv("LD_PRELOAD");
}

static bool needs_qemu(const char *path) {
    Elf64_Ehdr header = {0};
    int file = access(path, X_OK) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool whole = read(file, &header, sizeof header) == sizeof header;
    close(file);
    return whole && !memcmp(header.e_ident, ELFMAG, SELFMAG) && header.e_machine == EM_AARCH64;
}

static size_t length(char *const *list) {
    size_t count = 0;
    while (list[count])
        count++;
    return count;
}

// Fills `command` and `kept`. LD_AUDIT is for the program's loader, and not for qemu's own.
static void wrap(const char *path, char *const *words, char *const *environment, char **command,
                 char **kept) {
    char *audit = NULL;
    for (; *environment; environment++) {
        if (strncmp(*environment, "LD_AUDIT=", strlen("LD_AUDIT=")))
            *kept++ = *environment;
        else
            audit = *environment;
    }
    *kept = NULL;
    *command++ = QEMU;
    if (audit) {
        *command++ = "-E";
        *command++ = audit;
    }
    *command++ = "-0";
    *command++ = words[0];
    *command++ = (char *)path;
    memcpy(command, words + 1, length(words) * sizeof *words);
}

static int execute(const char *path, char *const *words) {
    char *command[length(words) + MOST_ADDED], *kept[length(environ) + 1];
    wrap(path, words, environ, command, kept);
    return execvpe(QEMU, command, kept);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the headers' are reserved

int execv(const char *path, char *const *words) {
    return needs_qemu(path) ? execute(path, words) : execve(path, words, environ);
}

int execvp(const char *name, char *const *words) {
    return strchr(name, '/') && needs_qemu(name) ? execute(name, words)
                                                 : execvpe(name, words, environ);
}

int posix_spawnp(pid_t *child, const char *name, const posix_spawn_file_actions_t *files,
                 const posix_spawnattr_t *attributes, char *const *words,
                 char *const *environment) {
    __typeof__(posix_spawnp) *spawn = dlsym(RTLD_NEXT, "posix_spawnp");
    if (!strchr(name, '/') || !needs_qemu(name))
        return spawn(child, name, files, attributes, words, environment);
    char *command[length(words) + MOST_ADDED], *kept[length(environment) + 1];
    wrap(name, words, environment, command, kept);
    return spawn(child, QEMU, files, attributes, command, kept);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
