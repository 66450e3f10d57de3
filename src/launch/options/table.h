// The options of mpiexec, which table.c lists and options.c reads.
#pragma once

#include "launch/options/options.h"
#include "launch/options/placement.h"

typedef struct {
    const char *names;   // with spaces between
    const char *value;   // NULL for a flag; a space in it calls for a second word
    const char *help;    // NULL to leave it out of the help
    const char *heading; // in the help, if a group begins here
    bool two_dashes;     // the help shows it so, as Open MPI does
    int signs;           // of weft_sign

    // Where the value goes. An option with none of these changes nothing.
    bool *flag;
    const char **text;
    int *count; // from 1 up
    int (*read)(const char *value);
    void (*note)(const char *name, const char *value);
    weft_words *settings;
    const char *variable; // the one that it sets there, unless the user names it
    const char *form;     // the value of `directive`, in which %s stands for the option's
    weft_directive directive;
    const char *refusal; // why it cannot be obeyed
} weft_option;

// Ends with one that has no names.
extern const weft_option weft_options[];

// The program whose options are being read.
extern weft_program weft_next_program;

// Reads programs and their options from a file.
int weft_read_program_file(const char *path);

// The form, with the value in place of any %s in it.
const char *weft_fill_form(const char *form, const char *value);
