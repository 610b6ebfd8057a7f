#include "source/intel_pt/options.h"

#include "base/units.h"

#define FIELD(member) offsetof(struct pt_options, member)

const struct option_spec pt_option_table[] = {
    {0, "intel-pt", "MODE", OPTION_MAYBE_TEXTS, FIELD(modes),
     "Keep every recent call, from Intel PT: per-thread (the default) or per-core"},
    {0, "pt-buffer-size", "SIZE", OPTION_TEXT, FIELD(buffer_size),
     "Of each Intel PT buffer: a power of two (up to 4M)"},
    {0, "pt-size-limit", "SIZE", OPTION_SIZE, FIELD(buffers.limit_bytes),
     "The most that the Intel PT buffers may take together"},
    {0, "pt-timing", "KIND", OPTION_TEXT, FIELD(timing),
     "off, tsc, mtc or cyc, from coarse to fine (the CPU's finest)"},
    {0, "pt-psb-period", "N", OPTION_TEXT, FIELD(psb_period),
     "A sync point about every 2^(N+11) bytes (up to 3)"},
    {0, "pt-user-only", NULL, OPTION_FLAG, FIELD(is_user_only),
     "Do not trace the kernel, even where that is permitted"},
    {0},
};

bool pt_options_are_on(const void *options)
{
    return ((const struct pt_options *)options)->modes.count;
}

static int choose_mode(const char *text, const struct scope *scope, struct buffer_options *buffers,
                       struct error *err)
{
    bool per_core = strcmp(text, "per-core") == 0, per_thread = strcmp(text, "per-thread") == 0;
    if (*text && !per_core && !per_thread)
        return error_usage(err, "--intel-pt is per-thread or per-core, not '%s'", text);
    if (scope->kind == SCOPE_USER)
        return error_usage(err, "--intel-pt does not go with --uid; use -p, --cgroup or -a");
    if (per_core && scope->kind == SCOPE_THREADS)
        return error_usage(err, "--intel-pt=per-core is for processes and wider scopes; with -t "
                                "each thread has its own buffer");
    if (per_thread && scope_is_whole_cpus(scope))
        return error_usage(
            err, "--intel-pt=per-thread does not go with -a, -C or --cgroup, which record by CPU");
    buffers->mode = per_core || scope_is_whole_cpus(scope) ? BUFFERS_PER_CORE : BUFFERS_PER_THREAD;
    return 0;
}

static int choose_packets(struct pt_options *options, struct error *err)
{
    struct pt_packet_choice *packets = &options->packets;
    for (enum pt_timing timing = PT_TIMING_OFF; options->timing && timing < PT_TIMING_END; timing++)
        if (strcasecmp(options->timing, pt_timing_name(timing)) == 0)
            packets->timing = timing;
    if (options->timing && packets->timing == PT_TIMING_FINEST)
        return error_usage(err, "--pt-timing is off, tsc, mtc or cyc, not '%s'", options->timing);
    packets->has_psb_period = options->psb_period;
    if (options->psb_period && parse_count(options->psb_period, &packets->psb_period, err) < 0)
        return error_usage(err, "--pt-psb-period: %s", err->text);
    return 0;
}

int pt_options_configure(void *context, const struct source_config *config, struct error *err)
{
    struct pt_options *options = context;
    if (!options->modes.count)
        return options->buffer_size || options->timing || options->psb_period ||
                       options->buffers.limit_bytes || options->is_user_only
                   ? error_usage(err, "the --pt- options need --intel-pt")
                   : 0;
    if (options->modes.count > 1)
        return error_usage(err, "--intel-pt is given twice, and can be given only once");
    if (config->is_streamed)
        return error_usage(err, "--intel-pt keeps only the last moments, so --stream does not go "
                                "with it; use a trigger with --snapshots, or rearview dump");
    if (choose_mode(options->modes.items[0], &config->scope, &options->buffers, err) < 0 ||
        buffer_size_parse(PT_BUFFER_WORDS, options->buffer_size, PT_SMALLEST_BUFFER, "",
                          &options->buffers.size_bytes, err) < 0 ||
        choose_packets(options, err) < 0)
        return -1;
#ifdef HAVE_INTEL_PT
    return 0;
#else
    return error_set(err, "this build has no Intel PT, which needs x86-64, libipt, Zydis and "
                          "json-c; without --intel-pt, stacks are sampled");
#endif
}

#ifndef HAVE_INTEL_PT
const struct source_type pt_source_type = {PT_OPTION_FIELDS};
#endif
