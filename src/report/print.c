#include "report/print.h"

#include <stdarg.h>

#include "base/style.h"

void print_time(FILE *out, uint64_t ns)
{
    fprintf(out, "%10s", format_duration(ns).text);
}

void print_cost(FILE *out, bool is_timed, uint64_t cost, uint64_t whole)
{
    fprintf(out, "%10s%7.1f%%", (is_timed ? format_duration : format_weight)(cost).text,
            percent(cost, whole));
}

double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

struct formatted format_offset(const struct subject *about, uint64_t time_ns)
{
    struct formatted offset;
    snprintf(offset.text, sizeof offset.text, "+%.38s",
             format_duration(minus(time_ns, about->info->start_ns)).text);
    return offset;
}

size_t print_waker(FILE *out, struct waker waker)
{
    size_t used = text_print(out,
                             *waker.name ? waker.name
                             : waker.tid ? "a thread"
                                         : "the kernel",
                             24);
    pid_t id = waker.tid ?: waker.pid;
    return used + (id ? (size_t)fprintf(out, " (%d)", id) : 0);
}

void begin_header(FILE *out)
{
    fputs(style_code(out, STYLE_HEADING), out);
}

void end_header(FILE *out)
{
    fprintf(out, "%s\n", style_code(out, STYLE_PLAIN));
}

void print_header(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    begin_header(out);
    vfprintf(out, format, args);
    end_header(out);
    va_end(args);
}

void print_line(FILE *out, const char *prefix, const char *name, size_t width)
{
    fputs(prefix, out);
    text_print(out, name, width);
    fputc('\n', out);
}

void print_folded(FILE *out, const char *text, int indent)
{
    char *printable = text_printable(text), *rest = printable;
    size_t width = (size_t)(SCREEN_WIDTH - indent), used = 0;
    for (const char *word; (word = strsep(&rest, " "));) {
        bool wraps = used && used + 1 + text_width(word) > width;
        fprintf(out, wraps ? "\n%*s" : "%*s", wraps ? indent : !!used, "");
        used = (wraps ? 0 : used + !!used) + text_print(out, word, width);
    }
    fputc('\n', out);
    free(printable);
}

/* SQL often comes in indented lines. */
static char *on_one_line(const char *text)
{
    char *line = must_strdup(text), *end = line;
    while (*text) {
        size_t gap = strspn(text, " \t\r\n");
        if (gap && text[gap] && end > line)
            *end++ = ' ';
        text += gap;
        if (*text)
            *end++ = *text++;
    }
    *end = '\0';
    return line;
}

char *arg_as_text(const struct arg *arg)
{
    return arg->kind == ARG_TEXT     ? on_one_line(arg->text)
           : arg->kind == ARG_DOUBLE ? must_format("%g", arg->number)
           : arg->kind == ARG_SIGNED ? must_format("%" PRId64, (int64_t)arg->value)
                                     : must_format("%" PRIu64, arg->value);
}

void print_more(FILE *out, int indent, size_t count, size_t shown)
{
    if (count > shown)
        fprintf(out, "%*s%zu more; --json lists them\n", indent, "", count - shown);
}

void json_place(struct json *json, const struct catalog *catalog, uint32_t stack)
{
    json_stack(json, catalog, stack);
    if (stack <= STACK_CUT)
        return;
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    print_stack(out, catalog, 0, stack, one_line(SCREEN_WIDTH - 10));
    fclose(out);
    json_string(json, "place", text);
    free(text);
}

void json_wakers(struct json *json, const char *key, const struct wakers *wakers)
{
    if (!wakers->count)
        return;
    json_each (json, key, total, wakers) {
        json_signed(json, "tid", total->waker.tid);
        if (total->waker.pid)
            json_signed(json, "pid", total->waker.pid);
        json_string(json, "name", total->waker.name);
        json_number(json, "count", total->count);
        json_number(json, "blocked_ns", total->blocked_ns);
    }
}

void json_sampled(struct json *json, const struct amount *amount)
{
    json_number(json, "samples", amount->count);
    json_number(json, "weight", amount->weight);
    json_number(json, "sampled_ns", amount->ns);
}

/* It is a flat list, because JSON parsers limit nesting and stacks can be thousands deep. */
void json_call_tree(struct json *json, const struct catalog *catalog, const struct call_tree *tree,
                    bool is_timed)
{
    json_each (json, "call_tree", row, &tree->calls) {
        json_function(json, catalog, catalog->stacks.items[row->first].function);
        json_number(json, "depth", row->depth);
        json_number(json, "self_ns", is_timed ? row->self : 0);
        json_number(json, "total_ns", is_timed ? row->total : 0);
        if (!is_timed) {
            json_number(json, "self_weight", row->self);
            json_number(json, "total_weight", row->total);
        }
    }
}
