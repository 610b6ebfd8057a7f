#include "report/print.h"
#include "report/comparison/comparison.h"

enum { GROWTH_ROWS = 5, CALLERS_SHOWN = 3 };

static void print_growth(const struct growth *growth, FILE *out)
{
    struct formatted (*format)(uint64_t) = growth->is_timed ? format_duration : format_weight;
    char *more = must_format("+%s", format(growth->more).text);
    fprintf(out, "%10s%10s%10s  ", more, format(growth->in_range).text, format(growth->usual).text);
    free(more);
}

static void print_with_callers(const struct catalog *catalog, uint32_t stack, size_t width,
                               FILE *out)
{
    size_t used = text_print(out, stack_function(catalog, stack)->name, width);
    for (unsigned shown = 0; shown < CALLERS_SHOWN; shown++) {
        stack = catalog->stacks.items[stack].parent;
        used += text_width(stack_function(catalog, stack)->name) + strlen(", from ");
        if (stack_is_startup(catalog, stack) || used > width)
            break;
        fputs(shown ? " < " : ", from ", out);
        text_print(out, stack_function(catalog, stack)->name, width);
    }
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct comparison *comparison = value;
    if (!comparison->rest_ns)
        return;
    print_header(out, "\n%10s%10s%10s  What grew, compared with the other %s", "more", "in range",
                 "usually", format_duration(comparison->rest_ns).text);
    vec_first (growth, &comparison->rows, GROWTH_ROWS) {
        print_growth(growth, out);
        if (!growth->is_wait) {
            print_with_callers(about->catalog, growth->stack, SCREEN_WIDTH - 32, out);
        } else if (growth->stack) {
            fputs("blocked in ", out);
            print_stack(out, about->catalog, 0, growth->stack, one_line(SCREEN_WIDTH - 43));
        } else {
            fputs("blocked, in waits with no stack", out);
        }
        fputc('\n', out);
    }
    if (comparison->lacked_cpu) {
        print_growth(&comparison->preempted, out);
        fputs("waiting for a CPU\n", out);
    } else if (!comparison->rows.count) {
        fprintf(out, "%32sNothing stands out.\n", "");
    }
}

static void put_growths(struct json *json, const struct catalog *catalog,
                        const struct growths *growths, bool waits)
{
    json_open(json, waits ? "waits" : "functions", '[');
    vec_each (growth, growths) {
        if (growth->is_wait != waits)
            continue;
        json_open(json, NULL, '{');
        json_function(json, catalog, catalog->stacks.items[growth->stack].function);
        json_number(json, growth->is_timed ? "growth_ns" : "growth_weight", growth->more);
        json_number(json, growth->is_timed ? "range_ns" : "range_weight", growth->in_range);
        json_number(json, growth->is_timed ? "usual_ns" : "usual_weight", growth->usual);
        json_stack(json, catalog, growth->stack);
        json_close(json, '}');
    }
    json_close(json, ']');
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct comparison *comparison = value;
    if (!comparison->rest_ns)
        return;
    json_open(json, "comparison", '{');
    json_number(json, "rest_ns", comparison->rest_ns);
    put_growths(json, about->catalog, &comparison->rows, false);
    put_growths(json, about->catalog, &comparison->rows, true);
    json_open(json, "usual", '{');
    json_states(json, comparison->usual_state_ns);
    json_close(json, '}');
    json_close(json, '}');
}

const struct printer comparison_printer = {.text = print, .json = put};
