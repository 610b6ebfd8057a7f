#include "export/traced_modules.h"

#include "base/file.h"
#include "base/text.h"
#include "export/stack_text.h"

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

static struct traced_module sum_of(const struct recording_info *info)
{
    struct traced_module sum = {0};
    vec_each (module, &info->traced_modules)
        for (unsigned i = 0; !*module->refusal && i < VERDICT_END; i++)
            sum.counts[i] += module->counts[i];
    return sum;
}

void print_traced_modules(const struct recording_info *info, FILE *out)
{
    size_t count = info->traced_modules.count;
    if (!count)
        return;
    fprintf(out, "\n%10s%10s  Functions traced\n", "traced", "of");
    size_t shown = count > MODULE_ROWS + 1 ? MODULE_ROWS : count;
    for (const struct traced_module *module = info->traced_modules.items;
         module < info->traced_modules.items + shown; module++) {
        uint64_t total = traced_module_total(module);
        fprintf(out, "%10s%10s  ",
                format_count(*module->refusal ? 0 : module->counts[VERDICT_TRACED]).text,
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
    struct traced_module sum = sum_of(info);
    for (unsigned i = VERDICT_TRACED + 1; i < VERDICT_END; i++)
        if (sum.counts[i])
            fprintf(out, "%20s  not traced: %s\n", format_count(sum.counts[i]).text,
                    reasons[i].text);
}

void print_traced_total(const struct recording_info *info, FILE *out)
{
    struct traced_module sum = sum_of(info);
    uint64_t total = traced_module_total(&sum), traced = sum.counts[VERDICT_TRACED];
    if (total)
        fprintf(out, "Traced %s of %s function%s%s.\n", format_count(traced).text,
                format_count(total).text, plural(total),
                traced + sum.counts[VERDICT_NOT_CHOSEN] < total
                    ? "; the report says why not the rest"
                    : "");
}

void json_traced_modules(struct json *json, const struct recording_info *info)
{
    if (!info->traced_modules.count)
        return;
    json_open(json, "traced_modules", '[');
    vec_each (module, &info->traced_modules) {
        json_open(json, NULL, '{');
        json_string(json, "path", module->path);
        json_string(json, "method", module->method);
        json_string(json, "refusal", *module->refusal ? module->refusal : NULL);
        json_number(json, "functions", traced_module_total(module));
        json_number(json, "traced", *module->refusal ? 0 : module->counts[VERDICT_TRACED]);
        json_open(json, "not_traced", '{');
        for (unsigned i = VERDICT_TRACED + 1; i < VERDICT_END; i++)
            json_number(json, reasons[i].key, module->counts[i]);
        json_close(json, '}');
        json_close(json, '}');
    }
    json_close(json, ']');
}
