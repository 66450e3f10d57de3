// Settings come from WEFT_* environment variables. An empty variable counts as unset, and a value
// that cannot be read is an error, never a silent default.
#pragma once

#include "base/base.h"

// The variable's value, or `fallback`.
const char *weft_setting(const char *name, const char *fallback);

// These leave `*value` alone when the variable is unset.
int weft_setting_number(const char *name, double *value); // not negative
int weft_setting_flag(const char *name, bool *value);     // 1/0, yes/no, on/off, true/false

// Reads a size such as 4096, 64K, 1.5 MiB or 2GB, in any letter case. K, M, G and T, alone or with
// iB, are powers of 1024; with B they are powers of 1000.
int weft_parse_bytes(const char *text, uint64_t *bytes);

// Reads a finite number from the start of `text`, with a decimal point whatever the locale, and
// returns what follows it; or returns NULL.
const char *weft_scan_number(const char *text, double *number);

// Reads a number of zero or more, likewise.
int weft_parse_number(const char *text, double *value);

// Reads a whole number. The bounds are inclusive, and `what` names the number in an error.
int weft_parse_integer(const char *what, const char *text, long least, long most, long *value);
