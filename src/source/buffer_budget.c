#include "source/buffer_budget.h"

int buffer_size_parse(struct buffer_words words, const char *text, uint64_t smallest_bytes,
                      const char *why, uint64_t *size_bytes, struct error *err)
{
    if (text && parse_size(text, size_bytes, err) < 0)
        return error_usage(err, "%s: %s", words.size_option, err->text);
    if (text && !buffer_size_is_valid(*size_bytes, smallest_bytes))
        return error_usage(err, "%s must be a power of two from %s to 1 GiB, not '%s'%s",
                           words.size_option, format_size(smallest_bytes).text, text, why);
    return 0;
}

static bool fits(const struct buffer_budget *budget, size_t count)
{
    return !budget->limit_bytes ||
           budget->used_bytes + count * budget->size_bytes <= budget->limit_bytes;
}

int buffer_budget_take_cores(struct buffer_budget *budget, size_t count, struct error *err)
{
    if (!fits(budget, count))
        return error_set(err,
                         "a buffer of %s for each of %zu CPUs takes %s, which is over the %s of "
                         "%s; raise that, or lower %s",
                         format_size(budget->size_bytes).text, count,
                         format_size(count * budget->size_bytes).text, budget->words.limit_option,
                         format_size(budget->limit_bytes).text, budget->words.size_option);
    budget->used_bytes += count * budget->size_bytes;
    return 0;
}

bool buffer_budget_take_thread(struct buffer_budget *budget, pid_t tid)
{
    if (map_number(&budget->threads, (uint32_t)tid))
        return true;
    if (!fits(budget, 1))
        return false;
    map_set_number(&budget->threads, (uint32_t)tid, 1);
    budget->used_bytes += budget->size_bytes;
    return true;
}

void buffer_budget_return_thread(struct buffer_budget *budget, pid_t tid)
{
    if (map_number(&budget->threads, (uint32_t)tid))
        budget->used_bytes -= budget->size_bytes;
    map_remove(&budget->threads, (uint32_t)tid);
}

void buffer_budget_free(struct buffer_budget *budget)
{
    map_free(&budget->threads);
}
