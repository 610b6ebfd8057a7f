#include <inttypes.h>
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
    bool no_browser;
    struct between between;
    const char *symfs, *metrics_folder;
};

static const struct option_spec options[] = {
    {0, "no-browser", NULL, OPTION_FLAG, offsetof(struct settings, no_browser),
     "Only print the link"},
    BETWEEN_OPTION(struct settings),
    SYMFS_OPTION(struct settings),
    METRICS_OPTION(struct settings),
    {0},
};

/* Gives a descriptor of the file as a Perfetto trace. */
static int open_trace(const char *path, const struct settings *settings, struct focus *focus,
                      struct error *err)
{
    struct between between = settings->between;
    const struct export_format *perfetto = export_format_named("perfetto");
    if (export_format_for_path(path) == perfetto) {
        if (between.edges[0])
            return error_usage(err, "--between needs the .rv file; %s is a Perfetto trace already",
                               path);
        int fd = file_open_regular(path);
        return fd < 0 ? error_set(err, "cannot open %s: %m", path) : fd;
    }
    struct input *input = reading_open(path, true, settings->symfs, err);
    if (!input)
        return -1;
    input->metrics_folder = settings->metrics_folder;
    struct range range;
    int fd = between_find(between, input, &range, focus, err) < 0 ? -1 : file_open_scratch(err);
    if (fd >= 0 && export_to_fd(perfetto, input, range, fd, "a scratch file in $TMPDIR", err) < 0) {
        close(fd);
        fd = -1;
    }
    reading_finish(input);
    return fd;
}

/* Escaped for a link:
 * [{"id":"dev.perfetto.PinTracksByRegex",
 *   "args":["^(Markers|Spans between markers|Trace Triggers)$","name"]}] */
#define PIN_LANDMARKS                                                                    \
    "&startupCommands=%5B%7B%22id%22%3A%22dev.perfetto.PinTracksByRegex%22%2C%22args%22" \
    "%3A%5B%22%5E%28Markers%7CSpans%20between%20markers%7CTrace%20Triggers%29%24%22%2C"  \
    "%22name%22%5D%7D%5D"

static void show_link(const struct server *server, struct focus focus, bool may_browse)
{
    char zoom[80] = "";
    if (focus.zoom.end_ns)
        snprintf(zoom, sizeof zoom, "&visStart=%" PRIu64 "&visEnd=%" PRIu64, focus.zoom.start_ns,
                 focus.zoom.end_ns);
    char *link = must_format(UI_ORIGIN "/#!/?url=http://127.0.0.1:%d%s%s%s", VIEW_PORT,
                             server->path, zoom, focus.has_landmarks ? PIN_LANDMARKS : "");
    if (may_browse && browser_open(link)) {
        say("opening the timeline in your browser; the trace goes no further than that");
    } else {
        char host[256] = "HOST";
        gethostname(host, sizeof host - 1);
        say("if your browser is on another machine, first run there: ssh -N -L %d:127.0.0.1:%d %s",
            VIEW_PORT, VIEW_PORT, host);
        say("open this link; the trace goes no further than your browser");
    }
    puts(link);
    fflush(stdout);
    free(link);
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct focus focus = {0};
    int fd = open_trace(operands[0], settings, &focus, err);
    if (fd < 0)
        return -1;
    char *name = must_strdup(path_base(operands[0]));
    if (strrchr(name, '.'))
        *strrchr(name, '.') = '\0';
    struct server server;
    int result = server_open(&server, name, err);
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
    .operands = "FILE",
    .summary = "Open the timeline in the Perfetto UI",
    .examples = "  rearview view rearview.rv\n"
                "  rearview view rearview.rv --between lagging end\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
