#include "launch/reach.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/base.h"
#include "base/error.h"
#include "base/setting.h"

// Open MPI fails in MPI_Init if it lacks the component that is asked for, and prints its name. It
// keeps 63 characters of that.
void weft_bar_openmpi(void) {
    setenv("OMPI_MCA_pml", "none:Weft-cannot-replace-a-static-or-renamed-Open-MPI", true);
}

static int open_in(const char *folder, int length, const char *program) {
    WEFT_SCOPED char *path = weft_format("%.*s/%s", length, folder, program);
    return access(path, X_OK) ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static int open_program(const char *program, const char *folder) {
    if (*program == '/')
        return open_in("", 0, program);
    const char *list = strchr(program, '/') ? "" : weft_setting("PATH", "");
    while (*list) {
        int length = (int)strcspn(list, ":");
        int file = length ? open_in(list, length, program) : -1;
        if (file >= 0)
            return file;
        list += length + (list[length] == ':');
    }
    return open_in(folder, (int)strlen(folder), program);
}

// Whether it is an executable that names no loader.
static bool is_static(const void *image, size_t size) {
    const ElfW(Ehdr) *header = image;
    if (size < sizeof *header || memcmp(header->e_ident, ELFMAG, SELFMAG))
        return false;
    if (header->e_phoff > size || header->e_phnum > (size - header->e_phoff) / sizeof(ElfW(Phdr)))
        return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        memcpy(&segment, (const char *)image + header->e_phoff + i * sizeof segment,
               sizeof segment);
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static bool mentions(const void *image, size_t size, const char *word) {
    return memmem(image, size, word, strlen(word)) != NULL;
}

// An MPI's messages name its functions, so this works on stripped programs too.
static int check_image(const char *program, const void *image, size_t size, bool offers_pmi) {
    if (!is_static(image, size))
        return WEFT_OK;
    if (!mentions(image, size, "MPI_Init") || !mentions(image, size, "MPI_Comm_size"))
        return WEFT_OK;
    if (!offers_pmi || !mentions(image, size, "PMI_FD"))
        return weft_fail(WEFT_ERR_SYSTEM,
                         "'%s' is linked statically, so Weft cannot replace its MPI, and each rank "
                         "would run as a world of one: link it with a shared MPI library",
                         program);
    fprintf(stderr, "weft: '%s' is linked statically, so it runs on its own MPI, not on Weft\n",
            program);
    return WEFT_OK;
}

// What cannot be read is left for the attempt to run it.
int weft_check_reach(const char *program, const char *folder, bool offers_pmi) {
    int file = open_program(program, folder ? folder : ".");
    if (file < 0)
        return WEFT_OK;
    struct stat facts;
    size_t size = fstat(file, &facts) ? 0 : (size_t)facts.st_size;
    void *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (image == MAP_FAILED)
        return WEFT_OK;
    int error = check_image(program, image, size, offers_pmi);
    munmap(image, size);
    return error;
}
