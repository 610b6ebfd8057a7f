#include "source/i915/options.h"

#include "base/units.h"
#include "source/i915/gpu.h"

/* A longer one would hold a block back for more than a streamed file allows. */
#define LONGEST_PERIOD_NS SECOND
#define LAST_CARD 127

int i915_parse_card(const char *text, int *card, struct error *err)
{
    uint64_t number;
    *card = GPU_ANY_CARD;
    if (!text)
        return 0;
    if (parse_count(text + (strncmp(text, "card", 4) == 0 ? 4 : 0), &number, err) < 0 ||
        number > LAST_CARD)
        return error_usage(
            err, "'%s' is not a card's number; rearview i915 record -d list has them", text);
    *card = (int)number;
    return 0;
}

int i915_options_check(const struct i915_options *options, struct error *err)
{
    int card;
    if (!options->metric_set && (options->card || options->metrics_folder || options->period_ns))
        return error_usage(err, "--i915-period, --i915-device and --metrics-dir need --i915");
    if (options->period_ns > LONGEST_PERIOD_NS)
        return error_usage(err, "a period of %s is out of range: --i915-period is at most 1s",
                           format_duration(options->period_ns).text);
    return i915_parse_card(options->card, &card, err);
}
