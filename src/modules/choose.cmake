# Applies WEFT_MODULES. For the modules that it leaves out, sets `left_out` to their symbols, with a
# space on both sides of each, and `left_out_files` to an expression that matches their files.
set(WEFT_MODULES "" CACHE STRING "The modules to build in, such as 'transport=shm filter=none'")
set(left_out " ")
set(left_out_files "^$")

string(TOLOWER "${WEFT_MODULES}" choices)
string(REPLACE "-" "_" choices "${choices}")
string(REGEX MATCHALL "[^ ;]+" choices "${choices}")
foreach(choice ${choices})
    string(REGEX MATCHALL "[^=,]+" wanted ${choice})
    list(POP_FRONT wanted slot)
    file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/modules.c modules REGEX "^    [A-Z]+\\(.*, ${slot}, ")
    if(NOT wanted OR NOT modules)
        message(FATAL_ERROR "WEFT_MODULES: '${choice}' should read SLOT=MODULE,... with a SLOT "
                            "that has a folder in src/modules")
    endif()
    list(TRANSFORM modules REPLACE ".* ([a-z0-9_]+)\\).*" "\\1")
    list(REMOVE_DUPLICATES modules)
    foreach(module ${wanted})
        if(NOT module IN_LIST modules)
            list(JOIN modules ", " modules)
            message(FATAL_ERROR "WEFT_MODULES: ${slot} has no module '${module}', only ${modules}")
        endif()
    endforeach()

    # A slot's first module is its last resort, and `rendezvous` is that of `eager`.
    list(POP_FRONT modules)
    list(REMOVE_ITEM modules ${wanted} rendezvous)
    if(slot STREQUAL "allgather")
        list(REMOVE_ITEM modules bruck) # by which ranks learn each other's hosts
    endif()
    foreach(module ${modules})
        string(APPEND left_out "weft_${slot}_${module} ")
        string(APPEND left_out_files "|/${slot}/${module}[./]") # few brackets are allowed
    endforeach()
endforeach()
if(left_out MATCHES "transport_ofi") # which is all that rdma runs over
    string(APPEND left_out "weft_protocol_rdma weft_rma_rdma ")
    string(APPEND left_out_files "|/modules/(protocol|rma)/rdma\\.c$")
endif()
if(left_out MATCHES "retransmit" AND NOT left_out MATCHES "udp")
    message(FATAL_ERROR "WEFT_MODULES: udp needs retransmit; leave out both or neither")
endif()
