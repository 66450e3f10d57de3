// Control variables: the phase, the class and each slot, for the process and for a communicator.
// Writing one is a change like any other, except that it never waits.
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/base.h"
#include "base/error.h"
#include "base/list.h"
#include "control/choice/change.h"
#include "control/choice/choose.h"
#include "control/choice/record.h"
#include "control/policy/rule.h"
#include "engine/core/slot.h"
#include "mpi/info.h"
#include "mpi/tool/tool.h"

enum { TEXT_BYTES = 1024 };

enum { VERSION, PHASE, CLASS, SLOT }; // the classes of variable; one with no words is text

static WEFT_ARRAY(weft_tool_item) variables;
weft_tool_sort weft_tool_controls = {.handles = WEFT_LIST_EMPTY(weft_tool_controls.handles),
                                     .handle_bytes = sizeof(weft_tool_handle)};

static void define(int class, bool bound, const char *name, const weft_slot *slot) {
    static const char *const slot_words[] = {"default", "auto"};
    static const char *const summaries[] = {"The release of Weft", "The phase that rules see",
                                            "The class of service that rules see",
                                            "What overrides the policy for this slot"};
    weft_tool_item made = {
        weft_format("weft_%s%s", bound ? "comm_" : "", name),
        weft_format("%s%s", summaries[class], bound ? ", in a communicator" : ""),
        class,
        .bound = bound,
        .for_tuners = class == SLOT,
        .slot = slot};
    if (bound && class != PHASE) {
        made.words = slot ? slot_words : weft_class_names;
        made.word_count = slot ? 1 + weft_slot_tunable(slot) : WEFT_CLASSES;
    }
    WEFT_PUSH(variables, made);
}

void weft_tool_define_controls(void) {
    if (variables.count)
        return;
    define(VERSION, false, "version", NULL);
    for (int bound = 0; bound < 2; bound++) {
        define(PHASE, bound, "phase", NULL);
        define(CLASS, bound, "class", NULL);
        for (int i = 0; i < weft_slot_count; i++) {
            if (!bound || !(weft_slot_scope(weft_slots[i]) & (WEFT_OF_PROCESS | WEFT_OF_WINDOW)))
                define(SLOT, bound, weft_slots[i]->name, weft_slots[i]);
        }
    }
    weft_tool_controls.items = variables.items;
    weft_tool_controls.count = (int)variables.count;
}

static int length_of(const weft_tool_item *found) {
    if (found->words)
        return 1;
    return found->class == PHASE ? (int)sizeof weft_steering.labels.phase : TEXT_BYTES;
}

// A handle dies with its communicator.
static int take(const weft_tool_handle *handle, const void *buffer, weft_comm **comm) {
    *comm = weft_tool_comm(handle->comm);
    if (handle->item->bound && !*comm)
        return MPI_T_ERR_INVALID_HANDLE;
    return buffer ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

// A slot's rules, in the form in which they can be written back.
static void describe_slot(const weft_slot *slot, const weft_comm *comm, char text[TEXT_BYTES]) {
    const weft_policy *policy = weft_change_of(slot, comm);
    size_t used = 0;
    snprintf(text, TEXT_BYTES, "%s", weft_default.name);
    for (int i = 0; policy && i < policy->count && used < TEXT_BYTES; i++) {
        const weft_rule *rule = &policy->rules[i];
        if (rule->slot == slot && comm && !used)
            used = (size_t)snprintf(text, TEXT_BYTES, "%s", rule->pick.module->name);
        else if (rule->slot == slot && !used)
            used = (size_t)snprintf(text, TEXT_BYTES, "%s", rule->text);
        else if (rule->slot == slot && !comm)
            used += (size_t)snprintf(text + used, TEXT_BYTES - used, "; %s = %s", slot->name,
                                     rule->text);
    }
}

static int read_value(const weft_tool_handle *handle, void *buffer) {
    weft_comm *comm;
    WEFT_TRY(take(handle, buffer, &comm));
    const weft_tool_item *found = handle->item;
    const weft_labels *labels = comm ? &weft_comm_record_of(comm)->labels : &weft_steering.labels;
    char rules[TEXT_BYTES];
    if (found->class == SLOT)
        describe_slot(found->slot, comm, rules);
    const char *texts[] = {WEFT_VERSION, labels->phase, weft_class_names[labels->class], rules};
    const char *text = texts[found->class], *item;
    if (!found->words)
        weft_give_text(buffer, (size_t)length_of(found), text);
    for (int i = 0; found->words && (item = weft_tool_word(found, i)); i++) {
        if (!strcmp(item, text))
            *(int *)buffer = i;
    }
    return MPI_SUCCESS;
}

static int write_value(const weft_tool_handle *handle, const void *buffer) {
    weft_comm *comm;
    WEFT_TRY(take(handle, buffer, &comm));
    const weft_tool_item *found = handle->item;
    if (found->class == VERSION)
        return MPI_T_ERR_CVAR_SET_NEVER;
    const char *text = found->words ? weft_tool_word(found, *(const int *)buffer) : buffer;
    if (!text)
        return MPI_T_ERR_INVALID;
    const char *name = "class";
    if (found->class == SLOT)
        name = found->slot->name;
    else if (found->class == PHASE)
        name = "phase";
    int error = weft_change_named(name, text, "MPI_T", comm);
    if (error == WEFT_ERR_INPUT)
        return MPI_T_ERR_INVALID;
    return error ? MPI_T_ERR_CVAR_SET_NOT_NOW : MPI_SUCCESS;
}

#include "api/tool_control.inc"
