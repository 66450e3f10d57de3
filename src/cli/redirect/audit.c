// Makes a program that was built for MPICH or Open MPI load Weft. The dynamic loader asks this
// module, named in LD_AUDIT, about each library before it looks anywhere, so the answer beats RPATH
// and reaches dlopen. No symbol is interposed: the libraries keep their order, and PMPI tools keep
// working.
//
// It uses no C library, of which the loader would have to map a second copy for it.
#include <fcntl.h>
#include <link.h>
#include <linux/limits.h>
#include <sys/syscall.h>

#include "base/base.h"
#include "base/valgrind.h"
#include "cli/redirect/allocator.h"
#include "launch/install.h"

#define OPENMPI "weft/openmpi/"

// The first that fits counts. A name without a version fits any.
static const struct {
    const char *stem, *version, *replacement;
} libraries[] = {
    {"libmpi.so", ".12", "libmpi.so.12"},
    {"libmpich.so", ".12", "libmpi.so.12"},
    {"libmpifort.so", ".12", "libmpifort.so.12"},
    {"libmpichfort.so", ".12", "libmpifort.so.12"},
    {"libmpi_abi.so", ".1", "libmpi_abi.so.1"},
    {"libmpi.so", ".40", OPENMPI "libmpi.so.40"},
    {"libmpi_cxx.so", ".40", OPENMPI "libmpi_cxx.so.40"},
    {"libmpi_mpifh.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
    {"libmpi_mpifh-gfortran.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
    {"libmpi_usempi_ignore_tkr.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
    {"libmpi_usempi_ignore_tkr-gfortran.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
    {"libmpi_usempif08.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
    {"libmpi_usempif08-gfortran.so", ".40", OPENMPI "libmpi_mpifh.so.40"},
};

// Weft's library folder, then room for a name. The loader holds its lock while it uses the answer.
static char path[PATH_MAX + NAME_MAX];
static size_t folder_length;

static char **command; // NULL if it is not possible to start the program again
static char **settings, **tunables;
static size_t room;   // that the loader has set aside for libraries' thread-local storage
static size_t needed; // by the libraries that the program starts with
static bool started;
static const char *library_path = "";

typedef enum { NO_ABI, OPENMPI_ABI, OTHER_ABI } abi;
static abi loaded_abi; // the first that was asked for

enum { LOADER_SPARE = 512 }; // what the loader leaves for dlopen when it is not audited

// Begins what a restart adds to the tunables. The loader ignores a name that it does not know.
#define RESTARTED ":weft.restarted=1:"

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
        const char *digit = after(list, WEFT_ROOM_TUNABLE);
        for (room = digit ? 0 : room; digit && *digit >= '0' && *digit <= '9'; digit++)
            room = 10 * room + (size_t)(*digit - '0');
    }
}

// The loader has read the room, and the program's children should not inherit it.
static void forget_restart(char *list) {
    for (; *list; list++) {
        if (after(list, RESTARTED)) {
            *list = 0;
            return;
        }
    }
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

// Returns the end of the copy.
static char *copy(char *to, const char *text) {
    while ((*to = *text++))
        to++;
    return to;
}

static char *copy_number(char *to, size_t number) {
    size_t power = 1;
    while (number / power >= 10)
        power *= 10;
    for (; power; power /= 10)
        *to++ = (char)('0' + number / power % 10);
    *to = 0;
    return to;
}

// See valgrind.supp.
static void prepare_memcheck(void) {
    static char option[sizeof "--suppressions=" + sizeof path];
    if (!folder_length || !weft_valgrind_request(WEFT_MEMCHECK_DEFINE, option, 1))
        return;
    copy(path + folder_length, "weft/valgrind.supp");
    copy(copy(option, "--suppressions="), path);
    weft_valgrind_request(WEFT_VALGRIND_CHANGE_OPTION, option, 0);
}

__attribute__((constructor)) static void start(int count, char **words, char **environment) {
    (void)count;
    char **entry = environment;
    for (; *entry; entry++) {
        if (after(*entry, "LD_AUDIT="))
            find_folder(after(*entry, "LD_AUDIT="));
        if (after(*entry, "LD_LIBRARY_PATH="))
            library_path = after(*entry, "LD_LIBRARY_PATH=");
        if (after(*entry, "GLIBC_TUNABLES="))
            tunables = entry;
    }
    if (tunables) {
        find_room(*tunables);
        forget_restart(*tunables);
    }
    // If the loader was itself run as the program, it has no base and has dropped some words.
    for (const ElfW(auxv_t) *fact = (void *)(entry + 1); fact->a_type != AT_NULL; fact++)
        if (fact->a_type == AT_BASE && fact->a_un.a_val)
            command = words;
    settings = environment;
    prepare_memcheck();
}

// None of the program has run yet. Returns if it cannot be done.
static void restart_with_room(size_t bytes) {
    enum { ADDED = sizeof RESTARTED WEFT_ROOM_TUNABLE + 20 };
    static char program[PATH_MAX], more[PATH_MAX];
    if (!command || !tunables ||
        call_kernel(SYS_readlinkat, 0, (long)"/proc/self/exe", (long)program, PATH_MAX - 1) < 0)
        return;
    char *before = *tunables;
    for (size_t length = 0; before[length]; length++)
        if (length + ADDED == sizeof more)
            return;
    // Valgrind must be told to follow, and then starts afresh with the user's options. Its launcher
    // runs in between, and has to pass the room on.
    bool under_valgrind = weft_valgrind_request(WEFT_VALGRIND_RUNNING, NULL, 0);
    weft_valgrind_request(WEFT_VALGRIND_CHANGE_OPTION, "--trace-children=yes", 0);
    char *end = copy(copy(more, before), under_valgrind ? ":" : RESTARTED);
    copy_number(copy(end, WEFT_ROOM_TUNABLE), bytes);
    *tunables = more;
    call_kernel(SYS_execve, (long)program, (long)command, (long)settings, 0);
    *tunables = before;
}

static bool read_at(long file, void *out, size_t bytes, size_t offset) {
    return call_kernel(SYS_pread64, file, (long)out, (long)bytes, (long)offset) == (long)bytes;
}

// How much thread-local storage a library has. The loader shows an auditor no program headers.
static size_t storage_of(const char *library) {
    static ElfW(Ehdr) header;
    static ElfW(Phdr) segments[64];
    long file = call_kernel(SYS_openat, AT_FDCWD, (long)library, O_RDONLY | O_CLOEXEC, 0);
    if (file < 0)
        return 0;
    size_t count = 0, bytes = 0;
    if (read_at(file, &header, sizeof header, 0))
        count = WEFT_MIN((size_t)header.e_phnum, WEFT_COUNT(segments));
    if (!read_at(file, segments, count * sizeof segments[0], header.e_phoff))
        count = 0;
    for (size_t i = 0; i < count; i++)
        if (segments[i].p_type == PT_TLS)
            bytes = segments[i].p_memsz + segments[i].p_align;
    call_kernel(SYS_close, file, 0, 0, 0);
    return bytes;
}

static const char *file_of(const char *name) {
    const char *file = name;
    for (const char *letter = name; *letter; letter++)
        file = *letter == '/' ? letter + 1 : file;
    return file;
}

// Accepts libmpi.so, libmpi.so.12 and libmpi.so.12.4.1, but not libmpi.so.120.
static bool is_named(const char *file, const char *stem, const char *version) {
    const char *rest = after(file, stem);
    if (rest && *rest)
        rest = after(rest, version);
    return rest && (!*rest || *rest == '.');
}

// Such as jemalloc, mimalloc and tcmalloc.
static bool is_allocator(const char *file) {
    while (*file && !after(file, "malloc"))
        file++;
    return *file;
}

unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): link.h has reserved names
void la_activity(uintptr_t *cookie, unsigned state) {
    (void)cookie;
    if (state == LA_ACT_CONSISTENT) // the program's libraries are loaded, and about to run
        started = true;
}

// Gives the libraries that the program starts with the room that they would have had unaudited.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): link.h has reserved names
unsigned la_objopen(struct link_map *library, Lmid_t space, uintptr_t *cookie) {
    enum { FOR_LATER_LIBRARIES = 1536 }; // which saves restarting again for each small one
    (void)cookie;
    if (started || space != LM_ID_BASE || !*library->l_name)
        return 0;
    size_t storage = storage_of(library->l_name);
    needed += storage;
    if (needed + LOADER_SPARE > room)
        restart_with_room(needed + LOADER_SPARE + FOR_LATER_LIBRARIES);
    else if (storage && is_allocator(file_of(library->l_name)))
        weft_fix_storage_in_place(library);
    return 0;
}

static char *in_weft(const char *library) {
    copy(path + folder_length, library);
    return path;
}

// Follows the links from a name without a version. Gives NO_ABI if there is no such file.
static abi abi_at(const char *name) {
    static char link[sizeof "/proc/self/fd/" + 20], target[PATH_MAX];
    long file = call_kernel(SYS_openat, AT_FDCWD, (long)name, O_PATH | O_CLOEXEC, 0);
    if (file < 0)
        return NO_ABI;
    copy_number(copy(link, "/proc/self/fd/"), (size_t)file);
    long length = call_kernel(SYS_readlinkat, 0, (long)link, (long)target, PATH_MAX - 1);
    call_kernel(SYS_close, file, 0, 0, 0);
    target[WEFT_MAX(length, 0)] = 0;
    return after(file_of(target), "libmpi.so.40") ? OPENMPI_ABI : OTHER_ABI;
}

// Of the first libmpi.so in a list of folders. $ORIGIN is the folder of the file `origin`.
static abi abi_in(const char *list, const char *origin) {
    static char name[PATH_MAX + sizeof "/libmpi.so"];
    abi found = NO_ABI;
    while (*list && !found) {
        size_t length = 0;
        if (after(list, "$ORIGIN")) {
            list = after(list, "$ORIGIN");
            for (; origin + length < file_of(origin) && length < PATH_MAX; length++)
                name[length] = origin[length];
        }
        for (; *list && *list != ':'; list++)
            if (length < PATH_MAX)
                name[length++] = *list;
        list += *list == ':';
        copy(name + length, "/libmpi.so");
        found = abi_at(name);
    }
    return found;
}

static const char *run_path_of(const struct link_map *library) {
    const ElfW(Dyn) *strings = NULL, *run_path = NULL;
    for (const ElfW(Dyn) *entry = library->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            strings = entry;
        if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
            run_path = entry;
    }
    // The loader has made the address absolute, unless it could not write to the section.
    if (!strings || !run_path || strings->d_un.d_ptr < library->l_addr)
        return "";
    return (const char *)strings->d_un.d_ptr + run_path->d_un.d_val;
}

// Both MPICH and Open MPI have a libmpi.so. Programs open it to get at the one that they link, or
// that their environment provides. The system's default says nothing of the program.
static bool means_openmpi(const char *name, const struct link_map *caller) {
    const char *file = file_of(name), *version = after(file, "libmpi.so");
    if (!version || *version)
        return false;
    abi meant = loaded_abi;
    if (!meant && file != name)
        meant = abi_at(name);
    if (!meant)
        meant = abi_in(run_path_of(caller), caller->l_name);
    if (!meant)
        meant = abi_in(library_path, "");
    return meant == OPENMPI_ABI;
}

// Open MPI's wrappers link programs with its support libraries, which they do not call.
static bool is_support_library(const char *file) {
    return after(file, "libopen-pal.so") || after(file, "libopen-rte.so");
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): link.h has reserved names
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned stage) {
    const char *file = file_of(name);
    if (!folder_length)
        return (char *)name;
    // The loader has come to its last resort, so Open MPI is not installed here.
    if (stage == LA_SER_DEFAULT && is_support_library(file))
        return in_weft(OPENMPI "libempty.so.40");
    if (stage != LA_SER_ORIG)
        return (char *)name;
    if (means_openmpi(name, (const struct link_map *)*cookie))
        file = "libmpi.so.40";
    for (size_t i = 0; i < WEFT_COUNT(libraries); i++) {
        if (!is_named(file, libraries[i].stem, libraries[i].version))
            continue;
        if (!loaded_abi)
            loaded_abi = after(libraries[i].replacement, OPENMPI) ? OPENMPI_ABI : OTHER_ABI;
        return in_weft(libraries[i].replacement);
    }
    return (char *)name;
}
