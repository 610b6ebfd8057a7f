#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "export/export.h"
#include "viewer/browser.h"
#include "viewer/server.h"

struct settings {
    bool perfetto, no_browser, lines;
    struct between between;
    const char *symfs, *metrics_folder;
};

static const struct option_spec options[] = {
    {0, "perfetto", NULL, OPTION_FLAG, offsetof(struct settings, perfetto),
     "Open the Perfetto UI, which needs the internet"},
    {0, "no-browser", NULL, OPTION_FLAG, offsetof(struct settings, no_browser),
     "Only print the link"},
    BETWEEN_OPTION(struct settings),
    LINES_OPTION(struct settings),
    SYMFS_OPTION(struct settings),
    METRICS_OPTION(struct settings),
    {0},
};

#define SCRATCH_NAME "a scratch file in $TMPDIR"

static struct input *open_input(void *context, const char *path, struct error *err)
{
    const struct settings *settings = context;
    struct input *input = reading_open(path, true, settings->symfs, err);
    if (!input)
        return NULL;
    input->metrics_folder = settings->metrics_folder;
    if (settings->lines)
        input_want_lines(input);
    return input;
}

static int write_trace(const struct export_format *format, const struct export_inputs *inputs,
                       int fd, struct focus *focus, struct error *err)
{
    struct input *input = open_input(inputs->context, inputs->paths[0], err);
    if (!input)
        return -1;
    struct range range;
    int result = between_find(inputs->between, input, &range, focus, err);
    if (result == 0)
        result = export_to_fd(format, input, range, fd, SCRATCH_NAME, err);
    reading_finish(input);
    return result;
}

/* Gives a descriptor of the operands in that format. */
static int convert(const struct export_format *format, char **operands, struct settings *settings,
                   struct focus *focus, struct error *err)
{
    const char *path = operands[0];
    const struct export_format *given = export_format_for_path(path);
    if (operands[1] && (given == format || !format->write_inputs))
        return error_usage(err,
                           "unexpected argument '%s': only recordings can be viewed together, "
                           "and not with --perfetto",
                           operands[1]);
    if (given == format) {
        if (settings->between.edges[0] || settings->lines)
            return error_usage(err, "--%s needs the .rv file; %s is a %s already",
                               settings->lines ? "lines" : "between", path,
                               format->write_inputs ? "page" : "Perfetto trace");
        int fd = file_open_regular(path);
        return fd < 0 ? error_set(err, "cannot open %s: %m", path) : fd;
    }
    struct export_inputs inputs = {operands, settings->between, open_input, reading_finish,
                                   settings};
    int fd = file_open_scratch(err);
    if (fd < 0)
        return -1;
    int result = format->write_inputs ? export_inputs_to_fd(format, &inputs, fd, SCRATCH_NAME, err)
                                      : write_trace(format, &inputs, fd, focus, err);
    return file_keep_if(fd, result == 0);
}

/* Escaped for a link:
 * [{"id":"dev.perfetto.PinTracksByRegex",
 *   "args":["^(Markers|Spans between markers|Trace Triggers)$","name"]}] */
#define PIN_LANDMARKS                                                                    \
    "&startupCommands=%5B%7B%22id%22%3A%22dev.perfetto.PinTracksByRegex%22%2C%22args%22" \
    "%3A%5B%22%5E%28Markers%7CSpans%20between%20markers%7CTrace%20Triggers%29%24%22%2C"  \
    "%22name%22%5D%7D%5D"

static char *link_to(const struct server *server, struct focus focus)
{
    char zoom[80] = "";
    if (focus.zoom.end_ns)
        snprintf(zoom, sizeof zoom, "&visStart=%" PRIu64 "&visEnd=%" PRIu64, focus.zoom.start_ns,
                 focus.zoom.end_ns);
    return must_format("%shttp://127.0.0.1:%u%s%s%s",
                       server->served == SERVED_TRACE ? UI_ORIGIN "/#!/?url=" : "", server->port,
                       server->path, zoom, focus.has_landmarks ? PIN_LANDMARKS : "");
}

static void show_link(struct server *server, struct focus focus, bool may_browse)
{
    char *link = link_to(server, focus);
    server->is_link_exposed = may_browse && browser_open(link);
    if (!server->is_link_exposed) {
        char host[256] = "HOST";
        gethostname(host, sizeof host - 1);
        say("if your browser is on another machine, first run there: ssh -N -L %u:127.0.0.1:%u %s",
            server->port, server->port, host);
    }
    if (server->served == SERVED_TRACE) {
        say("if the browser asks whether ui.perfetto.dev may reach this device or the local "
            "network, allow it");
        say("if the trace does not load, as in Safari, press Ctrl-C, export it to a .pftrace "
            "file, and open that in the UI");
    } else {
        say("for a file to copy or send, run: rearview export FILE -o spike.html");
    }
    say("%s; %s", server->is_link_exposed ? "opening this link in your browser" : "open this link",
        server->served == SERVED_TRACE ? "the trace goes no further than your browser"
                                       : "it works until you press Ctrl-C");
    puts(link);
    fflush(stdout);
    free(link);
}

static int run(void *context, char **operands, struct error *err)
{
    struct settings *settings = context;
    const struct export_format *perfetto = export_format_named("perfetto");
    bool is_trace = settings->perfetto || export_format_for_path(operands[0]) == perfetto;
    struct focus focus = {0};
    int fd =
        convert(is_trace ? perfetto : export_format_named("html"), operands, settings, &focus, err);
    if (fd < 0)
        return -1;
    char *name = must_strdup(path_base(operands[0]));
    if (strrchr(name, '.'))
        *strrchr(name, '.') = '\0';
    struct server server;
    int result = server_open(&server, is_trace ? SERVED_TRACE : SERVED_PAGE,
                             *name ? name : "snapshots", err);
    if (result == 0) {
        show_link(&server, focus, !settings->no_browser);
        signal(SIGPIPE, SIG_IGN);
        result = server_run(&server, fd, err);
    }
    server_close(&server);
    free(name);
    close(fd);
    return result;
}

const struct command view_command = {
    .name = "view",
    .operands = "FILE...",
    .summary = "Show the cause, the timeline and the profile in a browser",
    .examples = "  rearview view rearview.rv\n"
                "  rearview view spikes/\n"
                "  rearview view rearview.rv --between lagging end\n"
                "  rearview view rearview.rv --perfetto\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run,
};
