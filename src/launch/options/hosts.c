#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/words.h"
#include "fabric/hostlist.h"
#include "fabric/text.h"
#include "launch/mpiexec/launch.h"

enum { MOST_MEBIBYTES = 64 };

static bool is_number(const char *word) {
    return !word[strspn(word, "0123456789")];
}

// A name goes on to ssh and srun as a word of its own, so it must not look like anything else. Nor
// must a count or a keyword that has come adrift from its host pass for one.
static int add_host(weft_hosts *hosts, const char *name) {
    if (*name == '-' || !fnmatch("*[!-._@[:alnum:]]*", name, 0) || is_number(name) ||
        !strcasecmp(name, "slots"))
        return weft_fail(WEFT_ERR_INPUT,
                         "'%.80s' is not a host name; write HOST or HOST:4, or in a file also "
                         "HOST slots=4",
                         name);
    if (hosts->count == WEFT_MAX_HOSTS)
        return weft_fail(WEFT_ERR_INPUT, "there are more than %d hosts", WEFT_MAX_HOSTS);
    WEFT_PUSH(*hosts, (weft_listed_host){.name = weft_copy_text(name)});
    return WEFT_OK;
}

// An entry is a name or one of Slurm's ranges, and then perhaps a colon and a count for each host.
static int add_entry(weft_hosts *hosts, char *entry) {
    const char *names = strsep(&entry, ":");
    size_t first = hosts->count;
    WEFT_SCOPED weft_chars range = {0};
    if (strchr(names, '['))
        WEFT_TRY(weft_hostlist_read(names, &range));
    else
        WEFT_TRY(add_host(hosts, names));
    weft_each_name (name, range)
        WEFT_TRY(add_host(hosts, name));
    for (size_t i = first; entry && i < hosts->count; i++)
        WEFT_TRY(weft_read_count(names, entry, 1, &hosts->items[i].ranks));
    return WEFT_OK;
}

static int add_hosts(weft_hosts *hosts, char *list) {
    bool in_range = false;
    for (char *letter = list; *letter; letter++) {
        in_range = *letter == '[' || (in_range && *letter != ']');
        if (!in_range && strchr(",; \t\r", *letter))
            *letter = '\n';
    }
    while (list) {
        char *entry = strsep(&list, "\n");
        if (*entry)
            WEFT_TRY(add_entry(hosts, entry));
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
    size_t latest = hosts->count; // the first host of the last word that named any
    for (int i = 0; i < line.count; i++) {
        char *word = line.items[i], *count = word;
        if (!strncasecmp(word, "slots=", 6) || !strncasecmp(word, "cpu=", 4))
            count = strchr(word, '=') + 1;
        bool counts = count != word || is_number(word);
        if (counts && hosts->count > latest) {
            for (size_t host = latest; host < hosts->count; host++)
                WEFT_TRY(weft_read_count("slots", count, 1, &hosts->items[host].ranks));
        } else if (hosts->count == latest || !strchr(word, '=')) { // the rest tunes other launchers
            latest = hosts->count;
            WEFT_TRY(add_hosts(hosts, word));
        }
    }
    free(line.items);
    return WEFT_OK;
}

int weft_hosts_add_file(weft_hosts *hosts, const char *path) {
    WEFT_TRY(weft_read_word_lines(path, add_host_line, hosts));
    return hosts->count ? WEFT_OK : weft_fail(WEFT_ERR_INPUT, "%s names no host", path);
}

// Splits a trimmed line in place.
static int split_words(char *line, weft_words *words) {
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

int weft_read_word_lines(const char *path, int (*take)(weft_words line, void *context),
                         void *context) {
    weft_text text = {.name = path}; // never freed, since the words point into it
    WEFT_TRY(weft_read_text(path, MOST_MEBIBYTES, &text.rest));
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(text.rest, byte_order_mark, strlen(byte_order_mark)) == 0)
        text.rest += strlen(byte_order_mark);
    for (char *line = weft_text_line(&text); line; line = weft_text_line(&text)) {
        weft_words words = {0};
        WEFT_TEXT_TRY(&text, split_words(line, &words));
        if (words.count)
            WEFT_TEXT_TRY(&text, take(words, context));
    }
    return WEFT_OK;
}
