/* The input of flame graph tools: a line for each stack, root first, and its number of samples.
 * It is of one event. Samples that do not stand for time can differ greatly in weight, so those
 * give their weight. */
#include <inttypes.h>

#include "analysis/summary.h"
#include "analysis/timeline.h"
#include "base/text.h"
#include "export/export.h"

static char *folded_name(const char *name)
{
    char *safe = text_printable(name);
    for (char *at = safe; (at = strchr(at, ';'));)
        *at = ':';
    return safe;
}

static void write_stacks(const struct profile *profile, const struct catalog *catalog, FILE *out)
{
    char **names = must_calloc(catalog->functions.count, sizeof *names);
    for (size_t i = 0; i < catalog->functions.count; i++)
        names[i] = folded_name(catalog->functions.items[i].name);
    struct stack_path path = {0};
    vec_each (own, &profile->stacks) {
        uint32_t stack = (uint32_t)own->key;
        if (!stack)
            continue;
        catalog_path(catalog, stack, &path);
        vec_each (node, &path) {
            fputs_unlocked(names[catalog->stacks.items[*node].function], out);
            putc_unlocked(*node == stack ? ' ' : ';', out);
        }
        fprintf(out, "%" PRIu64 "\n",
                profile->is_timed ? own->total.samples : profile_cost(profile, own->total));
    }
    vec_free(&path);
    for (size_t i = 0; i < catalog->functions.count; i++)
        free(names[i]);
    free(names);
}

int export_folded(struct input *input, struct range range, FILE *out, struct error *err)
{
    struct summary summary = {0};
    int result = timeline_read(input, range, TIMELINE_AS_FINISHED, summary_sink(&summary), err);
    if (result == 0)
        write_stacks(profiles_main(&summary.profiles, input->info.sample_event), input->catalog,
                     out);
    summary_free(&summary);
    return result;
}
