#include "cli/commands.h"
#include "cli/reading.h"
#include "i915_tools/printer.h"

struct settings {
    struct oa_print_options print;
    const char *metrics_folder;
};

static const struct option_spec options[] = {
    {'c', "counters", "NAMES", OPTION_TEXT, offsetof(struct settings, print.counters),
     "The counters to print: GpuBusy,EuActive or all; list names them"},
    {'r', "reports", NULL, OPTION_FLAG, offsetof(struct settings, print.per_report),
     "Print them for each report too"},
    {0, "csv", NULL, OPTION_FLAG, offsetof(struct settings, print.as_csv),
     "A row for each context, or with -r for each report"},
    METRICS_OPTION(struct settings),
    {0},
};

static int run(void *context, char **operands, struct error *err)
{
    const struct settings *settings = context;
    struct input *input = reading_open(operands[0], false, NULL, err);
    if (!input)
        return -1;
    input->metrics_folder = settings->metrics_folder;
    struct oa_recording recording;
    int result = oa_recording_open(&recording, input, err);
    if (result == 0)
        result = oa_print(&recording, &settings->print, stdout, err);
    fflush(stdout);
    oa_recording_close(&recording);
    reading_finish(input);
    return result;
}

const struct command i915_read_command = {
    .name = "i915 read",
    .link = "i915-perf-reader",
    .operands = "FILE",
    .summary = "Print an Intel GPU's counters for each context or report",
    .examples = "  rearview i915 read -c GpuBusy,EuActive i915_perf.record\n"
                "  rearview i915 read -r --csv rearview.rv > counters.csv\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
