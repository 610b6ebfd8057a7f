#include "report/report.h"
#include "cli/commands.h"
#include "cli/reading.h"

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

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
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
    .operands = "FILE",
    .summary = "Say where the time went",
    .examples = "  rearview report rearview.rv\n"
                "  rearview report rearview.rv --between 1 2\n"
                "  rearview report rearview.rv --by module --event page-faults\n"
                "  rearview report rearview.rv --lines\n"
                "  rearview report --json rearview.rv | jq '.functions[0]'\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
