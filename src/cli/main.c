#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "boot/boot.h"
#include "cli/command.h"

static const weft_command *const commands[] = {
#define COMMAND(name) &weft_command_##name,
#include "cli/commands/list.h"
#undef COMMAND
};

// Finds the first command whose name is the first word or two, and steps over them.
static const weft_command *find_command(char ***words) {
    WEFT_SCOPED char *both = weft_format("%s %s", (*words)[0], (*words)[1] ?: "");
    for (size_t i = 0; i < WEFT_COUNT(commands); i++) {
        bool two = !strcmp(commands[i]->name, both);
        if (two || !strcmp(commands[i]->name, **words)) {
            *words += two ? 2 : 1;
            return commands[i];
        }
    }
    return NULL;
}

static void list_commands(FILE *stream) {
    fputs("usage: weft COMMAND [--json] ...\n\n"
          "Inspect and steer MPI jobs, and plan their use of a network\n\n",
          stream);
    for (size_t i = 0; i < WEFT_COUNT(commands); i++) {
        if (!commands[i]->internal)
            fprintf(stream, "  %-14s%s\n", commands[i]->name, commands[i]->summary);
    }
    fputs("\n`weft COMMAND --help` describes one. Jobs are started by Weft's mpiexec, which is "
          "named\n"
          "mpiexec.weft where it is installed beside the system's MPI. The exit status is 0 on\n"
          "success, 2 for bad usage or input, and 1 for any other failure.\n",
          stream);
}

static void print_usage(FILE *stream, const weft_command *command) {
    fprintf(stream, "usage: weft %s [OPTION...] %s\n", command->name, command->operands ?: "");
}

static void print_option(const weft_option *option) {
    int used = printf("  --%s %s", option->name, option->value ? option->value : "");
    printf("%*s%s\n", WEFT_MAX(26 - used, 2), "", option->help);
}

static void print_help(const weft_command *command) {
    print_usage(stdout, command);
    printf("\n%s\n\n", command->summary);
    for (const weft_option *option = command->options; option && option->name; option++)
        print_option(option);
    if (!command->becomes_rank)
        print_option(&(weft_option){"json", NULL, "print the result as one JSON object"});
    if (command->details)
        printf("\n%s\n", command->details);
}

static int run(const weft_arguments *arguments) {
    const weft_command *command = arguments->command;
    json_auto_t *result = json_object();
    int failure = command->run(arguments, result);
    if (!failure)
        failure = weft_output_close();
    bool shown = !failure || json_object_size(result);
    if (shown && arguments->json) {
        json_dumpf(result, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15));
        putchar('\n');
    } else if (shown) {
        if (command->withheld || !command->show)
            weft_show(result, command->withheld ?: "");
        if (command->show)
            command->show(result);
    }
    bool unwritten = fflush(stdout) || ferror(stdout);
    if (unwritten && !failure)
        return weft_fail(WEFT_ERR_SYSTEM, "cannot write the result: %m");
    return failure;
}

static int dispatch(const weft_command *command, char **words, bool help) {
    static weft_arguments arguments;
    int misuse = help ? WEFT_OK : weft_arguments_read(command, words, &arguments);
    if (!misuse && (help || arguments.help)) {
        print_help(command);
        return 0;
    }
    int failure = misuse;
    if (!misuse)
        failure = run(&arguments);
    if (failure)
        fprintf(stderr, "weft %s: %s\n", command->name, weft_error_text());
    if (misuse)
        print_usage(stderr, command);
    int status = weft_exit_status(failure);
    if (failure && command->becomes_rank)
        weft_boot_give_up(status);
    return status;
}

int main(int count, char **words) {
    if (count < 2) {
        list_commands(stderr);
        return 2;
    }
    if (!strcmp(words[1], "--version")) {
        puts("Weft " WEFT_VERSION);
        return 0;
    }
    bool help = !strcmp(words[1], "help") || !strcmp(words[1], "--help") || !strcmp(words[1], "-h");
    char **rest = words + (help ? 2 : 1);
    if (!*rest) {
        list_commands(stdout);
        return 0;
    }
    const weft_command *command = find_command(&rest);
    if (command)
        return dispatch(command, rest, help);
    fprintf(stderr, "weft: there is no command '%s'\n", *rest);
    list_commands(stderr);
    return 2;
}
