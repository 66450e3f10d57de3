// A file is named HASH-JOB after the service and its publisher, and holds the port's name.
#include "boot/service.h"

#include <dirent.h>

#include "base/array.h"
#include "base/checksum.h"
#include "base/setting.h"

enum { LONGEST_PORT = 1024 };

typedef struct {
    int file;
    char *path;
} entry;

static WEFT_ARRAY(entry) published;
static char folder[PATH_MAX / 2];

static int find_folder(int kind, bool make) {
    const char *chosen = weft_setting("WEFT_NAMES", NULL);
    snprintf(folder, sizeof folder, "%s%s", chosen ?: weft_setting("HOME", ""),
             chosen ? "" : "/.cache/weft/names");
    for (const char *end = folder; make && *end;) {
        end = strchrnul(end + 1, '/');
        WEFT_SCOPED char *part = weft_format("%.*s", (int)(end - folder), folder);
        mkdir(part, 0700);
    }
    struct stat status;
    if (stat(folder, &status))
        return make
                   ? weft_fail(kind, "cannot make %s: %m; set WEFT_NAMES to another folder", folder)
                   : WEFT_OK;
    if (status.st_uid != geteuid() || status.st_mode & (S_IWGRP | S_IWOTH))
        return weft_fail(kind, "others may write to %s; set WEFT_NAMES to a private folder",
                         folder);
    return WEFT_OK;
}

static uint64_t hash_of(const char *service) {
    return weft_checksum(service, strlen(service), 0);
}

static char *path_of(uint64_t job, const char *service) {
    return weft_format("%s/%016" PRIx64 "-%" PRIx64, folder, hash_of(service), job);
}

int weft_service_publish(uint64_t job, const char *service, const char *port) {
    if (strlen(port) >= LONGEST_PORT)
        return weft_fail(WEFT_ERR_PORT, "the port's name is too long");
    WEFT_TRY(find_folder(WEFT_ERR_SERVICE, true));
    WEFT_SCOPED char *path = path_of(job, service);
    WEFT_SCOPED char *draft = weft_format("%s/draft-XXXXXX", folder);
    int file = mkostemp(draft, O_CLOEXEC), failure = WEFT_OK;
    if (file < 0)
        return weft_fail(WEFT_ERR_SERVICE, "cannot write to %s: %m", folder);
    // Where there are no locks, a reader's test fails too, and it believes the file.
    fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    if (dprintf(file, "%s", port) < 0 || fdatasync(file) || link(draft, path))
        failure = errno == EEXIST
                      ? weft_fail(WEFT_ERR_SERVICE, "this job has published '%s' already", service)
                      : weft_fail(WEFT_ERR_SERVICE, "cannot write to %s: %m", folder);
    unlink(draft);
    if (failure)
        close(file);
    else
        WEFT_PUSH(published, (entry){file, weft_copy_text(path)});
    return failure;
}

static bool read_port(const char *path, bool running, char port[LONGEST_PORT]) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    struct flock lock = {.l_type = F_RDLCK};
    bool stale = !running && !fcntl(file, F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK;
    ssize_t length = stale ? -1 : read(file, port, LONGEST_PORT - 1);
    close(file);
    if (stale)
        unlink(path);
    if (length >= 0)
        port[length] = '\0';
    return length >= 0;
}

static void forget(size_t index) {
    close(published.items[index].file);
    free(published.items[index].path);
    published.items[index] = published.items[--published.count];
}

int weft_service_unpublish(uint64_t job, const char *service, const char *port) {
    char found[LONGEST_PORT];
    WEFT_TRY(find_folder(WEFT_ERR_SERVICE, false));
    WEFT_SCOPED char *path = path_of(job, service);
    if (!read_port(path, true, found) || strcmp(found, port) || unlink(path))
        return weft_fail(WEFT_ERR_SERVICE, "this job has not published that port as '%s'", service);
    for (size_t index = published.count; index-- > 0;)
        if (!strcmp(published.items[index].path, path))
            forget(index);
    return WEFT_OK;
}

int weft_service_look_up(const char *service, int (*nearness)(uint64_t job), char *port,
                         size_t room) {
    WEFT_TRY(find_folder(WEFT_ERR_NAME, false));
    DIR *files = opendir(folder);
    int best = -1;
    for (struct dirent *file; files && (file = readdir(files));) {
        char found[LONGEST_PORT], *rest;
        if (strtoull(file->d_name, &rest, 16) != hash_of(service) || *rest != '-')
            continue;
        uint64_t job = strtoull(rest + 1, NULL, 16);
        int near = nearness(job);
        WEFT_SCOPED char *path = path_of(job, service);
        if (near > best && read_port(path, near, found) && strlen(found) < room) {
            memcpy(port, found, strlen(found) + 1);
            best = near;
        }
    }
    if (files)
        closedir(files);
    if (best < 0)
        return weft_fail(WEFT_ERR_NAME, "no job has published '%s' in %s", service, folder);
    return WEFT_OK;
}

void weft_services_withdraw(void) {
    while (published.count) {
        unlink(published.items[0].path);
        forget(0);
    }
}
