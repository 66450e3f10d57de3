// ranks: 2
// MPI_T: control variables steer, performance variables count, and events report switches.
#include <string.h>
#include <weft.h>

#include "check.h"

#define OK(call) CHECK_EQ(call, MPI_SUCCESS)

static int other;

static MPI_T_cvar_handle control(const char *name, MPI_Comm *comm) {
    int index, count;
    MPI_T_cvar_handle handle;
    OK(MPI_T_cvar_get_index(name, &index));
    OK(MPI_T_cvar_handle_alloc(index, comm, &handle, &count));
    return handle;
}

static int value_of(const char *variable, const char *item) {
    int index, count, value;
    MPI_T_enum items;
    OK(MPI_T_cvar_get_index(variable, &index));
    OK(MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &items, NULL, NULL, NULL, NULL));
    OK(MPI_T_enum_get_info(items, &count, NULL, NULL));
    for (int i = 0; i < count; i++) {
        char name[64];
        OK(MPI_T_enum_get_item(items, i, &value, name, &(int){sizeof name}));
        if (!strcmp(name, item))
            return value;
    }
    return -1;
}

static int uses(MPI_Comm comm, const char *slot, const char *module) {
    const char *name;
    OK(weft_get(comm, other, slot, 8, &name));
    return !strcmp(name, module);
}

static void pass(int count) {
    char out[100] = "", in[100];
    MPI_Sendrecv(out, count, MPI_CHAR, other, 0, in, count, MPI_CHAR, other, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

static void controls_steer(void) {
    char text[1024];
    MPI_T_cvar_handle protocol = control("weft_protocol", NULL);
    CHECK(uses(MPI_COMM_WORLD, "protocol", "rendezvous"));
    CHECK_EQ(MPI_T_cvar_write(protocol, "pigeon"), MPI_T_ERR_INVALID);
    OK(MPI_T_cvar_read(protocol, text));
    CHECK(!strcmp(text, "rendezvous when bytes > 4"));
    OK(MPI_T_cvar_write(protocol, "default"));
    CHECK(uses(MPI_COMM_WORLD, "protocol", "eager"));
    CHECK_EQ(MPI_T_cvar_write(control("weft_version", NULL), "9"), MPI_T_ERR_CVAR_SET_NEVER);

    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_T_cvar_handle filter = control("weft_comm_filter", &comm);
    int wanted = value_of("weft_comm_filter", "checksum"), read;
    OK(MPI_T_cvar_write(filter, &wanted));
    OK(MPI_T_cvar_read(filter, &read));
    CHECK_EQ(read, wanted);
    CHECK(uses(comm, "filter", "checksum") && uses(MPI_COMM_WORLD, "filter", "none"));
    CHECK_EQ(MPI_T_cvar_write(filter, &(int){99}), MPI_T_ERR_INVALID);
    MPI_Comm_free(&comm);
    CHECK_EQ(MPI_T_cvar_read(filter, &read), MPI_T_ERR_INVALID_HANDLE);
}

static void counters_count_while_started(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_handle bytes;
    MPI_Comm world = MPI_COMM_WORLD;
    int index, count;
    unsigned long long sent[2];
    OK(MPI_T_pvar_session_create(&session));
    CHECK_EQ(MPI_T_pvar_get_index("weft_bytes_to", MPI_T_PVAR_CLASS_LEVEL, &index),
             MPI_T_ERR_INVALID_NAME);
    OK(MPI_T_pvar_get_index("weft_bytes_to", MPI_T_PVAR_CLASS_AGGREGATE, &index));
    OK(MPI_T_pvar_handle_alloc(session, index, &world, &bytes, &count));
    CHECK_EQ(count, 2);
    pass(1);
    OK(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    pass(20);
    pass(30);
    OK(MPI_T_pvar_stop(session, bytes));
    pass(100);
    OK(MPI_T_pvar_readreset(session, bytes, sent));
    CHECK(sent[other] == 50 && sent[!other] == 0);
    OK(MPI_T_pvar_read(session, bytes, sent));
    CHECK_EQ(sent[other], 0);
    OK(MPI_T_pvar_session_free(&session));
    CHECK_EQ(MPI_T_pvar_read(session, bytes, sent), MPI_T_ERR_INVALID_SESSION);
}

static void handles_keep_to_their_sort_and_session(void) {
    MPI_T_pvar_session first, second;
    MPI_T_pvar_handle mine, theirs;
    int index, count;
    unsigned long long sent;
    OK(MPI_T_pvar_get_index("weft_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE, &index));
    OK(MPI_T_pvar_session_create(&first));
    OK(MPI_T_pvar_session_create(&second));
    OK(MPI_T_pvar_handle_alloc(first, index, NULL, &mine, &count));
    OK(MPI_T_pvar_handle_alloc(second, index, NULL, &theirs, &count));
    CHECK_EQ(MPI_T_pvar_read(first, theirs, &sent), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQ(MPI_T_cvar_read((MPI_T_cvar_handle)mine, &sent), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_pvar_start(first, MPI_T_PVAR_ALL_HANDLES));
    pass(7);
    OK(MPI_T_pvar_read(first, mine, &sent));
    CHECK_EQ(sent, 7);
    OK(MPI_T_pvar_session_free(&first));
    CHECK(first == MPI_T_PVAR_SESSION_NULL);
    OK(MPI_T_pvar_read(second, theirs, &sent));
    CHECK_EQ(sent, 0);
    OK(MPI_T_pvar_handle_free(second, &theirs));
    CHECK(theirs == MPI_T_PVAR_HANDLE_NULL);
}

static void categories_hold_everything(void) {
    int index, controls, counters, inner, count;
    OK(MPI_T_category_get_index("weft", &index));
    OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &controls, &counters, &inner));
    CHECK(controls == 0 && counters == 0 && inner == 3);
    OK(MPI_T_category_get_index("weft_traffic", &index));
    OK(MPI_T_category_get_info(index, NULL, NULL, NULL, NULL, &controls, &counters, &inner));
    OK(MPI_T_pvar_get_num(&count));
    CHECK(controls == 0 && counters == count && inner == 0);
    OK(MPI_T_category_get_index("weft_switches", &index));
    OK(MPI_T_category_get_num_events(index, &count));
    CHECK_EQ(count, 2);
    CHECK_EQ(MPI_T_category_get_num_events(4, &count), MPI_T_ERR_INVALID_INDEX);
}

static void note_switch(MPI_T_event_instance event, MPI_T_event_registration registration,
                        MPI_T_cb_safety safety, void *elements) {
    (void)registration;
    CHECK_EQ(safety, MPI_T_CB_REQUIRE_MPI_RESTRICTED);
    OK(MPI_T_event_copy(event, elements));
}

static void free_both(MPI_T_event_instance event, MPI_T_event_registration registration,
                      MPI_T_cb_safety safety, void *pair) {
    (void)event, (void)registration, (void)safety;
    MPI_T_event_registration *both = pair;
    for (int i = 0; i < 2; i++) {
        OK(MPI_T_event_handle_free(both[i], NULL, NULL));
        both[i] = NULL;
    }
}

static void events_report_switches(void) {
    int index, elements[4] = {-1};
    MPI_T_event_registration registration, doomed[2];
    OK(MPI_T_event_get_index("weft_channel_switched", &index));
    for (int i = 0; i < 2; i++) {
        OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &doomed[i]));
        OK(MPI_T_event_register_callback(doomed[i], MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                         doomed, free_both));
    }
    OK(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
    OK(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                     elements, note_switch));
    OK(weft_set("transport = udp"));
    CHECK(!doomed[0] && !doomed[1]);
    CHECK_EQ(elements[0], other);
    CHECK_EQ(elements[1], value_of("weft_comm_transport", "udp"));
    CHECK_EQ(elements[2], value_of("weft_comm_reliability", "retransmit"));
    OK(MPI_T_event_handle_free(registration, NULL, NULL));
}

int main(void) {
    int provided, count;
    CHECK_EQ(MPI_T_cvar_get_num(&count), MPI_T_ERR_NOT_INITIALIZED);
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    OK(MPI_T_cvar_write(control("weft_protocol", NULL), "rendezvous when bytes > 4"));
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &other);
    other = !other;
    controls_steer();
    counters_count_while_started();
    handles_keep_to_their_sort_and_session();
    categories_hold_everything();
    events_report_switches();
    MPI_Finalize();
    OK(MPI_T_cvar_get_num(&count));
    OK(MPI_T_finalize());
    CHECK_EQ(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
