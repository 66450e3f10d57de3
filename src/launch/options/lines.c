#include "launch/options/lines.h"

#include <ctype.h>

#include "base/file.h"
#include "fabric/text.h"

enum { MOST_MEBIBYTES = 64 };

static long take_text(void *context, char *buffer, size_t room) {
    const char **rest = context;
    size_t length = strnlen(*rest, room);
    memcpy(buffer, *rest, length);
    *rest += length;
    return (long)length;
}

// A line that ends with a blank and a backslash goes on in the next, as in a shell.
static char *next_line(weft_text *text) {
    char *line = weft_text_line(text);
    for (char *part = line; part && *part != '#' && *text->rest;) {
        size_t length = strlen(part);
        if (length < 2 || strcmp(part + length - 2, " \\") != 0)
            break;
        char *backslash = part + length - 1;
        part = weft_text_line(text);
        memset(backslash, ' ', (size_t)(part - backslash));
    }
    return line;
}

int weft_read_lines(const char *path, weft_line_reader *take, void *context) {
    WEFT_SCOPED char *bytes = NULL;
    WEFT_TRY(weft_read_text(path, MOST_MEBIBYTES, &bytes));
    weft_text text; // never freed, since what is read points into it
    const char *rest = bytes;
    WEFT_TRY(weft_text_gather(&text, path, take_text, &rest));
    for (char *line = next_line(&text); line; line = next_line(&text)) {
        if (*line && !weft_begins_with(line, "#|// "))
            WEFT_TEXT_TRY(&text, take(line, context));
    }
    return WEFT_OK;
}

int weft_split_words(char *line, weft_words *words) {
    for (char *from = line; *from && *from != '#'; from += strspn(from, " \t")) {
        char *to = from, quote = 0;
        weft_words_add(words, to);
        for (; *from && (quote || !isblank((unsigned char)*from)); from++) {
            bool opens = !quote && (*from == '"' || *from == '\'');
            if (opens)
                quote = *from;
            else if (*from == quote)
                quote = 0;
            else
                *to++ = *from;
        }
        if (quote)
            return weft_fail(WEFT_ERR_INPUT, "a quotation is not closed");
        if (*from)
            from++;
        *to = '\0';
    }
    return WEFT_OK;
}

void weft_close_up(char *line, const char *signs) {
    char *to = line;
    for (const char *from = line; *from && *from != '#';) {
        size_t blanks = strspn(from, " \t");
        if (!blanks) {
            *to++ = *from++;
            continue;
        }
        from += blanks;
        bool at_an_end = to == line || !*from || *from == '#';
        if (!at_an_end && !strchr(signs, to[-1]) && !strchr(signs, *from))
            *to++ = ' ';
    }
    *to = '\0';
}
