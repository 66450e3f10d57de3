#include "boot/wire.h"

#include <sys/socket.h>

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

char *weft_pmi_line(weft_pmi_stream *stream) {
    char *line = stream->bytes + stream->start;
    char *newline = memchr(line, '\n', stream->end - stream->start);
    if (!newline)
        return NULL;
    *newline = '\0';
    stream->start = newline + 1 - stream->bytes;
    return line;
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

bool weft_pmi_text(const char *line, const char *name, char *value, size_t room) {
    size_t skip = strlen(name) + 1;
    for (const char *field = line; *field; field += strspn(field, " ")) {
        size_t length = strcspn(field, " ");
        if (length >= skip && field[skip - 1] == '=' && !memcmp(field, name, skip - 1)) {
            if (length - skip >= room)
                return false;
            *(char *)mempcpy(value, field + skip, length - skip) = '\0';
            return true;
        }
        field += length;
    }
    return false;
}

bool weft_pmi_integer(const char *line, const char *name, int *value) {
    char text[16], *rest;
    if (!weft_pmi_text(line, name, text, sizeof text))
        return false;
    long long number = strtoll(text, &rest, 10);
    if (rest == text || *rest || number < INT_MIN || number > INT_MAX)
        return false;
    *value = (int)number;
    return true;
}

bool weft_pmi_is(const char *line, const char *name, const char *expected) {
    char text[WEFT_PMI_NAME];
    return weft_pmi_text(line, name, text, sizeof text) && !strcmp(text, expected);
}

void weft_pmi_encode(const void *value, size_t bytes, char *text) {
    text = stpcpy(text, "x");
    for (size_t i = 0; i < bytes; i++)
        text += sprintf(text, "%02x", ((const unsigned char *)value)[i]);
}

static int digit_value(char digit) {
    return isdigit(digit) ? digit - '0' : digit - 'a' + 10;
}

bool weft_pmi_decode(const char *text, void *value, size_t *bytes) {
    if (*text++ != 'x')
        return false;
    size_t digits = strspn(text, "0123456789abcdef");
    if (text[digits] || digits % 2 || digits / 2 > *bytes)
        return false;
    *bytes = digits / 2;
    for (size_t i = 0; i < *bytes; i++)
        ((unsigned char *)value)[i] = digit_value(text[2 * i]) << 4 | digit_value(text[2 * i + 1]);
    return true;
}
