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

void print_growths(FILE *out, const struct catalog *catalog, const struct growths *growths,
                   size_t rows)
{
    vec_first (growth, growths, rows) {
        print_growth(growth, out);
        if (!growth->is_wait) {
            print_with_callers(catalog, growth->stack, SCREEN_WIDTH - 32, out);
        } else if (growth->stack) {
            fputs("blocked in ", out);
            print_stack(out, catalog, 0, growth->stack, one_line(SCREEN_WIDTH - 43));
        } else {
            fputs("blocked, in waits with no stack", out);
        }
        fputc('\n', out);
    }
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct comparison *comparison = value;
    if (!comparison->rest_ns)
        return;
    print_header(out, "\n%10s%10s%10s  What grew, compared with the other %s", "more", "in range",
                 "usually", format_duration(comparison->rest_ns).text);
    print_growths(out, about->catalog, &comparison->rows, GROWTH_ROWS);
    if (comparison->lacked_cpu) {
        print_growth(&comparison->preempted, out);
        fputs("waiting for a CPU\n", out);
    } else if (!comparison->rows.count) {
        fprintf(out, "%32sNothing stands out.\n", "");
    }
}

static void put_cost(struct json *json, const struct growth *growth, const char *name,
                     uint64_t cost)
{
    char *key = must_format("%s_%s", name, growth->is_timed ? "ns" : "weight");
    json_number(json, key, cost);
    free(key);
}

void json_growths(struct json *json, const struct catalog *catalog, const struct growths *growths,
                  const char *name, const char *usual_name)
{
    for (int waits = 0; waits < 2; waits++) {
        json_open(json, waits ? "waits" : "functions", '[');
        vec_each (growth, growths) {
            if (growth->is_wait != waits)
                continue;
            json_open(json, NULL, '{');
            json_function(json, catalog, catalog->stacks.items[growth->stack].function);
            put_cost(json, growth, "growth", growth->more);
            put_cost(json, growth, name, growth->in_range);
            put_cost(json, growth, usual_name, growth->usual);
            json_stack(json, catalog, growth->stack);
            json_close(json, '}');
        }
        json_close(json, ']');
    }
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct comparison *comparison = value;
    if (!comparison->rest_ns)
        return;
    json_open(json, "comparison", '{');
    json_number(json, "rest_ns", comparison->rest_ns);
    json_growths(json, about->catalog, &comparison->rows, "range", "usual");
    json_open(json, "usual", '{');
    json_states(json, comparison->usual_state_ns);
    json_close(json, '}');
    json_close(json, '}');
}

const struct printer comparison_printer = {.text = print, .json = put};
