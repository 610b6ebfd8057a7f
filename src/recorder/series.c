#include "recorder/series.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/file.h"

static char *numbered(const char *output, const char *label, uint64_t number)
{
    const char *base = path_base(output), *dot = strrchr(base, '.');
    const char *suffix = dot && dot > base ? dot : base + strlen(base);
    return must_format("%.*s-%s%" PRIu64 "%s", (int)(suffix - output), output, label, number,
                       suffix);
}

/* NULL while there is room for more. */
static struct kept_snapshot *next_to_go(const struct series *series, uint64_t keep_slowest)
{
    if (!keep_slowest || series->kept.count < keep_slowest)
        return NULL;
    struct kept_snapshot *mildest = series->kept.items;
    vec_each (kept, &series->kept)
        if (kept->severity_ns < mildest->severity_ns)
            mildest = kept;
    return mildest;
}

bool series_wants(const struct series *series, uint64_t keep_slowest, uint64_t severity_ns)
{
    const struct kept_snapshot *mildest = next_to_go(series, keep_slowest);
    return !mildest || severity_ns > mildest->severity_ns;
}

char *series_next(struct series *series, const char *output, uint64_t keep_slowest,
                  uint64_t severity_ns, char **obsolete)
{
    *obsolete = NULL;
    if (!series_wants(series, keep_slowest, severity_ns))
        return NULL;
    struct kept_snapshot *mildest = next_to_go(series, keep_slowest);
    if (mildest) {
        *obsolete = numbered(output, "", mildest->number);
        *mildest = series->kept.items[--series->kept.count];
    }
    series->count++;
    if (keep_slowest)
        vec_push(&series->kept, (struct kept_snapshot){series->count, severity_ns});
    return numbered(output, "", series->count);
}

char *series_next_dump(struct series *series, const char *output)
{
    for (;;) {
        char *path = numbered(output, "dump-", ++series->dump_count);
        if (access(path, F_OK) < 0)
            return path;
        free(path);
    }
}

void series_free(struct series *series)
{
    vec_free(&series->kept);
}
