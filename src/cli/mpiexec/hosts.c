// Lists of hosts, and the files that mpiexec reads.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/mpiexec/options.h"

enum { LONGEST_FILE = 64 << 20 };

// A name goes on to ssh and srun as a word of its own, so it must not look like anything else.
static bool is_host_name(const char *name) {
    for (const char *letter = name; *letter; letter++) {
        if (!isalnum((unsigned char)*letter) && !strchr("-._@", *letter))
            return false;
    }
    return *name && *name != '-';
}

static int add_host(weft_hosts *hosts, char *entry) {
    weft_host host = {.name = strsep(&entry, ":")};
    if (!is_host_name(host.name))
        return weft_fail(WEFT_ERR_INPUT, "'%.80s' is not a host name", host.name);
    if (entry)
        WEFT_TRY(weft_read_count(host.name, entry, 1, &host.ranks));
    if (!(hosts->count & (hosts->count - 1)))
        hosts->items = weft_resize(hosts->items, 2 * (size_t)hosts->count + 1, sizeof host);
    hosts->items[hosts->count++] = host;
    return WEFT_OK;
}

static int add_hosts(weft_hosts *hosts, char *list) {
    for (char *entry; (entry = strsep(&list, ",; \t\r\n"));) {
        if (*entry)
            WEFT_TRY(add_host(hosts, entry));
    }
    return WEFT_OK;
}

int weft_hosts_add_list(weft_hosts *hosts, const char *list) {
    WEFT_TRY(add_hosts(hosts, weft_copy_text(list)));
    return hosts->count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "the list of hosts is empty");
}

// After its name, a host may have Open MPI's `slots=4`, or a bare count as Grid Engine writes.
static int add_host_line(weft_words line, void *context) {
    weft_hosts *hosts = context;
    int before = hosts->count;
    for (int i = 0; i < line.count; i++) {
        char *word = line.items[i], *count = word;
        if (!strncasecmp(word, "slots=", 6) || !strncasecmp(word, "cpu=", 4))
            count = strchr(word, '=') + 1;
        bool counts = count != word || !word[strspn(word, "0123456789")];
        if (counts && hosts->count > before)
            WEFT_TRY(weft_read_count("slots", count, 1, &hosts->items[hosts->count - 1].ranks));
        else if (hosts->count == before || !strchr(word, '=')) // the rest tunes other launchers
            WEFT_TRY(add_hosts(hosts, word));
    }
    free(line.items);
    return WEFT_OK;
}

int weft_hosts_add_file(weft_hosts *hosts, const char *path) {
    WEFT_TRY(weft_read_word_lines(path, add_host_line, hosts));
    return hosts->count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "%s names no host", path);
}

// Splits `line` in place.
static int split_words(char *line, weft_words *words) {
    static const char blanks[] = " \t";
    for (char *from = line + strspn(line, blanks); *from && *from != '#';
         from += strspn(from, blanks)) {
        char *to = from, quote = 0;
        weft_words_add(words, to);
        for (; *from && (quote || !strchr(blanks, *from)); from++) {
            if (quote ? *from == quote : *from == '"' || *from == '\'')
                quote = quote ? 0 : *from;
            else
                *to++ = *from;
        }
        if (quote)
            return weft_fail(WEFT_ERR_INPUT, "a quotation is not closed");
        from += *from != '\0';
        *to = '\0';
    }
    return WEFT_OK;
}

static int read_text(const char *path, char **text) {
    FILE *file = fopen(path, "re");
    if (!file)
        return weft_fail(WEFT_ERR_INPUT, "cannot read %s: %m", path);
    *text = weft_alloc(LONGEST_FILE + 1); // only the pages that are filled take memory
    size_t length = fread(*text, 1, LONGEST_FILE + 1, file);
    int failure = ferror(file) ? weft_fail(WEFT_ERR_INPUT, "cannot read %s: %m", path) : WEFT_OK;
    fclose(file);
    WEFT_TRY(failure);
    if (length > LONGEST_FILE)
        return weft_fail(WEFT_ERR_INPUT, "%s is longer than %d MiB", path, LONGEST_FILE >> 20);
    if (memchr(*text, '\0', length))
        return weft_fail(WEFT_ERR_INPUT, "%s is not plain text; save it as UTF-8", path);
    *text = weft_resize(*text, length + 1, 1);
    (*text)[length] = '\0';
    return WEFT_OK;
}

int weft_read_word_lines(const char *path, int (*take)(weft_words line, void *context),
                         void *context) {
    char *text = NULL;
    WEFT_TRY(read_text(path, &text));
    text += strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    for (int number = 1; *text; number++) {
        char *line = text, *end = text + strcspn(text, "\r\n");
        text = end + (*end != '\0') + !strncmp(end, "\r\n", 2);
        *end = '\0';
        weft_words words = {0};
        if (split_words(line, &words) || (words.count && take(words, context)))
            return weft_fail(WEFT_ERR_INPUT, "%s:%d: %s", path, number, weft_error_text());
    }
    return WEFT_OK;
}
