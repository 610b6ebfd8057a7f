#include "source/intel_pt/pmu.h"

#include <stdio.h>

#include "base/file.h"
#include "source/perf/events/pmu.h"

#define NAME "intel_pt"

/* The config is the CPU's own control register, so its bits never move. With the lowest clear,
 * every kernel traces branches. */
#define CONFIG_CYC (UINT64_C(1) << 1)
#define CONFIG_MTC (UINT64_C(1) << 9)
#define MTC_PERIOD_SHIFT 14
#define CYC_THRESHOLD_SHIFT 19
#define PSB_PERIOD_SHIFT 24
#define FIELD_VALUES 16

/* perf's, and magic-trace's threshold. */
#define USUAL_MTC_PERIOD 3
#define USUAL_PSB_PERIOD 3
#define USUAL_CYC_THRESHOLD 1

/* What comes before a ring's first sync point cannot be decoded. */
#define FEWEST_SYNC_POINTS 16

/* Unlike other PMUs' capabilities, these are in hexadecimal. */
static uint32_t capability(const char *name)
{
    char text[32];
    return file_read_text(text, sizeof text, PMU_FOLDER "/" NAME "/caps/%s", name) > 0
               ? (uint32_t)strtoul(text, NULL, 16)
               : 0;
}

struct cpu_info {
    char text[8192]; /* Enough for the first CPU. */
};

static void read_cpu_info(struct cpu_info *info)
{
    if (file_read_text(info->text, sizeof info->text, "/proc/cpuinfo") < 0)
        info->text[0] = '\0';
}

static uint32_t cpu_number(const struct cpu_info *info, const char *label)
{
    const char *line = strstr(info->text, label), *colon = line ? strchr(line, ':') : NULL;
    return colon ? (uint32_t)strtoul(colon + 1, NULL, 10) : 0;
}

static bool is_intel(const struct cpu_info *info)
{
    return strstr(info->text, "GenuineIntel");
}

static void describe(struct pt_hardware *hardware)
{
    struct cpu_info info;
    read_cpu_info(&info);
    if (is_intel(&info)) {
        hardware->family = cpu_number(&info, "\ncpu family\t");
        hardware->model = cpu_number(&info, "\nmodel\t");
        hardware->stepping = cpu_number(&info, "\nstepping\t");
    }
    hardware->max_nonturbo_ratio =
        (uint32_t)file_read_number(PMU_FOLDER "/" NAME "/max_nonturbo_ratio", 0);
    char ratio[32], *rest;
    if (file_read_text(ratio, sizeof ratio, PMU_FOLDER "/" NAME "/tsc_art_ratio") <= 0)
        return;
    hardware->tsc_ratio_numerator = (uint32_t)strtoul(ratio, &rest, 10);
    hardware->tsc_ratio_denominator = *rest == ':' ? (uint32_t)strtoul(rest + 1, NULL, 10) : 0;
}

bool pt_pmu_find(struct pt_pmu *pmu)
{
    long type = pmu_type(NAME);
    *pmu = (struct pt_pmu){.type = (uint32_t)type};
    if (type < 0)
        return false;
    pmu->has_psb_cyc = capability("psb_cyc");
    /* Zero sets no bit of the config, so the kernel takes it from any CPU. */
    pmu->psb_periods = 1 | (pmu->has_psb_cyc ? capability("psb_periods") : 0);
    pmu->cycle_thresholds = 1 | capability("cycle_thresholds");
    pmu->mtc_periods = capability("mtc_periods") & 0xffff;
    pmu->has_mtc = capability("mtc") && pmu->mtc_periods;
    describe(&pmu->hardware);
    return true;
}

const char *pt_pmu_absence(void)
{
    struct cpu_info info;
    read_cpu_info(&info);
    return !is_intel(&info)                   ? "the CPU is not Intel's"
           : strstr(info.text, " intel_pt")   ? "the CPU has it, but /sys shows no intel_pt device"
           : strstr(info.text, " hypervisor") ? "the hypervisor does not pass it on"
                                              : "the CPU lacks it";
}

bool pt_pmu_has_psb_period(const struct pt_pmu *pmu, uint64_t period)
{
    return period < FIELD_VALUES && pmu->psb_periods >> period & 1;
}

bool pt_pmu_has_timing(const struct pt_pmu *pmu, enum pt_timing timing)
{
    return timing == PT_TIMING_CYC ? pmu->has_psb_cyc : timing != PT_TIMING_MTC || pmu->has_mtc;
}

static char *next_item(struct pt_value_list *list)
{
    char *end = list->text + strlen(list->text);
    return end == list->text ? end : stpcpy(end, ", ");
}

struct pt_value_list pt_pmu_psb_periods(const struct pt_pmu *pmu)
{
    struct pt_value_list list = {""};
    for (unsigned period = 0; period < FIELD_VALUES; period++)
        if (pt_pmu_has_psb_period(pmu, period))
            sprintf(next_item(&list), "%u", period);
    return list;
}

struct pt_value_list pt_pmu_timings(const struct pt_pmu *pmu)
{
    struct pt_value_list list = {""};
    for (enum pt_timing timing = PT_TIMING_OFF; timing < PT_TIMING_END; timing++)
        if (pt_pmu_has_timing(pmu, timing))
            sprintf(next_item(&list), "%s", pt_timing_name(timing));
    return list;
}

/* The highest valid value up to the wanted one, or else the lowest of all. */
static uint64_t nearest(uint32_t valid, unsigned wanted)
{
    uint32_t below = valid & ((2u << wanted) - 1);
    return (uint64_t)(below ? 31 - __builtin_clz(below) : __builtin_ctz(valid));
}

uint64_t pt_pmu_config(const struct pt_pmu *pmu, struct pt_packet_choice choice,
                       uint64_t buffer_bytes)
{
    enum pt_timing timing = choice.timing == PT_TIMING_FINEST ? PT_TIMING_CYC : choice.timing;
    uint64_t config = timing >= PT_TIMING_TSC ? PT_CONFIG_TSC : 0;
    if (timing >= PT_TIMING_MTC && pmu->has_mtc)
        config |= CONFIG_MTC | nearest(pmu->mtc_periods, USUAL_MTC_PERIOD) << MTC_PERIOD_SHIFT;
    if (timing >= PT_TIMING_CYC && pmu->has_psb_cyc)
        config |= CONFIG_CYC | nearest(pmu->cycle_thresholds, USUAL_CYC_THRESHOLD)
                                   << CYC_THRESHOLD_SHIFT;
    unsigned period = USUAL_PSB_PERIOD;
    while (period && pt_psb_period_bytes(period) * FEWEST_SYNC_POINTS > buffer_bytes)
        period--;
    return config | (choice.has_psb_period ? choice.psb_period : nearest(pmu->psb_periods, period))
                        << PSB_PERIOD_SHIFT;
}
