#include "export/stack_text.h"

#include <stdarg.h>

#include "analysis/summary.h"
#include "base/style.h"
#include "base/text.h"
#include "base/units.h"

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

void print_share(FILE *out, uint64_t part, uint64_t whole)
{
    fprintf(out, "%7.1f%%", whole ? 100.0 * (double)part / (double)whole : 0);
}

struct formatted format_weight(uint64_t weight)
{
    if (weight < 10000000)
        return format_count(weight);
    const char *prefix = "MGTPE";
    double scaled = (double)weight / 1e6;
    for (; scaled >= 1000; prefix++)
        scaled /= 1000;
    struct formatted out;
    snprintf(out.text, sizeof out.text, "%.1f %c", scaled, *prefix);
    return out;
}

void print_cost(FILE *out, const struct profile *profile, uint64_t cost)
{
    fprintf(out, "%10s", (profile->is_timed ? format_duration : format_weight)(cost).text);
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

void begin_loss(FILE *out)
{
    fprintf(out, "%sLoss:%s ", style_code(out, STYLE_WARNING), style_code(out, STYLE_PLAIN));
}

void print_line(FILE *out, const char *label, const char *text)
{
    fputs(label, out);
    text_print(out, text, SIZE_MAX);
    fputc('\n', out);
}
