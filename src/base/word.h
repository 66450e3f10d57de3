// Words that people type: comparing them forgivingly, and guessing which was meant.
#pragma once

#include "base/base.h"

// Whether they are equal but for letter case, and `-` against `_`.
bool weft_word_same(const char *a, const char *b);

// The position of `word` among `words`, as weft_word_same sees it. If it is not there, returns -1
// and leaves a message that calls it a `what`, names the nearest of them and lists them.
int weft_word_find(const char *word, const char *what, const char *const *words, int count);
