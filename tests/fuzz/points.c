/* What names points: a file's USDT notes, symbols, and a trigger as it is typed. */
#include "targets.h"

#include "code/symbols/function_name.h"
#include "trigger/points/point.h"
#include "trigger/spec.h"

static void parse_probes(struct cursor notes)
{
    struct usdt_list probes = {0};
    usdt_parse(notes, 0x1000, &probes);
    vec_each (probe, &probes) {
        for (unsigned i = 0; i <= MIN(usdt_argument_count(probe->arguments), 12); i++) {
            struct operand x86 = usdt_operand(probe->arguments, i, &arch_x86_64);
            struct operand arm = usdt_operand(probe->arguments, i, &arch_aarch64);
            require(x86.reg < MAX_REGS && arm.reg < MAX_REGS && x86.size <= 8 && arm.size <= 8);
        }
    }
    usdt_list_free(&probes);
}

static void parse_name(const char *text)
{
    struct function_name name;
    function_name_parse(&name, text);
    require(!name.path.count || function_name_match(&name, &name) == MATCH_EXACT);
    function_name_free(&name);

    struct trigger_list list = {0};
    for (size_t i = 0; i < trigger_type_count; i++)
        trigger_list_add(&list, trigger_types[i], text, &(struct error){0});
    for (size_t i = 0; i < list.count; i++) {
        struct point point;
        point_parse(&point, list.items[i].end ?: list.items[i].name);
        point_free(&point);
    }
    trigger_list_free(&list);
}

void fuzz_points(struct cursor input)
{
    parse_probes(take_part(&input));
    char *text = must_format("%.*s", (int)input.left, input.left ? (const char *)input.at : "");
    parse_name(text);
    free(text);
}
