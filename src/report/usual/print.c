#include "report/print.h"
#include "report/usual/usual.h"

/* The heights are logarithmic, so that a single slow span shows beside a million quick ones. */
static void print_histogram(FILE *out, const struct usual *usual)
{
    static const char *const bars[] = {" ",      "\u2581", "\u2582", "\u2583", "\u2584",
                                       "\u2585", "\u2586", "\u2587", "\u2588"};
    unsigned first = USUAL_BUCKETS, last = 0, most_bits = 1, bits[USUAL_BUCKETS] = {0};
    for (unsigned i = 0; i < USUAL_BUCKETS; i++) {
        if (!usual->buckets[i])
            continue;
        first = MIN(first, i);
        last = i;
        bits[i] = 64 - (unsigned)__builtin_clzll(usual->buckets[i]);
        most_bits = MAX(most_bits, bits[i]);
    }
    if (first >= last)
        return;
    fprintf(out, "   %s ", format_duration(usual_bucket_start_ns(first)).text);
    for (unsigned i = first; i <= last; i++)
        fputs(bars[(bits[i] * 8 + most_bits - 1) / most_bits], out);
    fprintf(out, " %s", format_duration(usual->longest_ns).text);
}

void print_usual(FILE *out, const struct usual *usual)
{
    if (!usual->count)
        return;
    fprintf(out, "  Usually: %s%s (median of %s), 99%% within %s",
            usual->p50_ns == usual->resolution_ns ? "under " : "",
            format_duration(usual->p50_ns).text, format_count(usual->count).text,
            format_duration(usual->p99_ns).text);
    print_histogram(out, usual);
    fputc('\n', out);
}
