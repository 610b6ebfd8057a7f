#include "source/i915/metrics.h"

#include <errno.h>

#include "base/file.h"
#include "base/text.h"

#define SUBFOLDER "rearview/oa-metrics"
#define SYSTEM_FOLDER "/usr/local/share/" SUBFOLDER
#define SOURCE_URL                                            \
    "https://gitlab.freedesktop.org/drm/igt-gpu-tools/-/raw/" \
    "b3d809d537febc23792ab8d0eb6d13cf80d626c8/lib/i915/perf-configs"

/* Of an error's text, for the names of sets. */
#define LIST_ROOM 800

void oa_set_free(struct oa_set *set)
{
    vec_each (counter, &set->counters) {
        char *texts[] = {counter->symbol,      counter->units, counter->type,
                         counter->equation,    counter->name,  counter->description,
                         counter->availability};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            free(texts[i]);
    }
    vec_each (list, &set->registers) {
        free(list->availability);
        vec_free(&list->words);
    }
    vec_free(&set->counters);
    vec_free(&set->registers);
    free(set->symbol);
    free(set->name);
    free(set->uuid);
    *set = (struct oa_set){0};
}

void oa_sets_free(struct oa_sets *sets)
{
    vec_each (set, sets)
        oa_set_free(set);
    vec_free(sets);
}

bool oa_set_add(struct oa_set *set, struct oa_counter counter)
{
    size_t size = strlen(counter.symbol ?: "");
    if (set->counters.count == OA_MAX_COUNTERS || !size || size >= OA_SYMBOL_SIZE ||
        strspn(counter.symbol, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") !=
            size)
        return false;
    vec_push(&set->counters, (struct oa_counter){
                                 .symbol = must_strdup(counter.symbol),
                                 .units = text_printable(counter.units ?: ""),
                                 .type = must_strdup(counter.type ?: ""),
                                 .equation = must_strdup(counter.equation ?: ""),
                                 .availability = must_strdup(counter.availability ?: ""),
                                 .name = text_printable(counter.name ?: counter.symbol),
                                 .description = text_printable(counter.description ?: ""),
                             });
    return true;
}

void oa_set_make_raw(struct oa_set *set, const struct oa_device *device)
{
    struct oa_counter basics[] = {
        {"GpuTime", "ns", .name = "Time elapsed",
         .equation = "GPU_TIME 0 READ 1000000000 UMUL $GpuTimestampFrequency UDIV"},
        {"GpuCoreClocks", "cycles", .name = "Clock cycles", .equation = "GPU_CLOCK 0 READ"},
        {"AvgGpuCoreFrequency", "hz", .name = "Mean frequency",
         .equation = "$GpuCoreClocks 1000000000 UMUL $GpuTime UDIV"},
    };
    /* Haswell has no counter for its clock: each set programs one of the others to count it. */
    bool has_clock = device->layout->clock_word || strcmp(device->set_name, "RenderBasic") == 0;
    basics[1].equation = device->layout->clock_word ? basics[1].equation : "C 2 READ";
    for (size_t i = 0; i < (has_clock ? COUNT_OF(basics) : 1); i++)
        oa_set_add(set, basics[i]);
    for (const char *bank = "ABC"; *bank; bank++) {
        for (unsigned i = 0; i < (*bank == 'A' ? device->layout->a_count : 8); i++) {
            char symbol[16], equation[24];
            snprintf(symbol, sizeof symbol, "%c%u", *bank, i);
            snprintf(equation, sizeof equation, "%c %u READ", *bank, i);
            oa_set_add(set, (struct oa_counter){symbol, "events", .name = "Raw counter",
                                                .equation = equation});
        }
    }
}

void oa_set_put(const struct oa_set *set, struct buffer *out)
{
    struct buffer item = {0};
    vec_each (counter, &set->counters) {
        const char *texts[] = {counter->symbol,   counter->units,        counter->type,
                               counter->equation, counter->availability, counter->name};
        item.count = 0;
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            buffer_string(&item, texts[i]);
        buffer_sized(out, item.items, item.count);
    }
    vec_free(&item);
}

void oa_set_read(struct oa_set *set, struct cursor bytes)
{
    while (bytes.left) {
        struct cursor item = cursor_sized(&bytes);
        struct oa_counter counter = {0};
        char **texts[] = {&counter.symbol,   &counter.units,        &counter.type,
                          &counter.equation, &counter.availability, &counter.name};
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            *texts[i] = (char *)cursor_string(&item);
        if (item.failed || !oa_set_add(set, counter))
            return;
    }
}

struct oa_set *oa_sets_find(const struct oa_sets *sets, const char *symbol, struct error *err)
{
    vec_each (set, sets)
        if (symbol && strcasecmp(set->symbol, symbol) == 0)
            return set;
    char list[LIST_ROOM + 100] = "";
    size_t size = 0, listed = 0;
    for (; listed < sets->count && size + strlen(sets->items[listed].symbol) < LIST_ROOM; listed++)
        size += (size_t)sprintf(list + size, "%s%s", size ? ", " : "", sets->items[listed].symbol);
    if (listed < sets->count)
        sprintf(list + size, " and %zu more (rearview i915 record -m list)", sets->count - listed);
    if (symbol)
        error_fill(err, false, "unknown metric set '%.60s'; this GPU has %s", symbol, list);
    else
        error_fill(err, true, "choose a metric set with -m; this GPU has %s", list);
    return NULL;
}

/* Returns 1 if the folder lacks the file. */
static int load_from(struct oa_sets *sets, const char *folder, const char *name, struct error *err)
{
    char *path = must_format("%s/%s", folder, name);
    int fd = file_open_regular(path), result;
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (file) {
        result = oa_sets_parse(sets, file, path, err);
        fclose(file);
    } else {
        result =
            errno == ENOENT || errno == ENOTDIR ? 1 : error_set(err, "cannot read %s: %m", path);
    }
    free(path);
    return result;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int oa_sets_load(struct oa_sets *sets, const struct oa_chip *chip, const char *folder,
                 struct error *err)
{
    const char *data = variable("XDG_DATA_HOME"),
               *named = folder ?: variable("REARVIEW_OA_METRICS");
    char *own = must_format("%s%s/" SUBFOLDER, data ?: variable("HOME") ?: "",
                            data ? "" : "/.local/share");
    char *name = must_format("oa-%s.xml", chip->metrics);
    const char *folders[] = {named, own, SYSTEM_FOLDER, "/usr/share/" SUBFOLDER};
    int result = 1;
    for (size_t i = 0; result > 0 && i < (folder ? 1 : COUNT_OF(folders)); i++)
        result = folders[i] ? load_from(sets, folders[i], name, err) : 1;
    if (result > 0) {
        char *path = must_format("%s/%s", named ?: SYSTEM_FOLDER, name);
        char *word = text_shell_word(path);
        result = error_set(
            err, "Intel's %s is not in %s" OA_GET_IT_WITH "%scurl -fL --create-dirs -o %s %s/%s",
            name,
            named
                ?: SYSTEM_FOLDER
                ", and neither --metrics-dir nor $REARVIEW_OA_METRICS names a folder",
            named ? "" : "sudo ", word, SOURCE_URL, name);
        free(path);
        free(word);
    }
    if (result < 0)
        oa_sets_free(sets);
    free(own);
    free(name);
    return result;
}
