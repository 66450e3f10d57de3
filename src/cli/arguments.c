#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"
#include "cli/command.h"

static const char *output_path;
static FILE *output;
static int output_error;

// Reads the option at `*cursor`, and leaves the cursor on the last word that it used.
static int read_option(weft_arguments *arguments, char ***cursor) {
    const char *word = **cursor;
    WEFT_SCOPED char *copy = weft_copy_text(word + strspn(word, "-"));
    char *value = copy;
    char *name = strsep(&value, "=");
    const weft_option *option = arguments->command->options;
    while (option && option->name && strcmp(option->name, name))
        option++;
    if (!option || !option->name)
        return weft_fail(WEFT_ERR_INPUT, "there is no option '%s'", word);
    if (value && !option->value)
        return weft_fail(WEFT_ERR_INPUT, "--%s takes no value", name);
    if (!option->value) {
        value = "";
    } else if (!value) {
        *cursor += 1;
        value = **cursor;
    }
    if (!value)
        return weft_fail(WEFT_ERR_INPUT, "--%s needs a value (%s)", name, option->value);
    json_object_set_new(arguments->options, name, json_string_nocheck(value)); // any bytes will do
    return WEFT_OK;
}

static int check_operands(const weft_arguments *arguments, const char *usage) {
    int allowed = 0;
    for (const char *word = usage; *word; word += strspn(word, " ")) {
        int length = (int)strcspn(word, " ");
        if (*word != '[' && allowed >= arguments->count)
            return weft_fail(WEFT_ERR_INPUT, "%.*s is missing", length, word);
        allowed++;
        word += length;
    }
    if (arguments->count > allowed && !strstr(usage, "..."))
        return weft_fail(WEFT_ERR_INPUT, "'%s' is one word too many", arguments->operands[allowed]);
    return WEFT_OK;
}

int weft_arguments_read(const weft_command *command, char **words, weft_arguments *arguments) {
    *arguments = (weft_arguments){command, words, .options = json_object()};
    const char *usage = command->operands ?: "";
    bool options_ended = false;
    for (char **cursor = words; *cursor; cursor++) {
        char *word = *cursor;
        if (options_ended || word[0] != '-' || !word[1]) {
            words[arguments->count++] = word;
            options_ended |= strstr(usage, "[ARGUMENT...]") != NULL;
        } else if (!strcmp(word, "--")) {
            options_ended = true;
        } else if (!strcmp(word, "--json")) {
            arguments->json = true;
        } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
            arguments->help = true;
        } else {
            WEFT_TRY(read_option(arguments, &cursor));
        }
    }
    words[arguments->count] = NULL;
    return arguments->help ? WEFT_OK : check_operands(arguments, usage);
}

const char *weft_option_text(const weft_arguments *arguments, const char *name,
                             const char *fallback) {
    return json_string_value(json_object_get(arguments->options, name)) ?: fallback;
}

bool weft_option_given(const weft_arguments *arguments, const char *name) {
    return weft_option_text(arguments, name, NULL) != NULL;
}

int weft_option_integer(const weft_arguments *arguments, const char *name, long least, long most,
                        long *value) {
    const char *text = weft_option_text(arguments, name, NULL);
    WEFT_SCOPED char *flag = weft_format("--%s", name);
    return text ? weft_parse_integer(flag, text, least, most, value) : WEFT_OK;
}

int weft_option_number(const weft_arguments *arguments, const char *name, double least, double most,
                       double *value) {
    const char *text = weft_option_text(arguments, name, NULL);
    if (text && (weft_parse_number(text, value) || *value < least || *value > most))
        return weft_fail(WEFT_ERR_INPUT, "--%s: '%s' is not a number from %g to %g", name, text,
                         least, most);
    return WEFT_OK;
}

FILE *weft_option_output(const weft_arguments *arguments, const char *name) {
    const char *path = weft_option_text(arguments, name, NULL);
    if (!path || weft_output_close())
        return NULL;
    output_path = path;
    output = fopen(path, "we");
    output_error = output ? 0 : errno;
    return output;
}

int weft_output_close(void) {
    errno = EIO; // for a write that failed earlier
    if (output && (fflush(output) || ferror(output) || fclose(output)))
        output_error = errno;
    output = NULL;
    errno = output_error;
    return output_error ? weft_fail(WEFT_ERR_SYSTEM, "cannot write %s: %m", output_path) : WEFT_OK;
}
