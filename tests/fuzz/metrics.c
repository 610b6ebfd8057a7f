/* Intel's files of metric sets, and the equations in them. */
#include "targets.h"

#include "source/i915/equations.h"

static struct oa_device some_device(void)
{
    /* One slice of three subslices, with eight units each. */
    static const uint8_t topology[] = {0, 0, 1, 0, 3, 0, 8, 0,   1,   0,  1,
                                       0, 2, 0, 1, 0, 1, 7, 255, 255, 255};
    struct oa_device device = {.timestamp_hz = 12000000,
                               .pci_id = 0x5916,
                               .max_hz = 1100000000,
                               .layout = oa_layout_find(OA_FORMAT_GEN8),
                               .chip = oa_chip_find(0x5916),
                               .topology_size = sizeof topology};
    memcpy(device.topology, topology, sizeof topology);
    return device;
}

static void evaluate(const struct oa_set *set)
{
    static const uint64_t edges[] = {0, 1, 12345, UINT32_MAX, INT64_MAX, UINT64_MAX};
    struct oa_deltas intervals[COUNT_OF(edges)];
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        for (size_t slot = 0; slot < OA_SLOTS; slot++)
            intervals[i].slots[slot] = edges[(i + slot) % COUNT_OF(edges)];
    struct oa_device device = some_device();
    struct oa_program program;
    oa_program_compile(&program, set, &device);
    oa_program_run(&program, intervals, COUNT_OF(intervals));
    oa_program_free(&program);
    vec_each (list, &set->registers)
        oa_condition(list->availability, &device);
}

void fuzz_metrics(struct cursor input)
{
    FILE *file = input.left ? fmemopen((void *)input.at, input.left, "r") : NULL;
    if (!file)
        return;
    struct oa_sets sets = {0};
    struct error err;
    if (oa_sets_parse(&sets, file, "input", &err) == 0) {
        oa_sets_find(&sets, "renderbasic", &err);
        vec_each (set, &sets)
            evaluate(set);
    }
    oa_sets_free(&sets);
    fclose(file);
}

/* A line for each of the counters C0, C1 and so on: its type, equation and availability, between
 * semicolons. */
void fuzz_equations(struct cursor input)
{
    char *text = must_format("%.*s", (int)input.left, input.left ? (const char *)input.at : "");
    struct oa_set set = {0};
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, "C%zu", set.counters.count);
        struct oa_counter counter = {.symbol = symbol, .type = strsep(&line, ";")};
        counter.equation = strsep(&line, ";");
        counter.availability = line;
        oa_set_add(&set, counter);
    }
    evaluate(&set);
    oa_set_free(&set);
    free(text);
}
