// Control variables: the phase, the class and each slot, for the process and for a communicator.
// Writing one is a change like any other, except that it never waits.
#include "mpi/tool/tool.h"

#include "base/array.h"

enum { TEXT_BYTES = 1024 };

typedef enum { VERSION, PHASE, CLASS, SLOT } subject;

typedef struct {
    subject subject;
    bool bound; // to a communicator
    char *name, *summary;
    weft_tool_enum items; // a variable with no words is text
} variable;

typedef struct {
    weft_list member;
    const variable *variable;
    MPI_Comm comm;
} control_handle;

static WEFT_ARRAY(variable) variables;
static weft_list handles = WEFT_LIST_EMPTY(handles);

static void define(subject subject, bool bound, const char *name, const weft_slot *slot) {
    static const char *const slot_words[] = {"default", "auto"};
    static const char *const summaries[] = {"The release of Weft", "The phase that rules see",
                                            "The class of service that rules see",
                                            "What overrides the policy for this slot"};
    variable made = {subject,
                     bound,
                     weft_format("weft_%s%s", bound ? "comm_" : "", name),
                     weft_format("%s%s", summaries[subject], bound ? ", in a communicator" : ""),
                     {.slot = slot}};
    if (bound && subject == CLASS)
        made.items = (weft_tool_enum){made.name, weft_class_names, WEFT_CLASSES, NULL};
    if (bound && subject == SLOT)
        made.items = (weft_tool_enum){made.name, slot_words, 1 + weft_slot_tunable(slot), slot};
    WEFT_PUSH(variables, made);
}

static int count_variables(void) {
    if (variables.count)
        return (int)variables.count;
    define(VERSION, false, "version", NULL);
    for (int bound = 0; bound < 2; bound++) {
        define(PHASE, bound, "phase", NULL);
        define(CLASS, bound, "class", NULL);
        for (int i = 0; i < weft_slot_count; i++) {
            if (!bound || !(weft_slot_scope(weft_slots[i]) & (WEFT_OF_PROCESS | WEFT_OF_WINDOW)))
                define(SLOT, bound, weft_slots[i]->name, weft_slots[i]);
        }
    }
    return (int)variables.count;
}

static const char *name_at(int index) {
    return variables.items[index].name;
}

static bool has_enum(const weft_tool_enum *items) {
    for (size_t i = 0; i < variables.count; i++) {
        if (items == &variables.items[i].items)
            return true;
    }
    return false;
}

static void clear(void) {
    weft_list_each (node, &handles)
        weft_tool_drop(node);
}

const weft_tool_sort weft_tool_controls = {"weft_steering", "Choose modules while the job runs",
                                           count_variables, name_at,
                                           has_enum,        clear};

static int get_info(int index, char *name, int *name_room, int *verbosity, MPI_Datatype *type,
                    MPI_T_enum *items, char *summary, int *summary_room, int *bind, int *scope) {
    if (index < 0 || index >= count_variables())
        return MPI_T_ERR_INVALID_INDEX;
    variable *found = &variables.items[index];
    weft_tool_text(name, name_room, found->name);
    weft_tool_text(summary, summary_room, found->summary);
    WEFT_OFFER(verbosity,
               found->subject == SLOT ? MPI_T_VERBOSITY_TUNER_BASIC : MPI_T_VERBOSITY_USER_BASIC);
    WEFT_OFFER(type, found->items.words ? MPI_INT : MPI_CHAR);
    WEFT_OFFER(items, found->items.words ? (MPI_T_enum)&found->items : MPI_T_ENUM_NULL);
    WEFT_OFFER(bind, found->bound ? MPI_T_BIND_MPI_COMM : MPI_T_BIND_NO_OBJECT);
    WEFT_OFFER(scope, found->subject == VERSION ? MPI_T_SCOPE_CONSTANT : MPI_T_SCOPE_LOCAL);
    return MPI_SUCCESS;
}

static int length_of(const variable *found) {
    return found->items.words        ? 1
           : found->subject == PHASE ? (int)sizeof weft_steering.labels.phase
                                     : TEXT_BYTES;
}

static int handle_alloc(int index, void *object, MPI_T_cvar_handle *handle, int *count) {
    if (index < 0 || index >= count_variables())
        return MPI_T_ERR_INVALID_INDEX;
    const variable *found = &variables.items[index];
    if (!handle || (found->bound && !weft_tool_comm(object)))
        return MPI_T_ERR_INVALID;
    control_handle *made = WEFT_NEW(control_handle, 1);
    made->variable = found;
    made->comm = found->bound ? *(MPI_Comm *)object : MPI_COMM_NULL;
    weft_list_append(&handles, &made->member);
    *handle = (MPI_T_cvar_handle)made;
    WEFT_OFFER(count, length_of(found));
    return MPI_SUCCESS;
}

static int handle_free(MPI_T_cvar_handle *handle) {
    if (!handle || !weft_tool_holds(&handles, *handle))
        return MPI_T_ERR_INVALID_HANDLE;
    weft_tool_drop(*handle);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

// A handle dies with its communicator.
static const variable *take(MPI_T_cvar_handle handle, weft_comm **comm) {
    if (!weft_tool_holds(&handles, handle))
        return NULL;
    const control_handle *held = (const control_handle *)handle;
    *comm = weft_tool_comm(&held->comm);
    return *comm || !held->variable->bound ? held->variable : NULL;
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

static int read_value(MPI_T_cvar_handle handle, void *buffer) {
    weft_comm *comm;
    const variable *found = take(handle, &comm);
    if (!found || !buffer)
        return found ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    const weft_labels *labels = comm ? &weft_comm_record_of(comm)->labels : &weft_steering.labels;
    char rules[TEXT_BYTES];
    if (found->subject == SLOT)
        describe_slot(found->items.slot, comm, rules);
    const char *texts[] = {WEFT_VERSION, labels->phase, weft_class_names[labels->class], rules};
    const char *text = texts[found->subject], *item;
    if (!found->items.words)
        weft_give_text(buffer, (size_t)length_of(found), text);
    for (int i = 0; found->items.words && (item = weft_tool_enum_item(&found->items, i)); i++) {
        if (!strcmp(item, text))
            *(int *)buffer = i;
    }
    return MPI_SUCCESS;
}

static int write_value(MPI_T_cvar_handle handle, const void *buffer) {
    weft_comm *comm;
    const variable *found = take(handle, &comm);
    if (!found || !buffer)
        return found ? MPI_T_ERR_INVALID : MPI_T_ERR_INVALID_HANDLE;
    if (found->subject == VERSION)
        return MPI_T_ERR_CVAR_SET_NEVER;
    const char *text =
        found->items.words ? weft_tool_enum_item(&found->items, *(const int *)buffer) : buffer;
    if (!text)
        return MPI_T_ERR_INVALID;
    const char *name = found->subject == SLOT    ? found->items.slot->name
                       : found->subject == PHASE ? "phase"
                                                 : "class";
    int error = weft_change_named(name, text, "MPI_T", comm);
    return !error                    ? MPI_SUCCESS
           : error == WEFT_ERR_INPUT ? MPI_T_ERR_INVALID
                                     : MPI_T_ERR_CVAR_SET_NOT_NOW;
}

#include "api/tool_control.inc"
