#include "base/file.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/base.h"

int weft_read_text(const char *path, int most_mebibytes, char **text) {
    FILE *file = fopen(path, "re");
    if (!file)
        return weft_fail(WEFT_ERR_INPUT, "cannot read %s: %m", path);
    size_t most = (size_t)most_mebibytes << 20;
    WEFT_SCOPED char *bytes = weft_alloc(most + 1); // only the pages that are filled take memory
    size_t length = fread(bytes, 1, most + 1, file);
    int failure = ferror(file) ? weft_fail(WEFT_ERR_INPUT, "cannot read %s: %m", path) : WEFT_OK;
    fclose(file);
    WEFT_TRY(failure);
    if (length > most)
        return weft_fail(WEFT_ERR_INPUT, "%s is longer than %d MiB", path, most_mebibytes);
    if (memchr(bytes, '\0', length))
        return weft_fail(WEFT_ERR_INPUT, "%s is not plain text; save it as UTF-8", path);
    *text = weft_format("%.*s", (int)length, bytes);
    return WEFT_OK;
}

bool weft_read_all(int descriptor, void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(descriptor, (char *)bytes + done, count - done));
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

bool weft_write_all(int descriptor, const void *bytes, size_t count) {
    for (size_t done = 0; done < count;) {
        ssize_t written = write(descriptor, (const char *)bytes + done, count - done);
        if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){descriptor, POLLOUT, 0}, 1, -1);
        else if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)WEFT_MAX(written, 0);
    }
    return true;
}

char *weft_read_until(int descriptor, char end, size_t most, int watched, uint64_t deadline) {
    char *text = NULL;
    for (size_t length = 0, room = 0; length < most;) {
        if (length == room) {
            room = WEFT_MIN(2 * room + 4096, most);
            text = weft_resize(text, room, 1);
        }
        struct pollfd either[] = {{descriptor, POLLIN, 0}, {watched, POLLIN, 0}};
        TEMP_FAILURE_RETRY(poll(either, 2, weft_milliseconds_until(deadline)));
        ssize_t got = either[0].revents ? read(descriptor, text + length, room - length) : 0;
        if (got <= 0)
            break;
        length += (size_t)got;
        if (text[length - 1] == end) {
            text[length - 1] = '\0';
            return text;
        }
    }
    free(text);
    return NULL;
}

bool weft_allow_descriptors(void) {
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur >= files.rlim_max)
        return false;
    files.rlim_cur = files.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &files) == 0;
}
