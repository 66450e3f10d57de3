// The work of making a map. It depends on the options, the hosts and their machines alone:
//
//   hosts.c     finds each program's hosts
//   deal.c      deals ranks to them in turn, as Weft and Hydra do
//   bind.c      binds those ranks: to equal shares, or as Hydra or Intel MPI would
//   open_mpi/   maps, binds and numbers ranks as Open MPI would
//   show.c      prints the result
#pragma once

#include "base/names.h"
#include "launch/map/machine.h"
#include "launch/map/map.h"
#include "launch/options/options.h"
#include "launch/options/placement.h"

// A listed host, as one of the map's.
typedef struct {
    int host;
    int slots, most_slots; // as in weft_listed_host
    bool in_file;
} weft_turn;

typedef WEFT_ARRAY(weft_turn) weft_turns;

typedef struct {
    int allocated_slots;         // 0 outside an allocation
    const char *binding;         // Hydra's, from a host file
    const weft_machine *machine; // once it has been asked for
} weft_host_facts;

typedef struct weft_layout {
    weft_job_map *map;
    WEFT_ARRAY(weft_host_facts) facts; // by host
    WEFT_ARRAY(weft_turns *) lists;
    const weft_turns **turns;      // by program: one of those lists
    bool is_listed;                // or else there is only this host, which nobody named
    weft_ints line_hosts;          // by line of a rank file
    WEFT_ARRAY(weft_place) places; // by rank
    const char *own_description;   // of this host, once it has been needed
    weft_names descriptions;       // hosts that are alike share a machine
    WEFT_ARRAY(weft_machine *) machines;
} weft_layout;

// Fills in the map's hosts and universe, and `turns`.
int weft_layout_find_hosts(weft_layout *layout);

// The turns with each host once, where it first comes, and with all its slots. To be freed.
weft_turns weft_layout_merge(const weft_layout *layout, const weft_turns *turns);

// Describes this host only now, if it is that one, since hwloc takes time.
int weft_layout_machine(weft_layout *layout, int host, const weft_machine **machine);

// Fails unless hwloc has described the host, and it has objects of that kind.
int weft_layout_need(weft_layout *layout, int host, int kind);

// Fails if that many more ranks would be too many.
int weft_layout_check_size(const weft_layout *layout, int64_t more);

// Binds a rank to processors, by the kernel's numbers.
void weft_layout_bind(const weft_machine *machine, const weft_processors *set, weft_place *place);

// These give each place its program and host. Dealing needs no machine unless a host has a slot for
// each CPU.
int weft_deal(weft_layout *layout);
int weft_open_mpi_place(weft_layout *layout); // and binds

// Marks the hosts that Open MPI's mapping may use, if it can tell without their machines.
bool weft_open_mpi_foresee(const weft_layout *layout, bool *needed);

// Binds the ranks that were dealt to a host, in the order of their numbers there.
int weft_bind_host(weft_layout *layout, int host, weft_place **places, int count);

void weft_layout_show_hosts(const weft_layout *layout);
void weft_layout_show(const weft_layout *layout);
