#include "cli/mpiexec/program.h"

#include "cli/install.h"

void weft_set_number(const char *variable, int value) {
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(variable, text, true);
}

static bool is_kept(const char *setting, const char *kept) {
    if (!kept || !strncmp(setting, "WEFT_", 5) || !strncmp(setting, "PMI_", 4))
        return true;
    size_t length = strcspn(setting, "=");
    for (const char *name = kept; *name; name += strspn(name, ",")) {
        if (strcspn(name, ",") == length && !memcmp(name, setting, length))
            return true;
        name += strcspn(name, ",");
    }
    return false;
}

static void apply_settings(const weft_environment *environment) {
    for (int i = 0; i < environment->settings.count; i++)
        putenv(environment->settings.items[i]);
}

int weft_program_environment(const weft_launch *launch, const weft_program *program) {
    static weft_words original;
    if (!original.count) {
        for (char **setting = environ; *setting; setting++)
            weft_words_add(&original, *setting);
    }
    clearenv();
    for (int i = 0; i < original.count; i++) {
        if (is_kept(original.items[i], program->environment.kept ?: launch->environment.kept))
            putenv(original.items[i]);
    }
    apply_settings(&launch->environment);
    apply_settings(&program->environment);
    return weft_redirect();
}

// As other launchers do, this finds a bare name in the working folder when PATH does not have it,
// and a relative path from where mpiexec was started when the program's own folder does not.
weft_words weft_program_places(const weft_program *program) {
    weft_words places = {0};
    const char *name = program->command.items[0];
    for (const char *folder = program->path; folder && *folder && *name != '/';) {
        int length = (int)strcspn(folder, ":");
        if (length)
            weft_words_add(&places, weft_format("%.*s/%s", length, folder, name));
        folder += length + (folder[length] == ':');
    }
    weft_words_add(&places, weft_copy_text(name));
    if (!strchr(name, '/'))
        weft_words_add(&places, weft_format("./%s", name));
    char *here = program->folder && *name != '/' ? getcwd(NULL, 0) : NULL;
    if (here)
        weft_words_add(&places, weft_format("%s/%s", here, name));
    free(here);
    return places;
}

bool weft_program_execute(const weft_program *program, const weft_words *places) {
    if (program->folder && chdir(program->folder))
        return true;
    int error = ENOENT;
    for (int i = 0; i < places->count; i++) {
        const char *place = places->items[i];
        if (weft_needs_keeper() && (!strchr(place, '/') || !access(place, X_OK)))
            weft_execute_kept(place, program->command.items);
        else
            execvp(place, program->command.items);
        error = errno == ENOENT ? error : errno;
    }
    errno = error;
    return false;
}

int weft_program_fail(const weft_program *program, bool in_folder, int error) {
    if (in_folder)
        return weft_fail(WEFT_ERR_INPUT, "cannot enter '%s': %s", program->folder, strerror(error));
    return weft_fail(WEFT_ERR_INPUT, "cannot run '%s': %s", program->command.items[0],
                     strerror(error));
}
