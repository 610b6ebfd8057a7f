#include "analysis/overlap.h"

#include "store/record.h"

static int by_start(const void *left, const void *right)
{
    const struct covered *a = left, *b = right;
    return ORDER(a->range.start_ns, b->range.start_ns);
}

struct range_list overlap_take(struct overlap *overlap, const struct input *input)
{
    struct recording_info info = {0};
    if (input->path)
        record_read_first_info(input->path, &info);
    /* A streamed file does not begin by saying where it ends. */
    struct covered own = {
        info.began_ns, info.target_pid, {info.start_ns, info.end_ns ?: UINT64_MAX}};
    info_free(&info);

    struct range_list parts = {0};
    uint64_t from_ns = 0;
    bool is_repeat = false;
    vec_each (earlier, overlap) {
        struct range range = earlier->range;
        is_repeat |= memcmp(earlier, &own, sizeof own) == 0;
        if (earlier->began_ns != own.began_ns || earlier->pid != own.pid ||
            range.end_ns <= own.range.start_ns || range.start_ns >= own.range.end_ns)
            continue;
        if (range.start_ns > MAX(from_ns, own.range.start_ns))
            vec_push(&parts, (struct range){from_ns, range.start_ns});
        from_ns = MAX(from_ns, range.end_ns + (range.end_ns < UINT64_MAX));
    }
    if (is_repeat)
        from_ns = parts.count = 0;
    if (from_ns <= own.range.end_ns && from_ns < UINT64_MAX)
        vec_push(&parts, (struct range){from_ns, UINT64_MAX});
    if (own.began_ns && !is_repeat) {
        vec_push(overlap, own);
        vec_sort(overlap, by_start);
    }
    return parts;
}
