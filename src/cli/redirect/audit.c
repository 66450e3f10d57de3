// Makes a program that was built for MPICH load Weft. The dynamic loader asks this module, named in
// LD_AUDIT, about each library before it looks anywhere, so the answer beats RPATH and reaches
// dlopen. No symbol is interposed: the libraries keep their order, and PMPI tools keep working.
//
// It uses no C library, of which the loader would have to map a second copy for it.
#include <link.h>
#include <linux/limits.h>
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

static char **command; // NULL if it is too late, or not possible, to start the program again
static char **settings, **tunables;
static size_t room; // spare, for libraries' static thread-local storage

#define ROOM "glibc.rtld.optional_static_tls="
#define MORE_ROOM ROOM "1000000"
enum { SANITIZER_ROOM = 1000000 };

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

// Of several, the last one counts.
static void find_room(const char *list) {
    for (; *list; list++) {
        const char *digit = after(list, ROOM);
        for (room = digit ? 0 : room; digit && *digit >= '0' && *digit <= '9'; digit++)
            room = 10 * room + (size_t)(*digit - '0');
    }
}

__attribute__((constructor)) static void start(int count, char **words, char **environment) {
    (void)count;
    char **entry = environment;
    for (; *entry; entry++) {
        if (after(*entry, "LD_AUDIT="))
            find_folder(after(*entry, "LD_AUDIT="));
        if (after(*entry, "GLIBC_TUNABLES="))
            find_room(*(tunables = entry));
    }
    // If the loader was itself run as the program, it has no base and has dropped some words.
    for (const ElfW(auxv_t) *fact = (void *)(entry + 1); fact->a_type != AT_NULL; fact++)
        if (fact->a_type == AT_BASE && fact->a_un.a_val)
            command = words;
    settings = environment;
}

static long call_kernel(long call, long a, long b, long c, long d) {
#if defined(__x86_64__)
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(call)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return call;
#elif defined(__aarch64__)
    register long x8 __asm__("x8") = call, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3) : "memory");
    return x0;
#else
    (void)call, (void)a, (void)b, (void)c, (void)d;
    return -1;
#endif
}

#define WARN(text)                                                                                 \
    call_kernel(SYS_write, 2, (long)("weft: " text "\n"), sizeof "weft: " text "\n" - 1, 0)

// Returns the end of the copy.
static char *copy(char *to, const char *text) {
    while ((*to = *text++))
        to++;
    return to;
}

// Every thread's stack pays for the room, so only a program that cannot load without it gets this
// much. None of the program has run yet. Returns if it cannot be done.
static void restart_with_room(void) {
    static char program[PATH_MAX], more[PATH_MAX];
    if (!command || !tunables ||
        call_kernel(SYS_readlinkat, 0, (long)"/proc/self/exe", (long)program, PATH_MAX - 1) < 0)
        return;
    char *before = *tunables;
    for (size_t length = 0; before[length]; length++)
        if (length + sizeof ":" MORE_ROOM == sizeof more)
            return;
    copy(copy(more, before), ":" MORE_ROOM);
    *tunables = more;
    call_kernel(SYS_execve, (long)program, (long)command, (long)settings, 0);
    *tunables = before;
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
void la_activity(uintptr_t *cookie, unsigned state) {
    (void)cookie;
    if (state == LA_ACT_CONSISTENT) // the program's libraries are loaded, and about to run
        command = NULL;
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
        copy(path + folder_length, libraries[i].replacement);
        return path;
    }
    if (after(file, "libmpi.so.40"))
        WARN("this program is built for Open MPI, so it will not run on Weft; build it with "
             "Weft's or MPICH's mpicc");
    if (room < SANITIZER_ROOM && (after(file, "libtsan.so") || after(file, "liblsan.so"))) {
        restart_with_room();
        WARN("to load this sanitizer, set GLIBC_TUNABLES=" MORE_ROOM);
    }
    return (char *)name;
}
