#include "report/report.h"

#include <limits.h>

#include "base/say.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "input/folder.h"
#include "report/triage/triage.h"

struct settings {
    bool json, lines;
    const char *by, *event;
    struct between between;
    const char *symfs, *metrics_folder;
};

static const struct option_spec options[] = {
    {0, "json", NULL, OPTION_FLAG, offsetof(struct settings, json),
     "Print all of it as JSON, for scripts"},
    {0, "by", "WHAT", OPTION_TEXT, offsetof(struct settings, by), "Group samples by " GROUPINGS},
    {0, "event", "NAME", OPTION_TEXT, offsetof(struct settings, event),
     "Only the samples of this event"},
    BETWEEN_OPTION(struct settings),
    LINES_OPTION(struct settings),
    SYMFS_OPTION(struct settings),
    METRICS_OPTION(struct settings),
    {0},
};

static int report_many(const struct settings *settings, char **operands, struct error *err)
{
    if (settings->lines || settings->by || settings->event || settings->between.edges[0])
        return error_usage(err, "--between, --by, --event and --lines are for one recording");
    struct paths paths = {0};
    int result = paths_expand(operands, &paths, err);
    if (result == 0) {
        struct triage triage = triage_find(paths.items, paths.count);
        vec_each (snapshot, &triage.snapshots)
            if (snapshot->refusal)
                say("warning: skipped %s: %s", snapshot->file, snapshot->refusal);
        if (triage.read_count)
            (settings->json ? triage_print_json : triage_print)(&triage, stdout);
        else
            result = error_set(err, "none of those files is a whole recording");
        triage_free(&triage);
    }
    vec_free_objects(&paths);
    return result;
}

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    if (operands[1] || path_is_collection(operands[0]))
        return report_many(settings, operands, err);
    if (path_hides_snapshots(operands[0]))
        say("this is the spool; for the snapshots beside it: rearview report %s/*.rv", operands[0]);
    struct report_options wanted = {.form = settings->json ? REPORT_JSON : REPORT_TEXT,
                                    .between = settings->between};
    if (settings->by && grouping_parse(settings->by, &wanted.by, err) < 0)
        return -1;
    struct input *input = reading_open(operands[0], true, settings->symfs, err);
    if (!input)
        return -1;
    input->metrics_folder = settings->metrics_folder;
    input->only_event = settings->event;
    if (settings->lines)
        input_want_lines(input);
    int result = report_write(input, wanted, stdout, err);
    fflush(stdout);
    reading_finish(input);
    return result;
}

const struct command report_command = {
    .name = "report",
    .operands = "FILE...",
    .summary = "Say where the time went, or group snapshots by cause",
    .examples = "  rearview report rearview.rv\n"
                "  rearview report spikes/\n"
                "  rearview report rearview.rv --between 1 2\n"
                "  rearview report rearview.rv --by module --event page-faults\n"
                "  rearview report rearview.rv --lines\n"
                "  rearview report --json rearview.rv | jq '.functions[0]'\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = UINT_MAX,
    .run = run,
};
