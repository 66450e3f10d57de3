// A file is named HASH-JOB after the service and its publisher, and holds the port's name.
#include "boot/service.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/base.h"
#include "base/checksum.h"
#include "base/setting.h"

enum { LONGEST_PORT = 1024, LONGEST_FOLDER = PATH_MAX / 2 };

typedef struct {
    int file; // open, to keep it locked
    char *path;
} publication;

static pthread_mutex_t published_lock = PTHREAD_MUTEX_INITIALIZER;
static WEFT_ARRAY(publication) published;

static void name_folder(char folder[LONGEST_FOLDER]) {
    const char *chosen = weft_setting("WEFT_NAMES", NULL);
    if (chosen)
        snprintf(folder, LONGEST_FOLDER, "%s", chosen);
    else
        snprintf(folder, LONGEST_FOLDER, "%s/.cache/weft/names", weft_setting("HOME", ""));
}

static int make_folder(const char *folder) {
    for (const char *end = folder; *end;) {
        end = strchrnul(end + 1, '/');
        WEFT_SCOPED char *part = weft_format("%.*s", (int)(end - folder), folder);
        mkdir(part, 0700);
    }
    struct stat status;
    if (stat(folder, &status))
        return weft_fail(WEFT_ERR_SERVICE, "cannot make %s: %m; set WEFT_NAMES to another folder",
                         folder);
    return WEFT_OK;
}

// Fails with `kind` if others could plant a name in it. It need not exist.
static int check_private(const char *folder, int kind) {
    struct stat status;
    if (stat(folder, &status))
        return WEFT_OK;
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return weft_fail(kind, "others may write to %s; set WEFT_NAMES to a private folder",
                         folder);
    return WEFT_OK;
}

static uint64_t hash_of(const char *service) {
    return weft_checksum(service, strlen(service), 0);
}

static char *path_of(const char *folder, uint64_t job, const char *service) {
    return weft_format("%s/%016" PRIx64 "-%" PRIx64, folder, hash_of(service), job);
}

int weft_service_publish(uint64_t job, const char *service, const char *port) {
    if (strlen(port) >= LONGEST_PORT)
        return weft_fail(WEFT_ERR_PORT, "the port's name is too long");
    char folder[LONGEST_FOLDER];
    name_folder(folder);
    WEFT_TRY(make_folder(folder));
    WEFT_TRY(check_private(folder, WEFT_ERR_SERVICE));
    WEFT_SCOPED char *path = path_of(folder, job, service);
    WEFT_SCOPED char *draft = weft_format("%s/draft-XXXXXX", folder);
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return weft_fail(WEFT_ERR_SERVICE, "cannot write to %s: %m", folder);

    // Where there are no locks, a reader's test fails too, and it believes the file.
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    bool linked = dprintf(file, "%s", port) >= 0 && !fdatasync(file) && !link(draft, path);
    int error = WEFT_OK;
    if (!linked && errno == EEXIST)
        error = weft_fail(WEFT_ERR_SERVICE, "this job has published '%s' already", service);
    else if (!linked)
        error = weft_fail(WEFT_ERR_SERVICE, "cannot write to %s: %m", folder);
    unlink(draft);
    if (error) {
        close(file);
        return error;
    }
    WEFT_HOLD(&published_lock);
    WEFT_PUSH(published, (publication){file, weft_copy_text(path)});
    return WEFT_OK;
}

static bool is_unlocked(int file) {
    struct flock lock = {.l_type = F_RDLCK};
    return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK;
}

// Removes the file instead, if its publisher has gone.
static bool read_port(const char *path, bool known_to_run, char port[LONGEST_PORT]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    if (!known_to_run && is_unlocked(file)) {
        close(file);
        unlink(path);
        return false;
    }
    ssize_t length = read(file, port, LONGEST_PORT - 1);
    close(file);
    if (length < 0)
        return false;
    port[length] = '\0';
    return true;
}

static void forget(size_t index) {
    close(published.items[index].file);
    free(published.items[index].path);
    published.items[index] = published.items[--published.count];
}

int weft_service_unpublish(uint64_t job, const char *service, const char *port) {
    char folder[LONGEST_FOLDER];
    name_folder(folder);
    WEFT_TRY(check_private(folder, WEFT_ERR_SERVICE));
    WEFT_SCOPED char *path = path_of(folder, job, service);
    WEFT_HOLD(&published_lock);
    char found[LONGEST_PORT];
    bool is_published = read_port(path, true, found) && strcmp(found, port) == 0;
    if (!is_published || unlink(path))
        return weft_fail(WEFT_ERR_SERVICE, "this job has not published that port as '%s'", service);
    for (size_t index = published.count; index-- > 0;)
        if (strcmp(published.items[index].path, path) == 0)
            forget(index);
    return WEFT_OK;
}

int weft_service_publishers(const char *service, weft_publishers *publishers) {
    char folder[LONGEST_FOLDER];
    name_folder(folder);
    WEFT_TRY(check_private(folder, WEFT_ERR_NAME));
    DIR *files = opendir(folder);
    if (!files)
        return WEFT_OK;
    for (struct dirent *file = readdir(files); file; file = readdir(files)) {
        char *rest;
        uint64_t hash = strtoull(file->d_name, &rest, 16);
        if (hash == hash_of(service) && *rest == '-')
            WEFT_PUSH(*publishers, (weft_publisher){.job = strtoull(rest + 1, NULL, 16)});
    }
    closedir(files);
    return WEFT_OK;
}

int weft_service_look_up(const char *service, const weft_publishers *publishers, char *port,
                         size_t room) {
    char folder[LONGEST_FOLDER];
    name_folder(folder);
    int best = -1;
    for (size_t i = 0; i < publishers->count; i++) {
        const weft_publisher *publisher = &publishers->items[i];
        if (publisher->preference <= best)
            continue;
        WEFT_SCOPED char *path = path_of(folder, publisher->job, service);
        char found[LONGEST_PORT];
        if (read_port(path, publisher->preference > 0, found) && strlen(found) < room) {
            memcpy(port, found, strlen(found) + 1);
            best = publisher->preference;
        }
    }
    if (best < 0)
        return weft_fail(WEFT_ERR_NAME, "no job has published '%s' in %s", service, folder);
    return WEFT_OK;
}

void weft_services_withdraw(void) {
    WEFT_HOLD(&published_lock);
    while (published.count) {
        unlink(published.items[0].path);
        forget(0);
    }
}
