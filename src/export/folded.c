/* The input of flame graph tools: a line for each stack, root first, and its number of samples. */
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

static void write_stacks(const struct summary *summary, const struct catalog *catalog, FILE *out)
{
    char **names = must_calloc(catalog->functions.count, sizeof *names);
    for (size_t i = 0; i < catalog->functions.count; i++)
        names[i] = folded_name(catalog->functions.items[i].name);
    struct stack_path path = {0};
    for (uint32_t stack = 1; stack < summary->stacks.count; stack++) {
        if (!summary->stacks.items[stack].samples)
            continue;
        catalog_path(catalog, stack, &path);
        vec_each (node, &path) {
            fputs_unlocked(names[catalog->stacks.items[*node].function], out);
            putc_unlocked(*node == stack ? ' ' : ';', out);
        }
        fprintf(out, "%" PRIu64 "\n", summary->stacks.items[stack].samples);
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
        write_stacks(&summary, input->catalog, out);
    summary_free(&summary);
    return result;
}
