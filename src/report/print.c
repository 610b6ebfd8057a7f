#include "report/print.h"

#include <stdarg.h>

#include "base/style.h"

#define ARROW " > "
#define GAP " > ..."
#define WIDEST_NAME 56

static bool is_in_libc(const struct catalog *catalog, uint32_t stack)
{
    return strstr(stack_module(catalog, stack)->path, "/libc.so");
}

/* The C library's lines would take the room of the program's. */
static char *label_of(const struct catalog *catalog, uint32_t stack)
{
    return stack_label(catalog,
                       is_in_libc(catalog, stack) ? catalog->stacks.items[stack].plain : stack);
}

static size_t name_width(const struct catalog *catalog, uint32_t stack)
{
    char *label = label_of(catalog, stack);
    size_t width = text_width(label);
    free(label);
    return MIN(width, WIDEST_NAME);
}

static void print_label(FILE *out, const struct catalog *catalog, uint32_t stack, size_t width)
{
    char *label = label_of(catalog, stack);
    text_print(out, label, width);
    free(label);
}

void print_calls(FILE *out, const struct catalog *catalog, size_t skipped, uint32_t last,
                 size_t width)
{
    struct stack_path path = {0};
    catalog_path(catalog, last, &path);
    size_t head = MIN(skipped, path.count - 1);

    /* The leaf matters most, then the head, then the leaf's callers. */
    size_t tail = path.count - 1, used = name_width(catalog, last) + strlen(GAP);
    size_t head_width = name_width(catalog, path.items[head]) + strlen(ARROW);
    bool has_head = head < tail && used + head_width <= width;
    used += has_head ? head_width : 0;
    while (tail > head + 1) {
        used += name_width(catalog, path.items[tail - 1]) + strlen(ARROW);
        if (used > width + (tail == head + 2 && has_head ? strlen(GAP) : 0))
            break;
        tail--;
    }
    if (has_head) {
        print_label(out, catalog, path.items[head], WIDEST_NAME);
        fputs(tail > head + 1 ? GAP ARROW : ARROW, out);
    } else if (tail > head) {
        fputs("..." ARROW, out);
    }
    for (size_t i = tail; i < path.count; i++) {
        print_label(out, catalog, path.items[i], head + 1 == path.count ? width : WIDEST_NAME);
        fputs(i + 1 < path.count ? ARROW : "", out);
    }
    vec_free(&path);
}

void print_stack(FILE *out, const struct catalog *catalog, uint32_t first, uint32_t last,
                 size_t width)
{
    /* With lines, the program's call into the C library is the one to see. */
    while (catalog->stacks.items[last].plain != last && is_in_libc(catalog, last) &&
           is_in_libc(catalog, catalog->stacks.items[last].parent))
        last = catalog->stacks.items[last].parent;
    uint32_t startup = last;
    while (startup && !stack_is_startup(catalog, startup))
        startup = catalog->stacks.items[startup].parent;
    size_t above_first = first ? catalog->stacks.items[first].depth - 1 : 0;
    print_calls(out, catalog, MAX(above_first, catalog->stacks.items[startup].depth), last, width);
}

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
    return used + (waker.tid ? (size_t)fprintf(out, " (%d)", waker.tid) : 0);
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

void print_more(FILE *out, int indent, size_t count, size_t shown)
{
    if (count > shown)
        fprintf(out, "%*s%zu more; --json lists them\n", indent, "", count - shown);
}

void json_wakers(struct json *json, const struct wakers *wakers)
{
    if (!wakers->count)
        return;
    json_each (json, "woken_by", total, wakers) {
        json_signed(json, "tid", total->waker.tid);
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
