// Turns Open MPI's options for output into patterns, as output.c expands them.
#include "fabric/text.h"
#include "launch/options/output.h"

// The pattern that stands for a path as it is, and then `rest`.
static char *pattern_of(const char *path, const char *rest) {
    weft_chars pattern = {0};
    for (; *path; path++) {
        if (*path == '%')
            WEFT_PUSH(pattern, '%');
        WEFT_PUSH(pattern, *path);
    }
    WEFT_EXTEND(pattern, rest, strlen(rest) + 1);
    return pattern.items;
}

// Open MPI numbers its first job 1.
static void use_folder(const char *folder, bool with_job) {
    const char *pattern = pattern_of(folder, with_job ? "/1/rank.%R/%s" : "/rank.%R/%s");
    weft_output.files[0] = weft_output.files[1] = pattern;
}

int weft_output_read_folder(const char *text) {
    WEFT_SCOPED char *folder = weft_copy_text(text);
    char *rest = folder;
    strsep(&rest, ":");
    bool with_job = true;
    weft_output.copied = true;
    while (rest) {
        const char *qualifier = strsep(&rest, ":,");
        if (weft_word_among(qualifier, "nojobid"))
            with_job = false;
        else if (weft_word_among(qualifier, "nocopy"))
            weft_output.copied = false;
        else
            return weft_fail(WEFT_ERR_INPUT, "'%s' is not nojobid or nocopy", qualifier);
    }
    if (!*folder)
        return weft_fail(WEFT_ERR_INPUT, "the folder needs a name");
    use_folder(folder, with_job);
    return WEFT_OK;
}

static int read_directive(const char *word) {
    const char *path = strchr(word, '=') ? strchr(word, '=') + 1 : "";
    if (weft_begins_with(word, "dir=|directory=") && *path) {
        use_folder(path, true);
    } else if (weft_begins_with(word, "file=|filename=") && *path) {
        weft_output.files[0] = pattern_of(path, ".1.%R.out");
        weft_output.files[1] = pattern_of(path, ".1.%R.err");
    } else if (weft_word_among(word, "tag|tag-fullname")) {
        weft_output.labels[0] = weft_output.labels[1] = "[1,%r]<%s>: ";
    } else if (weft_word_among(word, "tag-detailed")) {
        weft_output.labels[0] = weft_output.labels[1] = "[1,%r][%h]<%s>: ";
    } else if (weft_word_among(word, "rank")) {
        weft_output.labels[0] = weft_output.labels[1] = "[%r]<%s>: ";
    } else if (weft_word_among(word, "timestamp")) {
        weft_output.timestamps = true;
    } else if (weft_word_among(word, "merge|merge-stderr|merge-stderr-to-stdout")) {
        weft_output.merged = true;
    } else if (weft_word_among(word, "copy|nocopy")) {
        weft_output.copied = weft_word_among(word, "copy");
    } else if (!weft_word_among(word, "raw")) {
        return weft_fail(WEFT_ERR_INPUT,
                         "'%s' is not tag, tag-detailed, rank, timestamp, merge, dir=FOLDER, "
                         "file=NAME or nocopy",
                         word);
    }
    return WEFT_OK;
}

int weft_output_read_directives(const char *text) {
    WEFT_SCOPED char *copy = weft_copy_text(text);
    weft_output.copied = true;
    for (char *rest = copy; rest;)
        WEFT_TRY(read_directive(strsep(&rest, ",:")));
    return WEFT_OK;
}
