// Every option of Hydra and Open MPI that could change the ranks, their places or their binding is
// either obeyed here, or refused: with a reason, or for want of an entry.
#include "launch/options/table.h"

#include "fabric/text.h"
#include "launch/options/output.h"

static int read_hosts(const char *list) {
    return weft_hosts_add_list(&weft_next_program.hosts, list);
}

static int read_host_file(const char *path) {
    return weft_hosts_add_file(&weft_next_program.file_hosts, path);
}

static int read_input_rank(const char *value) {
    weft_launch.input_rank = -1;
    if (!strcmp(value, "all"))
        return weft_fail(WEFT_ERR_INPUT, "only one rank can read the input; name it, or none");
    if (!strcmp(value, "none"))
        return WEFT_OK;
    return weft_read_count("the rank", value, 0, &weft_launch.input_rank);
}

static int read_timeout(const char *value) {
    return weft_read_count("the seconds", value, 0, &weft_launch.timeout);
}

static int read_universe(const char *value) {
    weft_launch.universe = 0;
    if (weft_word_among(value, "SYSTEM"))
        return WEFT_OK;
    return weft_read_count("the size", value, 1, &weft_launch.universe);
}

static int read_label(const char *pattern) {
    weft_output.labels[0] = weft_output.labels[1] = pattern;
    return weft_output_check_pattern(pattern);
}

static int label_with_rank(const char *unused) {
    (void)unused;
    return read_label("[%r] ");
}

static int read_output_file(const char *pattern) {
    weft_output.files[0] = pattern;
    return weft_output_check_pattern(pattern);
}

static int read_error_file(const char *pattern) {
    weft_output.files[1] = pattern;
    return weft_output_check_pattern(pattern);
}

static int read_display(const char *list) {
    WEFT_SCOPED char *copy = weft_copy_text(list);
    for (char *rest = copy; rest;) {
        const char *word = strsep(&rest, ",");
        if (weft_word_among(word, "map|map-devel"))
            weft_launch.show_map = true;
        else if (weft_word_among(word, "bind|binding|bindings"))
            weft_launch.show_bindings = true;
        else if (weft_word_among(word, "alloc|allocation"))
            weft_launch.show_hosts = true;
        else
            return weft_fail(WEFT_ERR_INPUT, "'%s' is not map, bindings or allocation", word);
    }
    return WEFT_OK;
}

static int read_runtime_options(const char *list) {
    if (!weft_word_among(list, "donotlaunch"))
        return weft_fail(WEFT_ERR_INPUT, "Weft knows only donotlaunch");
    weft_launch.dry_run = true;
    return WEFT_OK;
}

// In an allocation, the batch system's own means are the default.
static int read_launcher(const char *name) {
    if (weft_word_among(name, "fork"))
        weft_placement.only_here = true;
    else if (weft_word_among(name, "ssh|rsh"))
        setenv("WEFT_RSH", weft_word_among(name, "ssh") ? "ssh -x" : "rsh", false);
    else if (!weft_word_among(name, "slurm|srun|pbs|pbsdsh|lsf|blaunch|sge|qrsh"))
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not ssh, rsh, fork, slurm, pbs, lsf or sge",
                         name);
    return WEFT_OK;
}

static int read_launcher_program(const char *path) {
    setenv("WEFT_RSH", path, true);
    return WEFT_OK;
}

static int read_resource_manager(const char *name) {
    weft_placement.ignore_allocation = weft_word_among(name, "user");
    if (!weft_word_among(name, "user|slurm|pbs|lsf|sge"))
        return weft_fail(WEFT_ERR_INPUT, "'%s' is not user, slurm, pbs, lsf or sge", name);
    return WEFT_OK;
}

static int read_memory_binding(const char *policy) {
    if (weft_word_among(policy, "none|firsttouch"))
        return WEFT_OK;
    return weft_fail(WEFT_ERR_INPUT, "Weft binds no memory; start the program with numactl");
}

#define DIRECTIVE(name, value) .directive = WEFT_##name, .form = value
#define LONG .two_dashes = true
#define HYDRA .signs = WEFT_HINT_OF_HYDRA
#define OPEN_MPI .signs = WEFT_HINT_OF_OPEN_MPI
#define OPEN_MPI_MAPS .signs = WEFT_SURELY_OPEN_MPI
#define OPEN_MPI_5 .signs = (WEFT_HINT_OF_OPEN_MPI | WEFT_SURELY_VERSION_5)

const weft_option weft_options[] = {
    {"n np c", "N", "start N ranks of this program", .heading = "Ranks and hosts",
     .count = &weft_next_program.ranks},
    {"soft", "A:B,C", "start as many as the largest of these counts that -n allows",
     .text = &weft_next_program.soft},
    {"hosts hostlist", "A,B:4", "deal ranks to these hosts in turn; B takes four",
     .signs = WEFT_HYDRAS_HOSTS, .read = read_hosts},
    {"host", "A,B:4", .read = read_hosts},
    {"H", "A,B:4", OPEN_MPI, .read = read_hosts},
    {"hostfile machinefile machine", "FILE", "the same, with a host on each line",
     .read = read_host_file},
    {"f", "FILE", HYDRA, .read = read_host_file},
    {"default-hostfile", "FILE", OPEN_MPI, .read = weft_launch_default_host_file},
    {"ppn perhost grr", "N", "every host takes N at a time", HYDRA,
     DIRECTIVE(RANKS_PER_HOST, "%s")},
    {"N npernode", "N", OPEN_MPI, DIRECTIVE(RANKS_PER_HOST, "%s")},
    {"rr", DIRECTIVE(RANKS_PER_HOST, "1"), HYDRA},
    {"nolocal skip-launch-node", NULL, "run no ranks on this host", DIRECTIVE(NO_LOCAL, "")},
    {"order-nodes", "ORDER", HYDRA, DIRECTIVE(HOST_ORDER, "%s")},
    {"rankmap", "LIST", HYDRA, DIRECTIVE(RANK_MAP, "%s")},
    {"configfile", "FILE", "read programs and their options, one a line",
     .read = weft_read_program_file},
    {"app", "FILE", OPEN_MPI, .read = weft_read_program_file},

    {"map-by", "WHAT", "slot, node, an object, or ppr:N:OBJECT; and :PE=N for N cores each",
     .heading = "Mapping and binding as in Open MPI", LONG, DIRECTIVE(MAP_BY, "%s")},
    {"bind-to", "WHAT", "none, or an object: hwthread, core, l2cache, l3cache, numa, socket", LONG,
     DIRECTIVE(BIND_TO, "%s")},
    {"rank-by", "WHAT", "slot, node, fill, span or an object", LONG, DIRECTIVE(RANK_BY, "%s")},
    {"rankfile rf", "FILE", "each rank's host and cores", LONG, DIRECTIVE(RANK_FILE, "%s")},
    {"cpu-set cpu-list", "LIST", "bind the ranks to these cores", LONG, DIRECTIVE(CPU_LIST, "%s")},
    {"cpus-per-proc cpus-per-rank", "N", "bind each rank to N cores", LONG,
     DIRECTIVE(CPUS_PER_RANK, "%s")},
    {"npersocket", "N", "start N ranks on each socket", LONG, OPEN_MPI_MAPS,
     DIRECTIVE(MAP_BY, "ppr:%s:socket")},
    {"use-hwthread-cpus", NULL, "count hardware threads in place of cores", LONG,
     DIRECTIVE(THREADS_AS_CPUS, "")},
    {"nooversubscribe", NULL, "refuse more ranks than slots", LONG,
     DIRECTIVE(NO_OVERSUBSCRIBE, "")},
    {"oversubscribe", OPEN_MPI, DIRECTIVE(OVERSUBSCRIBE, "")},
    {"pernode", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "ppr:1:node")},
    {"ppr", "N:OBJECT", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "ppr:%s")},
    {"bynode", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "node")},
    {"byslot", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "slot")},
    {"bycore", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "core")},
    {"bysocket", OPEN_MPI_MAPS, DIRECTIVE(MAP_BY, "socket")},
    {"bind-to-core", OPEN_MPI_MAPS, DIRECTIVE(BIND_TO, "core")},
    {"bind-to-socket", OPEN_MPI_MAPS, DIRECTIVE(BIND_TO, "socket")},
    {"bind-to-none", OPEN_MPI_MAPS, DIRECTIVE(BIND_TO, "none")},
    {"mca gmca", "NAME VALUE", OPEN_MPI, .note = weft_open_mpi_note_parameter},
    {"prtemca pmixmca gpmixmca", "NAME VALUE", OPEN_MPI_5, .note = weft_open_mpi_note_parameter},

    // The first two are here for the help. The words are read as those above.
    {"bind-to", "WHAT", "none, an object, several as in core:4, or a list as in user:0+1,2+3",
     .heading = "Binding as in Hydra", DIRECTIVE(BIND_TO, "%s")},
    {"map-by", "WHAT", "the objects that a host's ranks go round, such as socket",
     DIRECTIVE(MAP_BY, "%s")},
    {"binding", "WHAT", HYDRA, DIRECTIVE(BIND_TO, "%s")},
    {"membind", "POLICY", HYDRA, .read = read_memory_binding},

    {"display-map display-devel-map print-rank-map", NULL, "print each rank's host and processors",
     .heading = "Seeing the result", LONG, .flag = &weft_launch.show_map},
    {"report-bindings", NULL, "print the bindings on standard error",
     .flag = &weft_launch.show_bindings},
    {"display-allocation display-devel-allocation", NULL, "print the hosts and their slots", LONG,
     .flag = &weft_launch.show_hosts},
    {"display", "WHAT", .read = read_display},
    {"do-not-launch", NULL, "print the map, taking all hosts to be like this, and stop", LONG,
     .flag = &weft_launch.dry_run},
    {"runtime-options rtos", "LIST", .read = read_runtime_options},

    {"env", "NAME VALUE", "set a variable for this program", .heading = "What the ranks see",
     .settings = &weft_next_program.settings},
    {"genv", "NAME VALUE", "set a variable for every program", .settings = &weft_launch.settings},
    {"x", "NAME[=VALUE]", "set or pass on a variable for every program", OPEN_MPI,
     .settings = &weft_launch.settings},
    {"envlist", "A,B", "pass on only these variables (-envnone: none)",
     .text = &weft_next_program.kept},
    {"envnone", .text = &weft_next_program.kept},
    {"genvlist", "A,B", "the same for every program (-genvnone: none)", .text = &weft_launch.kept},
    {"genvnone", .text = &weft_launch.kept},
    {"wdir wd", "FOLDER", "run this program there", .text = &weft_next_program.folder},
    {"path", "A:B", "look for this program in these folders first",
     .text = &weft_next_program.path},
    {"usize", "N", "the value of MPI_UNIVERSE_SIZE", .read = read_universe},
    {"iface", "NAME", "the network interface to use", .settings = &weft_launch.settings,
     .variable = "WEFT_INTERFACE"},
    {"initial-errhandler", "NAME", "such as mpi_errors_return",
     .settings = &weft_next_program.settings, .variable = "WEFT_INITIAL_ERRHANDLER"},

    {"l prepend-rank", NULL, "begin each line of output with its rank",
     .heading = "Input, output and time", .read = label_with_rank},
    {"prepend-pattern", "TEXT", "or with this: %r is the rank, %h its host, %t the seconds",
     .read = read_label},
    {"tag-output", NULL, "or with [1,RANK]<stdout>:", LONG, .flag = &weft_output.tags},
    {"timestamp-output prepend-timestamp", NULL, "begin each line with the time", LONG,
     .flag = &weft_output.timestamps},
    {"outfile-pattern outfile", "PATH", "write standard output to files, such as out.%r",
     .read = read_output_file},
    {"errfile-pattern errfile", "PATH", "the same for standard error", .read = read_error_file},
    {"output-filename output-directory", "FOLDER", "copy both to FOLDER/1/rank.N/stdout and stderr",
     LONG, .read = weft_output_read_folder},
    {"output", "LIST", .read = weft_output_read_directives},
    {"merge-stderr-to-stdout", .flag = &weft_output.merged},
    {"stdin", "RANK", "give standard input to this rank, or to none (default 0)",
     .read = read_input_rank},
    {"timeout", "SECONDS", "end the job after this long", .read = read_timeout},

    {"launcher bootstrap", "NAME", HYDRA, .read = read_launcher},
    {"launcher-exec bootstrap-exec", "PATH", HYDRA, .read = read_launcher_program},
    {"rmk", "NAME", HYDRA, .read = read_resource_manager},
    {"help h", .flag = &weft_launch.help},
    {"version V info", .flag = &weft_launch.version},

    // These ask for what Weft does anyway, or tune and trace the parts of another MPI.
    {"allow-run-as-root", OPEN_MPI},
    {.names = "envall genvall q quiet v verbose noprefix novm do-not-resolve disable-recovery "
              "debug-daemons leave-session-attached show-progress report-state-on-timeout "
              "get-stack-traces use-regexp fwd-mpirun-port disable-x disable-hostname-propagation "
              "enable-hostname-propagation pmi-port print-all-exitcodes silent-abort"},
    {"arch prefix demux topolib localhost tmpdir", .value = "VALUE"},

    {"am tune", .refusal = "its file could hold parameters for mapping; give those with -mca"},
    {"gpus-per-proc gpu-subdevs-per-proc",
     .refusal = "Weft assigns no GPUs; choose them in a wrapper, by MPI_LOCALRANKID"},
    {"disable-auto-cleanup enable-recovery continuous max-restarts with-ft",
     .refusal = "Weft ends a job when one of its ranks fails"},
    {"preload-binary preload-files",
     .refusal = "Weft copies no files; use a folder that all hosts see"},
    {0},
};

void weft_launch_help(void) {
    puts("usage: mpiexec [OPTION...] PROGRAM [ARGUMENT...] [: [OPTION...] PROGRAM ...]\n\n"
         "Start an MPI job on Weft, from programs built for Weft or for MPICH");
    for (const weft_option *known = weft_options; known->names; known++) {
        if (known->heading)
            printf("\n%s:\n", known->heading);
        if (!known->help)
            continue;
        int used =
            printf("  %s%.*s %s", known->two_dashes ? "--" : "-", (int)strcspn(known->names, " "),
                   known->names, known->value ? known->value : "");
        printf("%*s%s\n", 28 - used, "", known->help);
    }
    puts("\nOptions take one dash or two. Where Open MPI and Hydra read a line differently, its\n"
         "other options decide, or else the dashes of `--bind-to`. Their other options are\n"
         "accepted too, or refused if they cannot be obeyed. By default each rank is bound to\n"
         "an equal share of its host.\n\n"
         "Without -n, a lone program gets a rank for each processor, or for each slot of the\n"
         "hosts or the allocation. The programs between `:` share one world:\n\n"
         "  mpiexec -n 1 ./ocean : -n 7 -env LEVELS 40 ./air\n"
         "  mpiexec --map-by ppr:2:socket:PE=8 -x OMP_NUM_THREADS=8 ./app\n"
         "  mpiexec -f hosts -ppn 4 -bind-to core:8 -outfile-pattern out.%r ./app\n\n"
         "The exit status is that of the first rank to fail. If a job does not start, try\n"
         "`weft doctor`.");
}
