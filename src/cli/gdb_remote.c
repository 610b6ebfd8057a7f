#include <limits.h>

#include "cli/commands.h"
#include "gdb_remote/session.h"

#define FIELD(member) offsetof(struct session_options, member)

static const struct option_spec options[] = {
    {'l', "listen", "ADDRESS", OPTION_TEXT, FIELD(listen),
     "A loopback port, or a Unix socket's path with a slash (any free port)"},
    {'p', "pid", "PID", OPTION_COUNT, FIELD(pid), "Have lldb-server attach to this process"},
    {0, "server", "PROGRAM", OPTION_TEXT, FIELD(server),
     "The lldb-server to start (found on the PATH)"},
    {0, "connect", "ADDRESS", OPTION_TEXT, FIELD(connect),
     "Use the lldb-server that listens there, on this machine"},
    {0},
};

static int run(void *context, char **operands, struct error *err)
{
    struct session_options session = *(struct session_options *)context;
    session.command = operands;
    session.listen = session.listen ?: "0";
    if (session.pid > INT_MAX)
        return error_usage(err, "-p takes the id of a process");
    if (!!session.pid + !!*operands + !!session.connect > 1)
        return error_usage(err, "give only one of a command, -p and --connect");
    if (session.connect && session.server)
        return error_usage(err, "--connect starts no server, so --server does not go with it");
#ifdef HAVE_INTEL_PT
    return session_run(&session, err);
#else
    return error_set(err, "this build has no Intel PT, which needs x86-64, libipt, Zydis and "
                          "json-c; to debug without traces, run lldb-server itself");
#endif
}

const struct command gdb_remote_command = {
    .name = "gdb-remote",
    .operands = "[-- COMMAND...]",
    .summary = "Give LLDB Intel PT traces, from in front of lldb-server",
    .examples = "  rearview gdb-remote --listen 1234 -- ./server --port 8080\n"
                "  rearview gdb-remote --listen ./debug.sock -p 4120\n"
                "  rearview gdb-remote --listen 1234 --connect localhost:2345\n",
    .options = options,
    .settings_size = sizeof(struct session_options),
    .max_operands = UINT_MAX,
    .operands_are_a_command = true,
    .run = run,
};
