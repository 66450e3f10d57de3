// Makes a program that was built for MPICH load Weft. The dynamic loader asks this module, named in
// LD_AUDIT, about each library before it looks anywhere, so the answer beats RPATH and reaches
// dlopen. No symbol is interposed: the libraries keep their order, and PMPI tools keep working.
//
// It uses no C library, of which the loader would have to map a second copy for it.
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "cli/install.h"

static const struct {
    const char *stem, *version, *replacement;
} libraries[] = {
    {"libmpi.so", ".12", "libmpi.so.12"},         {"libmpich.so", ".12", "libmpi.so.12"},
    {"libmpifort.so", ".12", "libmpifort.so.12"}, {"libmpichfort.so", ".12", "libmpifort.so.12"},
    {"libmpi_abi.so", ".1", "libmpi_abi.so.1"},
};

// Weft's library folder, then room for a name. The loader holds its lock while it uses the answer.
static char path[PATH_MAX + NAME_MAX];
static size_t folder_length;
static bool roomy; // the user has made room for a sanitizer's thread-local storage

#define MORE_ROOM "glibc.rtld.optional_static_tls=1000000"

// What follows `prefix` in `text`, or NULL if the text does not begin with it.
static const char *after(const char *text, const char *prefix) {
    while (*prefix && *prefix == *text)
        prefix++, text++;
    return *prefix ? NULL : text;
}

static void find_folder(const char *list) {
    for (size_t length = 0; *list && length < PATH_MAX; list++) {
        if (after(list, WEFT_REDIRECT_MODULE)) {
            folder_length = length;
            return;
        }
        path[length] = *list;
        length = *list == ':' ? 0 : length + 1;
    }
}

__attribute__((constructor)) static void start(int count, char **words, char **environment) {
    (void)count, (void)words;
    for (; *environment; environment++) {
        if (after(*environment, "LD_AUDIT="))
            find_folder(after(*environment, "LD_AUDIT="));
        for (const char *rest = after(*environment, "GLIBC_TUNABLES="); rest && *rest; rest++)
            roomy |= after(rest, MORE_ROOM) != NULL;
    }
}

#define WARN(text) write_error("weft: " text "\n", sizeof "weft: " text "\n" - 1)

static void write_error(const char *text, size_t bytes) {
#if defined(__x86_64__)
    long call = SYS_write;
    __asm__ volatile("syscall"
                     : "+a"(call)
                     : "D"(2L), "S"(text), "d"(bytes)
                     : "rcx", "r11", "memory");
#elif defined(__aarch64__)
    register long call __asm__("x8") = SYS_write, stream __asm__("x0") = 2;
    register const char *start __asm__("x1") = text;
    register size_t length __asm__("x2") = bytes;
    __asm__ volatile("svc 0" : "+r"(stream) : "r"(call), "r"(start), "r"(length) : "memory");
#else
    (void)text, (void)bytes;
#endif
}

// Accepts libmpi.so, libmpi.so.12 and libmpi.so.12.4.1, but not libmpi.so.120.
static bool is_named(const char *file, const char *stem, const char *version) {
    const char *rest = after(file, stem);
    if (rest && *rest)
        rest = after(rest, version);
    return rest && (!*rest || *rest == '.');
}

unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): link.h has reserved names
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    (void)cookie;
    if (stage != LA_SER_ORIG || !folder_length)
        return (char *)name;
    const char *file = name;
    for (const char *letter = name; *letter; letter++)
        file = *letter == '/' ? letter + 1 : file;

    for (size_t i = 0; i < WEFT_COUNT(libraries); i++) {
        if (!is_named(file, libraries[i].stem, libraries[i].version))
            continue;
        char *end = path + folder_length;
        for (const char *letter = libraries[i].replacement; (*end++ = *letter++);)
            continue;
        return path;
    }
    if (after(file, "libmpi.so.40"))
        WARN("this program is built for Open MPI, so it will not run on Weft; build it with "
             "Weft's or MPICH's mpicc");
    // Every thread's stack pays for the room, so not all programs can be given this much.
    if (!roomy && (after(file, "libtsan.so") || after(file, "liblsan.so")))
        WARN("to load this sanitizer, set GLIBC_TUNABLES=" MORE_ROOM);
    return (char *)name;
}
