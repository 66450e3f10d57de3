// Whether a node has the features and generic resources that a job asks for. Slurm has the last
// word: these only keep Weft from choosing nodes that Slurm would refuse.

#include <string.h>

#include "base/base.h"
#include "base/setting.h"
#include "cli/commands/slurm/listing.h"
#include "fabric/text.h"

bool weft_constraint_is_plain(const char *constraint) {
    const char *open = strchr(constraint, '(');
    for (; open; open = strchr(open + 1, '(')) {
        if (open[1 + strcspn(open + 1, "()")] != ')')
            return false;
    }
    return !strpbrk(constraint, "[]*");
}

// Slurm reads & and | from left to right, with one level of parentheses.
bool weft_meets_constraint(const char *features, const char *constraint) {
    bool met = true, met_outside = true;
    char joint = '&', joint_outside = '&';
    for (const char *at = constraint; *at;) {
        size_t length = strcspn(at, "&,|()");
        if (length) {
            WEFT_SCOPED char *name = weft_format("%.*s", (int)length, at);
            bool has = weft_list_has(features, name);
            met = joint == '|' ? met || has : met && has;
        } else if (*at == '(') {
            met_outside = met;
            joint_outside = joint;
            met = true;
            joint = '&';
        } else if (*at == ')') {
            met = joint_outside == '|' ? met_outside || met : met_outside && met;
        } else {
            joint = *at;
        }
        at += WEFT_MAX(length, 1);
    }
    return met;
}

typedef struct {
    const char *name, *type; // no type is ""
    double count;
} resource;

// Cuts up gpu, gpu:2, gpu=2, gpu:a100 or gpu:a100:2, after any gres: or gres/.
static resource read_resource(char *text) {
    text += weft_begins_with(text, "gres:|gres/") ? strlen("gres:") : 0;
    text[strcspn(text, "(")] = 0;
    resource found = {strsep(&text, ":="), "", 1};
    while (text) {
        const char *part = strsep(&text, ":=");
        uint64_t count;
        if (!text && !weft_parse_bytes(part, &count))
            found.count = (double)count;
        else if (!*found.type)
            found.type = part;
    }
    return found;
}

static double count_resource(const char *resources, resource wanted) {
    WEFT_SCOPED char *list = weft_copy_text(resources);
    double count = 0;
    for (char *rest = list; rest;) {
        resource own = read_resource(strsep(&rest, ","));
        if (!strcmp(own.name, wanted.name) && (!*wanted.type || !strcmp(own.type, wanted.type)))
            count += own.count;
    }
    return count;
}

bool weft_meets_resources(const char *resources, const char *request, int hosts) {
    WEFT_SCOPED char *list = weft_copy_text(request);
    for (char *rest = list; rest;) {
        char *item = strsep(&rest, ",");
        if (!weft_begins_with(item, "gres:|gres/"))
            continue;
        resource wanted = read_resource(item);
        if (count_resource(resources, wanted) * hosts < wanted.count)
            return false;
    }
    return true;
}
