// Error codes, classes and strings.
#include "mpi/chapter.h"

enum {
    CLASS_BITS = 7,
    FIRST_SERIAL = 8, // keeps codes clear of the tool interface's, which go up to 1023
    KEPT = 64,        // how many messages are remembered
    FIRST_ADDED = MPI_ERR_LASTCODE + 1,
};

static const struct {
    int class;
    const char *name;
} classes[WEFT_ERR_KINDS] = {
#define X(name) [WEFT_ERR_##name] = {MPI_ERR_##name, "MPI_ERR_" #name},
    WEFT_MPI_ERRORS(X)
#undef X
        [WEFT_OK] = {MPI_SUCCESS, "MPI_SUCCESS"},
    [WEFT_ERR_INPUT] = {MPI_ERR_OTHER, "MPI_ERR_OTHER"},
    [WEFT_ERR_SYSTEM] = {MPI_ERR_OTHER, "MPI_ERR_OTHER"},
};

static const char *const meanings[WEFT_ERR_KINDS] = {
    [WEFT_OK] = "no error",
    [WEFT_ERR_BUFFER] = "bad buffer address",
    [WEFT_ERR_COUNT] = "bad count",
    [WEFT_ERR_TYPE] = "bad datatype",
    [WEFT_ERR_TAG] = "bad tag",
    [WEFT_ERR_COMM] = "bad communicator",
    [WEFT_ERR_RANK] = "bad rank",
    [WEFT_ERR_ROOT] = "bad root",
    [WEFT_ERR_GROUP] = "bad group",
    [WEFT_ERR_OP] = "bad operation",
    [WEFT_ERR_TOPOLOGY] = "wrong or missing topology",
    [WEFT_ERR_DIMS] = "bad dimensions",
    [WEFT_ERR_ARG] = "bad argument",
    [WEFT_ERR_UNKNOWN] = "unknown error",
    [WEFT_ERR_TRUNCATE] = "message truncated",
    [WEFT_ERR_OTHER] = "error of no other class",
    [WEFT_ERR_INTERN] = "fault in the library",
    [WEFT_ERR_IN_STATUS] = "the statuses hold the errors",
    [WEFT_ERR_PENDING] = "request still pending",
    [WEFT_ERR_REQUEST] = "bad request",
    [WEFT_ERR_ACCESS] = "permission denied",
    [WEFT_ERR_AMODE] = "bad access mode",
    [WEFT_ERR_BAD_FILE] = "bad file name",
    [WEFT_ERR_CONVERSION] = "data conversion failed",
    [WEFT_ERR_DUP_DATAREP] = "data representation already registered",
    [WEFT_ERR_FILE_EXISTS] = "file exists",
    [WEFT_ERR_FILE_IN_USE] = "file in use",
    [WEFT_ERR_FILE] = "bad file handle",
    [WEFT_ERR_INFO] = "bad info object",
    [WEFT_ERR_INFO_KEY] = "bad info key",
    [WEFT_ERR_INFO_VALUE] = "bad info value",
    [WEFT_ERR_INFO_NOKEY] = "info key not set",
    [WEFT_ERR_IO] = "input or output failed",
    [WEFT_ERR_NAME] = "service name not published",
    [WEFT_ERR_NO_MEM] = "out of memory",
    [WEFT_ERR_NOT_SAME] = "ranks disagree on an argument",
    [WEFT_ERR_NO_SPACE] = "no space left",
    [WEFT_ERR_NO_SUCH_FILE] = "no such file",
    [WEFT_ERR_PORT] = "bad port name",
    [WEFT_ERR_QUOTA] = "quota exceeded",
    [WEFT_ERR_READ_ONLY] = "read-only file",
    [WEFT_ERR_SERVICE] = "bad service name",
    [WEFT_ERR_SPAWN] = "processes could not be started",
    [WEFT_ERR_UNSUPPORTED_DATAREP] = "unsupported data representation",
    [WEFT_ERR_UNSUPPORTED_OPERATION] = "unsupported operation",
    [WEFT_ERR_WIN] = "bad window",
    [WEFT_ERR_BASE] = "bad base address",
    [WEFT_ERR_LOCKTYPE] = "bad lock type",
    [WEFT_ERR_KEYVAL] = "bad attribute key",
    [WEFT_ERR_RMA_CONFLICT] = "conflicting accesses to a window",
    [WEFT_ERR_RMA_SYNC] = "one-sided calls wrongly synchronised",
    [WEFT_ERR_SIZE] = "bad size",
    [WEFT_ERR_DISP] = "bad displacement",
    [WEFT_ERR_ASSERT] = "bad assertion",
    [WEFT_ERR_RMA_RANGE] = "access outside the window",
    [WEFT_ERR_RMA_ATTACH] = "memory cannot be attached",
    [WEFT_ERR_RMA_SHARED] = "memory cannot be shared",
    [WEFT_ERR_RMA_FLAVOR] = "wrong flavour of window",
    [WEFT_ERR_SESSION] = "bad session",
    [WEFT_ERR_PROC_ABORTED] = "a peer has aborted",
    [WEFT_ERR_VALUE_TOO_LARGE] = "value too large to store",
    [WEFT_ERR_ERRHANDLER] = "bad error handler",
    [WEFT_ERR_ABI] = "the Fortran ABI is already set",
};

static struct {
    int code;
    char text[MPI_MAX_ERROR_STRING];
} recent[KEPT];

// The program's own classes and codes, from FIRST_ADDED up. A removed one has class 0.
static struct added_code {
    int class;
    char *text;
} * added;
static int added_count;

static _Thread_local int code_from_callback;

int weft_fail_with_code(int code, const char *callback) {
    code_from_callback = code;
    return weft_fail(WEFT_ERR_KINDS, "%s returned the error code %d", callback, code);
}

void weft_describe_error(char text[MPI_MAX_ERROR_STRING], int kind, const char *call) {
    char rank[32] = "";
    if (weft_process_rank >= 0)
        snprintf(rank, sizeof rank, "rank %d: ", weft_process_rank);
    bool named = kind < WEFT_ERR_KINDS;
    snprintf(text, MPI_MAX_ERROR_STRING, "%s%s: %.400s%s%s%s", rank, call, weft_error_text(),
             named ? " (" : "", named ? classes[kind].name : "", named ? ")" : "");
}

int weft_error_code(int kind, const char *call) {
    static unsigned count;
    if (kind == WEFT_OK)
        return MPI_SUCCESS;
    if (kind == WEFT_ERR_KINDS)
        return code_from_callback;
    unsigned serials = ((MPI_ERR_LASTCODE >> CLASS_BITS) - FIRST_SERIAL) / KEPT * KEPT;
    int serial = FIRST_SERIAL + (int)(count++ % serials);
    recent[serial % KEPT].code = serial << CLASS_BITS | classes[kind].class;
    weft_describe_error(recent[serial % KEPT].text, kind, call);
    return recent[serial % KEPT].code;
}

static struct added_code *find_added(int code) {
    bool known = code >= FIRST_ADDED && code - FIRST_ADDED < added_count;
    return known && added[code - FIRST_ADDED].class ? &added[code - FIRST_ADDED] : NULL;
}

int weft_error_class(int code) {
    if (find_added(code))
        return find_added(code)->class;
    if (code < 0 || code > MPI_ERR_LASTCODE)
        return MPI_ERR_UNKNOWN;
    bool plain = code >> CLASS_BITS < FIRST_SERIAL || code == MPI_ERR_LASTCODE;
    return plain ? code : code & ((1 << CLASS_BITS) - 1);
}

void weft_error_string(int code, char text[MPI_MAX_ERROR_STRING]) {
    const struct added_code *own = find_added(code);
    int slot = (int)((unsigned)code >> CLASS_BITS) % KEPT, kind = 0;
    while (kind < WEFT_ERR_KINDS && classes[kind].class != weft_error_class(code))
        kind++;
    if (own)
        weft_give_text(text, MPI_MAX_ERROR_STRING, own->text ? own->text : "");
    else if (code && recent[slot].code == code)
        weft_give_text(text, MPI_MAX_ERROR_STRING, recent[slot].text);
    else if (kind < WEFT_ERR_KINDS)
        snprintf(text, MPI_MAX_ERROR_STRING, "%s (%s)", meanings[kind], classes[kind].name);
    else
        snprintf(text, MPI_MAX_ERROR_STRING, "error code %d", code);
}

static int mpi_error_string(int code, char *text, int *length) {
    weft_error_string(code, text);
    *length = (int)strlen(text);
    return WEFT_OK;
}

void weft_note_last_code(void) {
    while (added_count && !added[added_count - 1].class)
        added_count--;
    int last = MPI_ERR_LASTCODE + added_count;
    while (last > MPI_ERR_LASTCODE && weft_error_class(last) != last)
        last--;
    weft_attribute_predefine(weft_environment(), MPI_LASTUSEDCODE, last);
}

static int add_code(int class, int *code) {
    added = weft_resize(added, added_count + 1, sizeof *added);
    added[added_count] = (struct added_code){.class = class};
    *code = FIRST_ADDED + added_count++;
    weft_note_last_code();
    return WEFT_OK;
}

static int mpi_add_error_code(int class, int *code) {
    if (class == MPI_SUCCESS || weft_error_class(class) != class)
        return weft_fail(WEFT_ERR_ARG, "%d is not an error class", class);
    return add_code(class, code);
}

static int take_added(int code, struct added_code **own) {
    *own = find_added(code);
    return *own ? WEFT_OK : weft_fail(WEFT_ERR_ARG, "the program did not add the code %d", code);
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
    int code = FIRST_ADDED + (int)(own - added);
    if (is_class != (own->class == code))
        return weft_fail(WEFT_ERR_ARG, "%d is %s error class", code, is_class ? "not an" : "an");
    if (own->text)
        return weft_fail(WEFT_ERR_ARG, "%d still has a string: remove that first", code);
    for (int index = 0; index < added_count; index++)
        if (&added[index] != own && added[index].class == code)
            return weft_fail(WEFT_ERR_ARG, "the class still has codes: remove those first");
    own->class = 0;
    weft_note_last_code();
    return WEFT_OK;
}

#include "api/errors.inc"
