#include "trigger/tally.h"

#define MOST_PROGRAMS 64

void tally_free(struct tally *tally)
{
    intern_free(&tally->programs);
    vec_free(&tally->program_lengths);
}

struct histogram *tally_lengths_of(struct tally *tally, const char *program)
{
    uint32_t id = tally->programs.entries.count < MOST_PROGRAMS
                      ? intern_text(&tally->programs, program)
                      : intern_find(&tally->programs, program, strlen(program));
    return id ? vec_at(&tally->program_lengths, id - 1) : NULL;
}

void tally_reset(struct tally *tally, const struct trigger_spec *spec)
{
    tally_free(tally);
    *tally = (struct tally){.limit_ns = spec->percentile ? NO_LIMIT : spec->limit_ns};
}

void tally_update_limit(struct tally *tally, const struct trigger_spec *spec)
{
    /* Working it out takes microseconds, so that is done each time the count has grown by 1.5%. */
    uint64_t count = tally->lengths.count;
    if (!spec->percentile || count < trigger_warm_up_count(spec) ||
        count <= tally->limit_count + tally->limit_count / 64)
        return;
    tally->limit_count = count;
    tally->limit_ns = histogram_limit_ns(&tally->lengths, spec->percentile);
}

static char *describe_longest(const struct tally *tally)
{
    uint64_t floor_ns = histogram_usual(&tally->lengths).resolution_ns;
    if (!tally->count || (!tally->longest_ns && !floor_ns))
        return must_strdup("");
    const char *hedge = floor_ns > tally->longest_ns ? "less than "
                        : tally->is_estimated        ? "about "
                                                     : "";
    return must_format(", and the longest took %s%s", hedge,
                       format_duration(MAX(floor_ns, tally->longest_ns)).text);
}

void tally_send_note(const struct tally *tally, const struct trigger_spec *spec, const char *more,
                     struct note_sink notes)
{
    bool has_name = trigger_type_names_function(spec->type);
    bool is_call = has_name && !spec->end && !trigger_has_probe(spec);
    const char *noun = is_call                                ? "call"
                       : spec->type->subject == SUBJECT_FRAME ? "frame"
                       : spec->type->subject == SUBJECT_ENTRY ? "hit"
                                                              : "span";
    char *longest = describe_longest(tally);
    char *warm_up = tally->limit_ns != NO_LIMIT
                        ? must_strdup("")
                        : must_format("; p%g needs %s to warm up", spec->percentile,
                                      format_count(trigger_warm_up_count(spec)).text);
    note_send(notes, "--%s%s%s did not fire: it saw %s %s%s%s%s%s%s", spec->type->option,
              has_name ? " " : "", has_name ? spec->name : "", format_count(tally->count).text,
              noun, plural(tally->count), tally->is_partial ? " (there may have been more)" : "",
              longest, warm_up, more);
    free(longest);
    free(warm_up);
}
