#include "launch/agent/tree/message.h"

#include <string.h>

void weft_pack_text(weft_chars *packed, const char *text) {
    WEFT_PUSH(*packed, text != NULL);
    if (text)
        WEFT_EXTEND(*packed, text, strlen(text) + 1);
}

const char *weft_unpack_text(const char **cursor) {
    bool present = **cursor;
    *cursor += 1;
    if (!present)
        return NULL;
    const char *text = *cursor;
    *cursor += strlen(text) + 1;
    return text;
}

void weft_pack_number(weft_chars *packed, int64_t number) {
    WEFT_EXTEND(*packed, &number, sizeof number);
}

int64_t weft_unpack_number(const char **cursor) {
    int64_t number;
    memcpy(&number, *cursor, sizeof number);
    *cursor += sizeof number;
    return number;
}

void weft_pack_words(weft_chars *packed, const weft_words *words) {
    for (int i = 0; i < words->count; i++)
        weft_pack_text(packed, words->items[i]);
    weft_pack_text(packed, NULL);
}

weft_words weft_unpack_words(const char **cursor) {
    weft_words words = {0};
    for (const char *word = weft_unpack_text(cursor); word; word = weft_unpack_text(cursor))
        weft_words_add(&words, word);
    return words;
}
