// The frame of the `weft` program. A command is one constant struct, in a file under commands/, and
// one line in commands/list.h. The frame reads the command line, prints help, and shows the
// command's result as tables or, with --json, as one object. It exits 0 on success, 2 if the
// command fails with WEFT_ERR_INPUT, and 1 on any other failure. A process runs one command once,
// so a command may keep what it opens in a static variable and never free it.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "fabric/text.h"

typedef struct {
    const char *name;  // without its dashes
    const char *value; // what help calls the value, such as "FILE"; NULL for a flag
    const char *help;
} weft_option;

typedef struct weft_command weft_command;

typedef struct {
    const weft_command *command;
    char **operands; // ends with NULL
    int count;
    json_t *options; // the text of those given, by name
    bool json, help;
} weft_arguments;

struct weft_command {
    const char *name; // one word or two, as in "policy check"
    // "FABRIC [TRAFFIC]" or "JOB CHANGE...": also says how many are allowed. With "[ARGUMENT...]",
    // every word after the first operand is an operand too.
    const char *operands;
    const char *summary;        // one line
    const char *details;        // further lines for --help, or NULL
    const weft_option *options; // ends with {0}; or NULL
    bool becomes_rank;          // it has no result, and its failure ends the job
    bool internal;              // only Weft starts it, so the list of commands leaves it out
    const char *withheld;       // keys that weft_show must leave out, separated by '|'; or NULL

    // Adds keys to `result`. A command that fails after adding some has them shown all the same.
    int (*run)(const weft_arguments *arguments, json_t *result);

    // Prints the result for people. If NULL, weft_show does. With `withheld`, this follows it.
    void (*show)(const json_t *result);
};

#define COMMAND(name) extern const weft_command weft_command_##name;
#include "cli/commands/list.h"
#undef COMMAND

// `words` holds what follows the command's name, and ends with NULL. It is reordered.
int weft_arguments_read(const weft_command *command, char **words, weft_arguments *arguments);

// An option's value, or `fallback` if it was not given.
const char *weft_option_text(const weft_arguments *arguments, const char *name,
                             const char *fallback);
bool weft_option_given(const weft_arguments *arguments, const char *name);

// These leave `*value` alone when the option was not given. The bounds are inclusive.
int weft_option_integer(const weft_arguments *arguments, const char *name, long least, long most,
                        long *value);
int weft_option_number(const weft_arguments *arguments, const char *name, double least, double most,
                       double *value);

// Creates the file that an option names. Gives NULL if the option was not given, or if that fails.
// The file is closed by the next, or by the frame. After one failure, every closing reports it.
FILE *weft_option_output(const weft_arguments *arguments, const char *name);
int weft_output_close(void);

// Runs a program, found as by execvp, to its end, and gives its output, which lasts until the next
// call. What it prints as errors is passed on if it succeeds, and is the message if it fails.
int weft_capture(const char *const *command, char *const *environment, weft_text *output);

// Prints an object, but for the keys in `withheld`: a line for each plain value or list of them,
// and a table for each list of objects.
void weft_show(const json_t *object, const char *withheld);

// A value as weft_show prints it. The caller frees it.
char *weft_describe(const json_t *value);

// Prints a list of objects as a table, with a column for each key.
void weft_show_table(const json_t *rows);

// The same after an empty line and a title; or for an empty list, nothing.
void weft_show_titled(const char *title, const json_t *rows);
