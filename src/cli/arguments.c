#include "base/setting.h"
#include "cli/command.h"

static int count_options(const weft_command *command) {
    int count = 0;
    while (command->options && command->options[count].name)
        count++;
    return count;
}

static int find_option(const weft_command *command, const char *name, size_t length) {
    for (int i = 0; i < count_options(command); i++) {
        const char *known = command->options[i].name;
        if (strlen(known) == length && !memcmp(known, name, length))
            return i;
    }
    return -1;
}

// Reads the option at `*cursor`, and leaves the cursor on the last word that it used.
static int read_option(weft_arguments *arguments, char ***cursor) {
    const char *word = **cursor, *name = word + strspn(word, "-");
    size_t length = strcspn(name, "=");
    int index = find_option(arguments->command, name, length);
    if (index < 0)
        return weft_fail(WEFT_ERR_INPUT, "there is no option '%s'", word);

    const weft_option *option = &arguments->command->options[index];
    const char *value = name[length] ? name + length + 1 : NULL;
    if (value && !option->value)
        return weft_fail(WEFT_ERR_INPUT, "--%s takes no value", option->name);
    if (!value)
        value = option->value ? *++*cursor : "";
    if (!value)
        return weft_fail(WEFT_ERR_INPUT, "--%s needs a value (%s)", option->name, option->value);
    arguments->values[index] = value;
    return WEFT_OK;
}

static int check_operands(const weft_arguments *arguments) {
    const char *usage = arguments->command->operands ? arguments->command->operands : "";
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
    *arguments = (weft_arguments){
        .command = command,
        .operands = words,
        .values = weft_alloc_zero(count_options(command), sizeof(char *)),
    };
    bool options_ended = false;
    for (char **cursor = words; *cursor; cursor++) {
        char *word = *cursor;
        if (options_ended || word[0] != '-' || !word[1]) {
            words[arguments->count++] = word;
            options_ended |= command->runs_program;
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
    return arguments->help ? WEFT_OK : check_operands(arguments);
}

const char *weft_option_text(const weft_arguments *arguments, const char *name,
                             const char *fallback) {
    int index = find_option(arguments->command, name, strlen(name));
    return index >= 0 && arguments->values[index] ? arguments->values[index] : fallback;
}

bool weft_option_given(const weft_arguments *arguments, const char *name) {
    return weft_option_text(arguments, name, NULL) != NULL;
}

int weft_option_integer(const weft_arguments *arguments, const char *name, long least, long most,
                        long *value) {
    const char *text = weft_option_text(arguments, name, NULL);
    if (!text)
        return WEFT_OK;
    char flag[64];
    snprintf(flag, sizeof flag, "--%s", name);
    return weft_parse_integer(flag, text, least, most, value);
}

int weft_option_number(const weft_arguments *arguments, const char *name, double least, double most,
                       double *value) {
    const char *text = weft_option_text(arguments, name, NULL);
    if (!text)
        return WEFT_OK;
    char *rest;
    double number = strtod(text, &rest);
    if (rest == text || *rest || !(number >= least && number <= most))
        return weft_fail(WEFT_ERR_INPUT, "--%s: '%s' is not a number from %g to %g", name, text,
                         least, most);
    *value = number;
    return WEFT_OK;
}
