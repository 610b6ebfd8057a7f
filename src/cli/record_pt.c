#include "cli/record_pt.h"

#include "base/units.h"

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
    buffers->is_mode_given = *text;
    return 0;
}

static int choose_size(const char *text, struct buffer_options *buffers, struct error *err)
{
    if (!text)
        return 0;
    if (parse_size(text, &buffers->size_bytes, err) < 0)
        return error_usage(err, "--pt-buffer-size: %s", err->text);
    return buffer_size_check(PT_BUFFER_WORDS, buffers->size_bytes, text, PT_SMALLEST_BUFFER, err);
}

static int choose_packets(const struct pt_settings *settings, struct pt_packet_choice *packets,
                          struct error *err)
{
    for (enum pt_timing timing = PT_TIMING_OFF; settings->timing && timing < PT_TIMING_END;
         timing++)
        if (strcasecmp(settings->timing, pt_timing_name(timing)) == 0)
            packets->timing = timing;
    if (settings->timing && packets->timing == PT_TIMING_FINEST)
        return error_usage(err, "--pt-timing is off, tsc, mtc or cyc, not '%s'", settings->timing);
    packets->has_psb_period = settings->psb_period;
    if (settings->psb_period && parse_count(settings->psb_period, &packets->psb_period, err) < 0)
        return error_usage(err, "--pt-psb-period: %s", err->text);
    return 0;
}

int pt_from_settings(const struct pt_settings *settings, struct record_options *record,
                     struct error *err)
{
    if (!settings->modes.count)
        return settings->buffer_size || settings->timing || settings->psb_period ||
                       settings->limit_bytes || settings->is_user_only
                   ? error_usage(err, "the --pt- options need --intel-pt")
                   : 0;
    if (settings->modes.count > 1)
        return error_usage(err, "--intel-pt is given twice, and can be given only once");
    if (record->stream)
        return error_usage(err, "--intel-pt keeps only the last moments, so --stream does not go "
                                "with it; use a trigger with --snapshots, or rearview dump");
    struct pt_options *options = &record->source.intel_pt;
    *options = (struct pt_options){.is_wanted = true,
                                   .is_user_only = settings->is_user_only,
                                   .outlasts_triggers = record->after_ns,
                                   .buffers.limit_bytes = settings->limit_bytes};
    if (choose_mode(settings->modes.items[0], &record->source.scope, &options->buffers, err) < 0 ||
        choose_size(settings->buffer_size, &options->buffers, err) < 0 ||
        choose_packets(settings, &options->packets, err) < 0)
        return -1;
#ifdef HAVE_INTEL_PT
    return 0;
#else
    return error_set(err, "this build has no Intel PT, which needs x86-64, libipt, Zydis and "
                          "json-c; without --intel-pt, stacks are sampled");
#endif
}
