#include "fabric/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/base.h"

// Text that was copied from a web page has no-break spaces where it shows blanks.
static void plain_spaces(char *text) {
    char *out = strstr(text, "\xc2\xa0");
    for (const char *in = out; in && (*out = *in++); out++) {
        if (*out == '\xc2' && *in == '\xa0') {
            *out = ' ';
            in++;
        }
    }
}

// Text from a terminal may have colour codes, and text from a chat a fence of three backquotes.
static void drop_markup(char *text) {
    char *out = strpbrk(text, "\033`");
    for (const char *in = out; in && *in;) {
        size_t code = in[0] == '\033' && in[1] == '[' ? 2 + strspn(in + 2, "0123456789;") : 0;
        if (code && strchr("mK", in[code] ?: ' '))
            in += code + 1;
        else if (!strncmp(in, "```", 3) && (out == text || out[-1] == '\n'))
            in += strcspn(in, "\r\n");
        else
            *out++ = *in++;
    }
    if (out)
        *out = 0;
}

int weft_text_gather(weft_text *text, const char *name, weft_text_source *source, void *context) {
    *text = (weft_text){.name = name};
    size_t length = 0, room = 0;
    for (long got = 1; got > 0; length += got) {
        if (length > WEFT_MAX_TEXT_BYTES)
            return weft_fail(WEFT_ERR_INPUT, "%s is over the limit of 1 GiB", name);
        if (length == room) {
            room = WEFT_MIN(WEFT_MAX(2 * room, 1 << 16), (size_t)WEFT_MAX_TEXT_BYTES + 1);
            text->data = weft_resize(text->data, room + 1, 1);
        }
        got = source(context, text->data + length, room - length);
        if (got < 0)
            return weft_fail(WEFT_ERR_INPUT, "cannot read %s: %s", name, weft_error_text());
        if (memchr(text->data + length, 0, got))
            return weft_fail(WEFT_ERR_INPUT,
                             "%s is not plain text; if it is UTF-16, compressed or a workbook, "
                             "save it as UTF-8 text",
                             name);
    }
    text->data[length] = 0;
    plain_spaces(text->data);
    drop_markup(text->data);
    text->rest = text->data + (strncmp(text->data, "\xef\xbb\xbf", 3) ? 0 : 3);
    return WEFT_OK;
}

static long read_descriptor(void *context, char *buffer, size_t bytes) {
    long got = read(*(int *)context, buffer, bytes);
    if (got < 0)
        weft_fail(WEFT_ERR_INPUT, "%m");
    return got;
}

int weft_text_open(weft_text *text, const char *path) {
    *text = (weft_text){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return weft_fail(WEFT_ERR_INPUT, "cannot open %s: %m", path);
    int failure = weft_text_gather(text, path, read_descriptor, &descriptor);
    close(descriptor);
    return failure;
}

void weft_text_free(weft_text *text) {
    free(text->data);
    text->data = text->rest = NULL;
}

char *weft_trim(char *text) {
    text += strspn(text, " \t");
    size_t length = strlen(text);
    while (length && (text[length - 1] == ' ' || text[length - 1] == '\t'))
        text[--length] = 0;
    return text;
}

char *weft_text_line(weft_text *text) {
    char *line = text->rest, *end = line + strcspn(line, "\r\n");
    if (!*line)
        return NULL;
    text->rest = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
    text->line++;
    *end = 0;
    return weft_trim(line);
}

bool weft_text_has_line(const weft_text *text, const char *starts) {
    for (const char *line = text->rest; *line; line += strcspn(line, "\r\n")) {
        line += strspn(line, " \t\r\n");
        if (weft_begins_with(line, starts))
            return true;
    }
    return false;
}

int weft_find_choice(const char *text, const char *choices, const char *ends) {
    for (int position = 0;; position++) {
        const char *end = strchrnul(choices, '|');
        if (!strncasecmp(text, choices, end - choices) &&
            (!ends || strchr(ends, text[end - choices])))
            return position;
        if (!*end)
            return -1;
        choices = end + 1;
    }
}

bool weft_has_word(const char *text, const char *choices) {
    while (*text) {
        char word[32];
        int length = 0;
        while (isalpha((unsigned char)text[length]))
            length++;
        snprintf(word, sizeof word, "%.*s", length, text);
        if (length && weft_word_among(word, choices))
            return true;
        text += WEFT_MAX(length, 1);
    }
    return false;
}

char *weft_cut_cell(char **rest, char separator) {
    char *cell = *rest, *in = cell, *out = cell;
    if (!cell)
        return NULL;
    for (bool quoted = false, bracketed = false; *in && (*in != separator || quoted || bracketed);
         in++) {
        bracketed = *in == '[' || (bracketed && *in != ']');
        if (*in == '"')
            quoted = !quoted;
        else
            *out++ = *in;
    }
    *rest = *in ? in + 1 : NULL;
    *out = 0;
    return weft_trim(cell);
}

void weft_assume(weft_names *assumptions, const char *format, ...) {
    enum { MOST = 20 };
    char sentence[512];
    WEFT_PRINT_ARGUMENTS(sentence, sizeof sentence, format);
    for (char *letter = sentence; *letter; letter++) {
        if (*letter < ' ' || *letter > '~')
            *letter = '?';
    }
    if (assumptions->count < MOST)
        weft_names_add(assumptions, sentence);
}

bool weft_scan_whole(const char *text, long *number) {
    size_t digits = strspn(text, "0123456789");
    if (!digits || digits > 18 || text[digits])
        return false;
    *number = strtol(text, NULL, 10);
    return true;
}

// Bytes a second for one of `unit`, or 0. Only a lone b or B depends on its case.
static double unit_speed(const char *unit) {
    static const char prefixes[] = "KMGT";
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    double scale = 1;
    if (prefix) {
        bool binary = *++unit == 'i';
        unit += binary;
        scale = pow(binary ? 1024 : 1000, (double)(prefix - prefixes + 1));
    }
    if (weft_word_among(unit, "b|b/s|bps"))
        return *unit == 'B' ? scale : scale / 8;
    return weft_word_among(unit, "bit|bits|bit/s|bits/s") ? scale / 8 : 0;
}

int weft_parse_bandwidth(const char *text, double *bytes_per_second) {
    double number;
    const char *unit = weft_scan_number(text, &number);
    double speed = unit ? number * unit_speed(unit + strspn(unit, " ")) : 0;
    if (!(speed >= 0.125 && speed <= 1e18))
        return weft_fail(WEFT_ERR_INPUT,
                         "'%.60s' is not a speed; write it as 100Gbit, 25Mbit or 12.5GB/s", text);
    *bytes_per_second = speed;
    return WEFT_OK;
}

int weft_parse_duration(const char *text, double *seconds) {
    static const char *const units[] = {"|s|sec", "ms", "us|µs", "ns"};
    double number;
    const char *unit = weft_scan_number(text, &number);
    for (size_t i = 0; unit && number >= 0 && number <= 1e15 && i < WEFT_COUNT(units); i++) {
        if (weft_word_among(unit + strspn(unit, " "), units[i])) {
            *seconds = number / pow(1000, (double)i);
            return WEFT_OK;
        }
    }
    return weft_fail(WEFT_ERR_INPUT,
                     "'%.60s' is not a time of zero or more; write it as 0.5, 1.5ms or 2us", text);
}

bool weft_is_comment(const char *line) {
    static const char errors[] = "#N/A|#REF!|#DIV/0!|#VALUE!|#NAME?|#NUM!|#NULL!|#SPILL!";
    return *line == '#' && weft_find_choice(line, errors, ",;|\t\" ") < 0;
}
