#include "boot/wire.h"

#include <envz.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "base/base.h"

int weft_pmi_receive(weft_pmi_stream *stream, bool *arrived) {
    stream->end -= stream->start;
    memmove(stream->bytes, stream->bytes + stream->start, stream->end);
    stream->start = 0;
    size_t room = sizeof stream->bytes - stream->end;
    if (!room)
        return weft_fail(WEFT_ERR_INPUT, "a PMI line is longer than %d bytes", WEFT_PMI_LINE);

    ssize_t got = recv(stream->descriptor, stream->bytes + stream->end, room, MSG_DONTWAIT);
    *arrived = got > 0;
    if (got > 0)
        stream->end += got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        return weft_fail(WEFT_ERR_SYSTEM, "the PMI connection has closed");
    return WEFT_OK;
}

bool weft_pmi_take(weft_pmi_stream *stream, weft_pmi_line *line) {
    char *start = stream->bytes + stream->start;
    char *newline = memchr(start, '\n', stream->end - stream->start);
    if (!newline)
        return false;
    *line = (weft_pmi_line){start, newline + 1 - start};
    stream->start += line->bytes;
    *newline = '\0';
    while (start)
        strsep(&start, " ");
    return true;
}

int weft_pmi_send(int descriptor, const char *format, ...) {
    char line[WEFT_PMI_LINE];
    va_list arguments;
    va_start(arguments, format);
    size_t length = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (length >= sizeof line)
        return weft_fail(WEFT_ERR_INPUT, "a PMI line is longer than %d bytes", WEFT_PMI_LINE);
    line[length++] = '\n';

    for (size_t done = 0; done < length;) {
        ssize_t sent = send(descriptor, line + done, length - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return weft_fail(WEFT_ERR_SYSTEM, "cannot write to the PMI connection: %m");
        done += WEFT_MAX(sent, 0);
    }
    return WEFT_OK;
}

const char *weft_pmi_text(weft_pmi_line line, const char *name, const char *fallback) {
    return envz_get(line.fields, line.bytes, name) ?: fallback;
}

int weft_pmi_integer(weft_pmi_line line, const char *name, int fallback) {
    const char *text = weft_pmi_text(line, name, "");
    char *rest;
    long long number = strtoll(text, &rest, 10);
    bool is_number = rest != text && *rest == '\0';
    bool fits = number >= INT_MIN && number <= INT_MAX;
    return is_number && fits ? (int)number : fallback;
}
