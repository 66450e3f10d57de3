#include "base/word.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/error.h"

enum { COMPARED = 48, LISTED = 16 }; // letters of a word, and words in a message

static char fold(char letter) {
    if (letter >= 'A' && letter <= 'Z')
        return (char)(letter - 'A' + 'a');
    return letter == '_' ? '-' : letter;
}

bool weft_word_same(const char *a, const char *b) {
    for (; fold(*a) == fold(*b); a++, b++) {
        if (!*a)
            return true;
    }
    return false;
}

// How many letters must be added, dropped, changed or swapped with a neighbour.
static int distance(const char *a, const char *b) {
    int rows = (int)strnlen(a, COMPARED), columns = (int)strnlen(b, COMPARED);
    int cost[COMPARED + 1][COMPARED + 1];
    for (int i = 0; i <= rows; i++) {
        for (int j = 0; j <= columns; j++) {
            if (!i || !j) {
                cost[i][j] = i + j;
                continue;
            }
            int best = WEFT_MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = WEFT_MIN(best, cost[i - 1][j - 1] + (fold(a[i - 1]) != fold(b[j - 1])));
            bool swapped = i > 1 && j > 1 && fold(a[i - 1]) == fold(b[j - 2]) &&
                           fold(a[i - 2]) == fold(b[j - 1]);
            if (swapped)
                best = WEFT_MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

static const char *nearest(const char *word, const char *const *words, int count) {
    const char *best = "";
    int least = INT_MAX;
    for (int i = 0; i < count; i++) {
        bool abbreviates = strlen(word) >= 3 && !strncasecmp(word, words[i], strlen(word));
        int cost = abbreviates ? 1 : distance(word, words[i]);
        if (cost < least) {
            least = cost;
            best = words[i];
        }
    }
    return best;
}

int weft_word_find(const char *word, const char *what, const char *const *words, int count) {
    for (int i = 0; i < count; i++) {
        if (weft_word_same(word, words[i]))
            return i;
    }
    char list[512] = "";
    for (int i = 0; i < WEFT_MIN(count, LISTED); i++) {
        size_t used = strlen(list);
        snprintf(list + used, sizeof list - used, "%s%s", i ? ", " : "", words[i]);
    }
    weft_fail(WEFT_ERR_INPUT, "there is no %s '%.64s'; did you mean '%s'? (There are: %s%s)", what,
              word, nearest(word, words, count), list, count > LISTED ? ", ..." : "");
    return -1;
}
