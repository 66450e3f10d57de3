#include "cli/remote.h"

#include "cli/install.h"

int weft_check_host(const char *host) {
    if (*host == '-' || !*host || strpbrk(host, " \t\n'\"`$;&|<>()\\"))
        return weft_fail(WEFT_ERR_INPUT, "'%.80s' is not a host name", host);
    return WEFT_OK;
}

// A remote shell joins its words into one line for another shell.
static char *quote(const char *text) {
    char *quoted = weft_alloc(4 * strlen(text) + 3), *end = quoted;
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    memcpy(end, "'", 2);
    return quoted;
}

weft_words weft_command_on(const char *host, const char *command) {
    weft_words words = {0};
    WEFT_SCOPED char *program = weft_format("%s/bin/weft", weft_prefix());
    if (host) {
        weft_words_add(&words, weft_format("%s/libexec/weft/rsh", weft_prefix()));
        weft_words_add(&words, weft_copy_text(host));
    }
    weft_words_add(&words, host ? quote(program) : weft_copy_text(program));
    weft_words_add(&words, weft_copy_text(command));
    return words;
}
