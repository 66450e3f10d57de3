#include "plan/replay/gunzip.h"

#include <unistd.h>

#include "base/error.h"

#ifdef WEFT_WITHOUT_ZLIB
typedef struct {
    int file;
    bool begun;
} plain_source;

static long read_plain(void *context, char *buffer, size_t bytes) {
    plain_source *source = context;
    long got = read(source->file, buffer, bytes);
    bool gzipped = !source->begun && got >= 2 && !memcmp(buffer, "\x1f\x8b", 2);
    source->begun = true;
    if (got >= 0 && !gzipped)
        return got;
    weft_fail(WEFT_ERR_INPUT,
              gzipped ? "this Weft was built without zlib, so gunzip it first" : "%m");
    return -1;
}

int weft_gunzip_text(weft_text *text, const char *name, int file) {
    int failure = weft_text_gather(text, name, read_plain, &(plain_source){.file = file});
    close(file);
    return failure;
}
#else
#include <zlib.h>

static long read_gzip(void *file, char *buffer, size_t bytes) {
    int got = gzread(file, buffer, bytes), status;
    gzerror(file, &status);
    if (status == Z_OK)
        return got;
    weft_fail(WEFT_ERR_INPUT, status == Z_ERRNO ? "%m" : "it is gzipped, and cut short or damaged");
    return -1;
}

int weft_gunzip_text(weft_text *text, const char *name, int file) {
    gzFile stream = gzdopen(file, "rb");
    if (!stream)
        weft_panic("out of memory");
    int failure = weft_text_gather(text, name, read_gzip, stream);
    gzclose(stream);
    return failure;
}
#endif
