#include "report/print.h"
#include "report/recording/recording.h"

static void print_ending(const void *value, const struct subject *about, FILE *out)
{
    (void)value;
    const struct recording_info *info = about->info;
    if (info->outcome && strcmp(info->outcome, "killed") == 0)
        fprintf(out, "The command was killed by signal %" PRIu64 " (SIG%s).\n", info->outcome_code,
                sigabbrev_np((int)info->outcome_code) ?: "RT");
    else if (info->outcome)
        fprintf(out, "The command exited with status %" PRIu64 ".\n", info->outcome_code);
    if (info->dropped_by)
        fprintf(out, "Older history was dropped: this is the last %s of %s; %s keeps more.\n",
                format_duration(info->end_ns - info->start_ns).text,
                format_duration(minus(info->end_ns, info->began_ns)).text,
                strcmp(info->dropped_by, "memory") == 0 ? "a larger --memory" : "a longer --last");
}

static void print_sampling(const struct recording *recording, FILE *out)
{
    fprintf(out, ", %s sample%s of ", format_count(recording->samples).text,
            plural(recording->samples));
    if (recording->event_count > 1) {
        fprintf(out, "%zu events", recording->event_count);
        return;
    }
    text_print(out, recording->only_event, 32);
    if (recording->sample_hz)
        fprintf(out, " at %" PRIu64 " Hz", recording->sample_hz);
    else if (recording->has_period)
        fprintf(
            out, ", one every %s",
            (recording->is_period_timed ? format_duration : format_weight)(recording->period).text);
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct recording *recording = value;
    const struct recording_info *info = about->info;
    struct range range = about->range;
    text_print(out, recording->title, SCREEN_WIDTH - 16);
    if (info->target_pid)
        fprintf(out, " (pid %" PRIu64 ")", info->target_pid);
    fprintf(out, "\n%s", format_duration(range.end_ns - range.start_ns).text);
    if (info->wall.other_ns)
        fprintf(out, " from %s", format_wall_time(clock_to_other(info->wall, range.start_ns)).text);
    if (range.end_ns - range.start_ns < info->end_ns - info->start_ns)
        fprintf(out, " (+%s)", format_duration(range.start_ns - info->start_ns).text);
    if (recording->is_sampled)
        print_sampling(recording, out);
    fputc('\n', out);
    print_ending(value, about, out);
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct recording *recording = value;
    const struct recording_info *info = about->info;
    json_string(json, "target", recording->target);
    json_number(json, "pid", info->target_pid);
    if (info->outcome)
        json_number(json, strcmp(info->outcome, "killed") == 0 ? "signal" : "exit_status",
                    info->outcome_code);
    json_string(json, "clock", info->clock);
    json_number(json, "start_ns", about->range.start_ns);
    json_number(json, "end_ns", about->range.end_ns);
    json_number(json, "start_unix_ns", clock_to_other(info->wall, about->range.start_ns));
    json_number(json, "began_ns", info->began_ns);
    json_string(json, "history_dropped_by", info->dropped_by);
    json_string(json, "event", recording->event);
    json_number(json, "sample_hz", info->sample_hz);
    json_bool(json, "kernel_sampled", info->samples_kernel);

    json_open(json, "machine", '{');
    json_string(json, "host", info->host);
    json_string(json, "kernel", info->kernel);
    json_string(json, "architecture", info->architecture);
    json_string(json, "cpu_model", info->cpu_model);
    json_number(json, "cpus", info->cpu_count);
    json_close(json, '}');
}

const struct printer recording_printer = {print, put, print_ending};
