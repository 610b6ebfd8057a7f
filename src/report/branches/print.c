#include "report/print.h"
#include "report/branches/branches.h"

enum { BRANCH_ROWS = 4, END_WIDTH = 33 };

static void print_end(const struct catalog *catalog, const struct branch_end *end,
                      const char *after, FILE *out)
{
    char offset[16] = "";
    if (end->offset)
        snprintf(offset, sizeof offset, "+%#" PRIx32, end->offset);
    text_print(out, catalog->functions.items[end->function].name, END_WIDTH - strlen(offset));
    fprintf(out, "%s%s", offset, after);
}

static void print_rows(const struct catalog *catalog, const struct branch_totals *rows,
                       uint64_t all, FILE *out)
{
    vec_first (branch, rows, BRANCH_ROWS) {
        print_cost(out, false, branch->count, all);
        fprintf(out, "%10s  ", format_weight(branch->mispredicted).text);
        print_end(catalog, &branch->from, " -> ", out);
        print_end(catalog, &branch->to, "\n", out);
    }
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct branches *branches = value;
    if (branches->count)
        print_header(out, "\n%10s%8s%10s  Hot branches", "taken", "share", "missed");
    print_rows(about->catalog, &branches->hot, branches->count, out);
    if (branches->mispredicted)
        print_header(out, "%30sMispredicted branches (%.1f%% of all)", "",
                     percent(branches->mispredicted, branches->count));
    print_rows(about->catalog, &branches->most_mispredicted, branches->count, out);
}

static void put_rows(struct json *json, const char *key, const struct catalog *catalog,
                     const struct branch_totals *rows)
{
    json_each (json, key, branch, rows) {
        json_branch_end(json, "from", catalog, &branch->from);
        json_branch_end(json, "to", catalog, &branch->to);
        json_number(json, "count", branch->count);
        json_number(json, "mispredicted", branch->mispredicted);
    }
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    const struct branches *branches = value;
    if (!branches->count)
        return;
    json_open(json, "branches", '{');
    json_number(json, "count", branches->count);
    json_number(json, "mispredicted", branches->mispredicted);
    put_rows(json, "hot", about->catalog, &branches->hot);
    put_rows(json, "most_mispredicted", about->catalog, &branches->most_mispredicted);
    json_close(json, '}');
}

const struct printer branches_printer = {.text = print, .json = put};
