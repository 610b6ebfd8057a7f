#include "report/print.h"
#include "report/comparison/comparison.h"
#include "report/diff/diff.h"

enum { GROWTH_ROWS = 12, IDLE_ROWS = 3 };

void diff_print(const struct diff *diff, FILE *out)
{
    print_header(out, "%10s%10s%10s%10s  Recording", "length", "running", "preempted", "blocked");
    for (const struct diff_side *side = diff->sides; side < diff->sides + 2; side++) {
        print_time(out, side->length_ns);
        for (enum thread_state state = THREAD_RUNNING; state <= THREAD_BLOCKED; state++)
            print_time(out, side->state_ns[state]);
        fputs(side == diff->sides ? "  A: " : "  B: ", out);
        text_print(out, side->name, 32);
        if (side->requests)
            fprintf(out, ", %s request%s", format_count(side->requests).text,
                    plural(side->requests));
        fputc('\n', out);
    }
    print_header(out, "\n%10s%10s%10s  What grew, with A scaled to B's %s", "more", "in B", "in A",
                 diff->sides[1].requests ? "requests" : "length");
    print_growths(out, diff->catalog, &diff->rows, GROWTH_ROWS);
    print_more(out, 32, diff->rows.count, GROWTH_ROWS);
    if (!diff->rows.count)
        fprintf(out, "%32sNothing stands out.\n", "");
    if (!diff->idle_rows.count)
        return;
    print_header(out, "\n%32sWaits for work, and waits with no stack", "");
    print_growths(out, diff->catalog, &diff->idle_rows, IDLE_ROWS);
    print_more(out, 32, diff->idle_rows.count, IDLE_ROWS);
}

void diff_print_json(const struct diff *diff, FILE *out)
{
    struct json json = {.out = out};
    json_open(&json, NULL, '{');
    for (const struct diff_side *side = diff->sides; side < diff->sides + 2; side++) {
        char *name = text_valid(side->name);
        json_open(&json, side == diff->sides ? "a" : "b", '{');
        json_string(&json, "file", name);
        json_number(&json, "length_ns", side->length_ns);
        if (side->requests)
            json_number(&json, "requests", side->requests);
        json_states(&json, side->state_ns);
        json_close(&json, '}');
        free(name);
    }
    json_double(&json, "scale", diff->scale);
    json_growths(&json, diff->catalog, &diff->rows, "b", "a");
    json_each (&json, "idle_waits", row, &diff->idle_rows) {
        json_number(&json, "growth_ns", row->more);
        json_number(&json, "b_ns", row->in_range);
        json_number(&json, "a_ns", row->usual);
        json_stack(&json, diff->catalog, row->stack);
    }
    json_close(&json, '}');
    json_end_line(&json);
}
