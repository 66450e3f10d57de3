// Error codes, classes and strings.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/meanings.h"
#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "mpi/attribute.h"
#include "mpi/chapter.h"
#include "mpi/errors.h"
#include "mpi/info.h"
#include "mpi/process/process.h"

enum {
    CLASS_BITS = 7,
    FIRST_SERIAL = 8, // keeps codes clear of the tool interface's, which go up to 1023
    KEPT = 64,        // how many messages are remembered
};

#define LAST_CODE (weft_dialect.last_code)
#define FIRST_ADDED (LAST_CODE + 1)

#define CLASS(name)                                                                                \
    [WEFT_ERR_##name] = {MPI_ERR_##name, "MPI_ERR_" #name, MEANING_OF_MPI_ERR_##name},
static const struct {
    int class;
    const char *name, *meaning;
} classes[WEFT_ERR_KINDS] = {[WEFT_OK] = {MPI_SUCCESS, "MPI_SUCCESS", "no error"},
                             [WEFT_ERR_INPUT] = {MPI_ERR_OTHER, "MPI_ERR_OTHER", NULL},
                             [WEFT_ERR_SYSTEM] = {MPI_ERR_OTHER, "MPI_ERR_OTHER", NULL},
                             WEFT_MPI_ERRORS(CLASS)};

static struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} recent[KEPT];

// The program's own classes and codes, from FIRST_ADDED up. A removed one has class 0.
struct added_code {
    int class;
    char *text;
};
static WEFT_ARRAY(struct added_code) added;

static _Thread_local int code_from_callback;

int weft_outcome(int code, const char *callback) {
    if (code == MPI_SUCCESS)
        return WEFT_OK;
    code_from_callback = code;
    return weft_fail(WEFT_ERR_KINDS, "%s returned the error code %d", callback, code);
}

void weft_describe_error(char text[MPI_MAX_ERROR_STRING], int kind, const char *call) {
    char rank[32] = "";
    if (weft_process_rank >= 0)
        snprintf(rank, sizeof rank, "rank %d: ", weft_process_rank);
    bool has_class = kind < WEFT_ERR_KINDS;
    if (has_class)
        snprintf(text, MPI_MAX_ERROR_STRING, "%s%s: %.400s (%s)", rank, call, weft_error_text(),
                 classes[kind].name);
    else
        snprintf(text, MPI_MAX_ERROR_STRING, "%s%s: %.400s", rank, call, weft_error_text());
}

int weft_error_code(int kind, const char *call) {
    static unsigned count;
    if (kind == WEFT_OK)
        return MPI_SUCCESS;
    if (kind == WEFT_ERR_KINDS)
        return code_from_callback;
    unsigned serials = ((MPI_ERR_LASTCODE >> CLASS_BITS) - FIRST_SERIAL) / KEPT * KEPT;
    int serial = WEFT_LIKE_OPENMPI ? 0 : FIRST_SERIAL + (int)(count++ % serials);
    recent[serial % KEPT].code = serial << CLASS_BITS | weft_callers_class(classes[kind].class);
    weft_describe_error(recent[serial % KEPT].text, kind, call);
    return recent[serial % KEPT].code;
}

static struct added_code *find_added(int code) {
    bool known = code >= FIRST_ADDED && code - FIRST_ADDED < (int)added.count;
    return known && added.items[code - FIRST_ADDED].class ? &added.items[code - FIRST_ADDED] : NULL;
}

int weft_error_class(int code) {
    if (find_added(code))
        return find_added(code)->class;
    if (code < 0 || code > LAST_CODE)
        return weft_callers_class(MPI_ERR_UNKNOWN);
    bool plain = code >> CLASS_BITS < FIRST_SERIAL || code == LAST_CODE;
    return plain ? code : code & ((1 << CLASS_BITS) - 1);
}

int weft_error_string(int code, char text[MPI_MAX_ERROR_STRING]) {
    const struct added_code *own = find_added(code);
    int slot = (int)((unsigned)code >> CLASS_BITS) % KEPT;
    int kind = 0;
    while (kind < WEFT_ERR_KINDS &&
           weft_callers_class(classes[kind].class) != weft_error_class(code))
        kind++;
    if (own)
        return weft_give_text(text, MPI_MAX_ERROR_STRING, own->text ? own->text : "");
    bool is_recent = code && recent[slot].code == code;
    if (WEFT_LIKE_OPENMPI && kind < WEFT_ERR_KINDS)
        return sprintf(text, "%s: %.400s", classes[kind].name,
                       is_recent ? recent[slot].text : classes[kind].meaning);
    if (is_recent)
        return weft_give_text(text, MPI_MAX_ERROR_STRING, recent[slot].text);
    if (kind == WEFT_ERR_KINDS)
        return sprintf(text, "error code %d", code);
    return sprintf(text, "%s (%s)", classes[kind].meaning, classes[kind].name);
}

void weft_note_last_code(void) {
    while (added.count && !added.items[added.count - 1].class)
        added.count--;
    int last = LAST_CODE + (int)added.count;
    while (last > LAST_CODE && weft_error_class(last) != last)
        last--;
    weft_attribute_predefine(&weft_environment, MPI_LASTUSEDCODE, last);
}

static int add_code(int class, int *code) {
    *code = FIRST_ADDED + (int)added.count;
    WEFT_PUSH(added, (struct added_code){.class = class});
    weft_note_last_code();
    return WEFT_OK;
}

static int mpi_add_error_code(int class, int *code) {
    if (class == MPI_SUCCESS || weft_error_class(class) != class)
        return weft_fail(WEFT_ERR_ARG, "%d is not an error class", class);
    return add_code(class, code);
}

static int mpi_add_error_string(struct added_code *own, const char *text) {
    if (strlen(text) >= MPI_MAX_ERROR_STRING)
        return weft_fail(WEFT_ERR_ARG, "the string is longer than MPI_MAX_ERROR_STRING allows");
    free(own->text);
    own->text = weft_copy_text(text);
    return WEFT_OK;
}

static int mpi_remove_error_string(struct added_code *own) {
    if (!own->text)
        return weft_fail(WEFT_ERR_ARG, "the code has no string");
    free(own->text);
    own->text = NULL;
    return WEFT_OK;
}

static int remove_code(struct added_code *own, bool is_class) {
    int code = FIRST_ADDED + (int)(own - added.items);
    if (is_class != (own->class == code))
        return weft_fail(WEFT_ERR_ARG, "%d is %s error class", code, is_class ? "not an" : "an");
    if (own->text)
        return weft_fail(WEFT_ERR_ARG, "%d still has a string: remove that first", code);
    for (int index = 0; index < (int)added.count; index++)
        if (&added.items[index] != own && added.items[index].class == code)
            return weft_fail(WEFT_ERR_ARG, "the class still has codes: remove those first");
    own->class = 0;
    weft_note_last_code();
    return WEFT_OK;
}

#include "api/errors.inc"
