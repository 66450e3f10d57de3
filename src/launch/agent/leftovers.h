// Files that must not outlast an agent. Its guard and its supervisor share the list, so that
// whichever survives removes them.
#pragma once

typedef enum { WEFT_LEFTOVER_INVITATION, WEFT_LEFTOVER_IMAGES, WEFT_LEFTOVER_KINDS } weft_leftover;

// Before the guard forks.
int weft_leftovers_start(void);

// Names the files, and the folders of files, whose paths begin with `prefix`.
void weft_leftovers_expect(weft_leftover kind, const char *prefix);

// Removes those whose names go on with `sequel`.
void weft_leftovers_remove(const char *sequel);
