#include "report/print.h"

enum { MODULE_ROWS = 6 };

static const struct {
    const char *key, *text;
} reasons[VERDICT_END] = {
    [VERDICT_NOT_CHOSEN] = {"not_chosen", "left out by the patterns"},
    [VERDICT_NO_ROOM] = {"no_room", "no room for a jump at an entry or an exit"},
    [VERDICT_SHARES_CODE] = {"shares_code", "other code jumps into the middle"},
    [VERDICT_UNKNOWN_JUMP] = {"unknown_jump", "jumps to places that cannot all be found"},
    [VERDICT_NOT_CALLED] = {"not_called",
                            "not entered by a call: a cold fragment, or start-up code"},
    [VERDICT_NOT_CODE] = {"not_code", "data among the instructions"},
};

static uint64_t traced_count(const struct traced_module *module)
{
    return *module->refusal ? 0 : module->counts[VERDICT_TRACED];
}

static void print(const void *value, const struct subject *about, FILE *out)
{
    const struct traced_module *sum = value;
    size_t count = about->info->traced_modules.count, shown = rows_shown(count, MODULE_ROWS);
    if (count)
        fprintf(out, "\n%10s%10s  Functions traced\n", "traced", "of");
    vec_first (module, &about->info->traced_modules, shown) {
        uint64_t total = traced_module_total(module);
        fprintf(out, "%10s%10s  ", format_count(traced_count(module)).text,
                total ? format_count(total).text : "-");
        text_print(out, path_base(module->path), 40);
        fputs(*module->refusal ? " (see the note)\n"
              : strcmp(module->method, "instrumented") == 0
                  ? " (those built with -finstrument-functions)\n"
                  : "\n",
              out);
    }
    if (shown < count)
        fprintf(out, "%22s%zu more modules; --json lists them\n", "", count - shown);
    for (unsigned i = VERDICT_TRACED + 1; i < VERDICT_END; i++)
        if (sum->counts[i])
            fprintf(out, "%20s  not traced: %s\n", format_count(sum->counts[i]).text,
                    reasons[i].text);
}

static void print_brief(const void *value, const struct subject *about, FILE *out)
{
    (void)about;
    const struct traced_module *sum = value;
    uint64_t total = traced_module_total(sum), traced = sum->counts[VERDICT_TRACED];
    if (total)
        fprintf(out, "Traced %s of %s function%s%s.\n", format_count(traced).text,
                format_count(total).text, plural(total),
                traced + sum->counts[VERDICT_NOT_CHOSEN] < total
                    ? "; the report says why not the rest"
                    : "");
}

static void put(const void *value, const struct subject *about, struct json *json)
{
    (void)value;
    if (!about->info->traced_modules.count)
        return;
    json_each (json, "traced_modules", module, &about->info->traced_modules) {
        json_string(json, "path", module->path);
        json_string(json, "method", module->method);
        json_string(json, "refusal", *module->refusal ? module->refusal : NULL);
        json_number(json, "functions", traced_module_total(module));
        json_number(json, "traced", traced_count(module));
        json_open(json, "not_traced", '{');
        for (unsigned i = VERDICT_TRACED + 1; i < VERDICT_END; i++)
            json_number(json, reasons[i].key, module->counts[i]);
        json_close(json, '}');
    }
}

const struct printer traced_modules_printer = {print, put, print_brief};
