// Results as people read them.

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/base.h"
#include "base/error.h"
#include "cli/command.h"
#include "fabric/text.h"

static void write_value(FILE *stream, const json_t *value) {
    const char *key, *separator = "";
    size_t index;
    json_t *member;
    if (json_is_string(value)) {
        // Names come from users' files and may hold control characters, which a terminal would
        // obey.
        for (const char *text = json_string_value(value); *text; text++)
            fputc(iscntrl((unsigned char)*text) ? '?' : *text, stream);
    } else if (json_is_integer(value)) {
        fprintf(stream, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        fprintf(stream, "%.6g", json_real_value(value));
    } else if (json_is_boolean(value)) {
        fputs(json_is_true(value) ? "yes" : "no", stream);
    } else if (json_array_size(value)) {
        json_array_foreach (value, index, member) {
            fputs(index ? ", " : "", stream);
            write_value(stream, member);
        }
    } else if (json_object_size(value)) {
        json_object_foreach ((json_t *)value, key, member) {
            fprintf(stream, "%s%s=", separator, key);
            write_value(stream, member);
            separator = " ";
        }
    } else {
        fputc('-', stream);
    }
}

char *weft_describe(const json_t *value) {
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        weft_panic("out of memory");
    write_value(stream, value);
    fclose(stream);
    return text;
}

// Maps each key of the rows to the width of its column.
static json_t *measure_columns(const json_t *rows) {
    json_t *columns = json_object(), *row, *value;
    const char *key;
    size_t index;
    json_array_foreach (rows, index, row) {
        json_object_foreach (row, key, value) {
            WEFT_SCOPED char *text = weft_describe(value);
            json_int_t width = (json_int_t)WEFT_MAX(strlen(text), strlen(key));
            if (width > json_integer_value(json_object_get(columns, key)))
                json_object_set_new(columns, key, json_integer(width));
        }
    }
    return columns;
}

// Without a row, prints the headings.
static void show_row(json_t *columns, const json_t *row) {
    const char *key;
    json_t *width;
    int padding = 0;
    json_object_foreach (columns, key, width) {
        WEFT_SCOPED char *text =
            row ? weft_describe(json_object_get(row, key)) : weft_copy_text(key);
        printf("%*s%s", padding, "", text);
        padding = (int)(json_integer_value(width) - strlen(text)) + 2;
    }
    putchar('\n');
}

void weft_show_table(const json_t *rows) {
    json_auto_t *columns = measure_columns(rows);
    show_row(columns, NULL);
    for (size_t i = 0; i < json_array_size(rows); i++)
        show_row(columns, json_array_get(rows, i));
}

void weft_show_titled(const char *title, const json_t *rows) {
    if (!json_array_size(rows))
        return;
    printf("\n%s\n", title);
    weft_show_table(rows);
}

void weft_show(const json_t *object, const char *withheld) {
    json_auto_t *plain = json_object(), *tables = json_array();
    const char *key;
    json_t *value;
    int width = 0;
    json_object_foreach ((json_t *)object, key, value) {
        if (weft_word_among(key, withheld))
            continue;
        if (json_is_object(json_array_get(value, 0))) {
            json_array_append(tables, value);
        } else {
            json_object_set(plain, key, value);
            width = WEFT_MAX(width, (int)strlen(key));
        }
    }
    json_object_foreach (plain, key, value) {
        WEFT_SCOPED char *text = weft_describe(value);
        printf("%-*s  %s\n", width, key, text);
    }
    for (size_t i = 0; i < json_array_size(tables); i++) {
        fputs(i || width ? "\n" : "", stdout);
        weft_show_table(json_array_get(tables, i));
    }
}
