#include "cli/commands/slurm/sbatch.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/file.h"
#include "base/words.h"
#include "fabric/text.h"

static const struct {
    const char *name;
    size_t shortest; // abbreviation that no other option shares
    char letter;
    const char *variable;
} known[] = {
    {"array", 2, 'a', "SBATCH_ARRAY_INX"},
    {"clusters", 7, 'M', "SBATCH_CLUSTERS"},
    {"comment", 3, 0, NULL},
    {"constraint", 5, 'C', "SBATCH_CONSTRAINT"},
    {"exclude", 6, 'x', NULL},
    {"gres", 4, 0, "SBATCH_GRES"},
    {"nodefile", 5, 'F', NULL},
    {"nodelist", 5, 'w', NULL},
    {"nodes", 5, 'N', NULL},
    {"partition", 4, 'p', "SBATCH_PARTITION"},
    {"reservation", 4, 0, "SBATCH_RESERVATION"},
    {"wrap", 2, 0, NULL},
};

static const char letters_without_values[] = "hHkOQsvVW";

// Finds the option that a word begins, or gives -1. `value` is what follows in the word, or NULL.
static int find_option(const char *word, const char **value) {
    bool is_long = word[1] == '-';
    const char *name = is_long ? word + 2 : word + 1 + strspn(word + 1, letters_without_values);
    size_t length = is_long ? strcspn(name, "=") : *name != 0;
    *value = name[length] ? name + length + is_long : NULL;
    for (size_t i = 0; length && i < WEFT_COUNT(known); i++) {
        bool abbreviates = length >= known[i].shortest && !strncmp(name, known[i].name, length);
        if (is_long ? abbreviates : *name == known[i].letter)
            return (int)i;
    }
    return -1;
}

// Plug-ins add options to sbatch, so a script cannot be told from an option's value by its place.
static bool is_script(const char *word) {
    struct stat file;
    if (stat(word, &file) || !S_ISREG(file.st_mode))
        return !stat(word, &file) && S_ISFIFO(file.st_mode);
    char start[2] = {0};
    int descriptor = open(word, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    weft_read_all(descriptor, start, sizeof start);
    close(descriptor);
    return !memcmp(start, "#!", sizeof start);
}

// Returns the position of the script, or of the end.
static int read_options(char *const *words, bool before_script, weft_sbatch *sbatch) {
    int at = 0;
    for (; words[at]; at++) {
        const char *word = words[at], *value;
        if (before_script && word[0] != '-' && is_script(word))
            break;
        sbatch->heterogeneous |= weft_word_among(word, ":|hetjob|packjob");
        int option = word[0] == '-' ? find_option(word, &value) : -1;
        if (option >= 0 && !value && words[at + 1])
            value = words[++at];
        if (option >= 0 && value)
            json_object_set_new(sbatch->options, known[option].name, json_string_nocheck(value));
    }
    return at;
}

// Cuts a directive into words as sbatch does: with quotes and backslashes, up to a bare '#'.
static void split_directive(char *line, weft_words *words) {
    for (char *in = line; *(in += strspn(in, " \t\r\n")) && *in != '#';) {
        char *out = in, quote = 0;
        weft_words_add(words, out);
        for (; *in && (quote || !strchr(" \t\r\n#", *in)); in++) {
            if (*in == '\\' && in[1])
                *out++ = *++in;
            else if (quote ? *in == quote : strchr("\"'", *in) != NULL)
                quote = quote ? 0 : *in;
            else
                *out++ = *in;
        }
        bool more = *in && *in != '#';
        *out = 0;
        if (!more)
            return;
        in++;
    }
}

// Directives end at the first command.
static int read_script(const char *path, weft_sbatch *sbatch) {
    FILE *file = fopen(path, "re");
    if (!file)
        return weft_fail(WEFT_ERR_INPUT, "cannot open %s: %m", path);
    WEFT_SCOPED char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        char first = line[strspn(line, " \t\r\n")];
        if (first && first != '#')
            break;
        WEFT_SCOPED weft_words words = {0};
        if (!strncmp(line, "#SBATCH", strlen("#SBATCH")))
            split_directive(line + strlen("#SBATCH"), &words);
        if (words.count)
            read_options(words.items, false, sbatch);
    }
    fclose(file);
    return WEFT_OK;
}

// A pipe can be read only once, and sbatch needs the script too.
static int copy_stream(int stream, int *copy) {
    *copy = memfd_create("script", 0);
    char buffer[4096];
    for (ssize_t got; (got = read(stream, buffer, sizeof buffer));) {
        if (got < 0 || !weft_write_all(*copy, buffer, (size_t)got))
            return weft_fail(WEFT_ERR_SYSTEM, "cannot read the script: %m");
    }
    return WEFT_OK;
}

static int read_any_script(char **word, bool wrapped, weft_sbatch *sbatch) {
    static char copy[32];
    struct stat file;
    if (*word && !stat(*word, &file) && S_ISREG(file.st_mode))
        return read_script(*word, sbatch);
    if (!*word && (wrapped || isatty(STDIN_FILENO)))
        return WEFT_OK;
    WEFT_TRY(
        copy_stream(*word ? open(*word, O_RDONLY | O_CLOEXEC) : STDIN_FILENO, &sbatch->script));
    snprintf(copy, sizeof copy, "/proc/self/fd/%d", sbatch->script);
    if (*word)
        *word = copy;
    else
        dup2(sbatch->script, STDIN_FILENO);
    return read_script(copy, sbatch);
}

int weft_sbatch_read(char **words, weft_sbatch *sbatch) {
    json_t *given = json_object();
    *sbatch = (weft_sbatch){.options = given, .given = given, .script = -1};
    int script = read_options(words, true, sbatch);
    while (sbatch->end < script && !weft_word_among(words[sbatch->end], ":|--"))
        sbatch->end++;
    sbatch->options = json_object();
    WEFT_TRY(read_any_script(&words[script], json_object_get(given, "wrap"), sbatch));
    for (size_t i = 0; i < WEFT_COUNT(known); i++) {
        const char *value = known[i].variable ? getenv(known[i].variable) : NULL;
        if (value && *value)
            json_object_set_new(sbatch->options, known[i].name, json_string_nocheck(value));
    }
    json_object_update(sbatch->options, given);
    return WEFT_OK;
}
