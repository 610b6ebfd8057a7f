#include "source/perf/breakpoints/arguments.h"

static struct operand operand_of(const struct site *site, unsigned index)
{
    if (site->location.arguments)
        return usdt_operand(site->location.arguments, index, ARCH_NATIVE);
    const struct named_reg *reg = ARCH_NATIVE->arguments;
    for (; reg->name && index; index--)
        reg++;
    /* Go has a calling convention of its own. */
    if (!reg->name || site->is_in_go)
        return (struct operand){0};
    return (struct operand){.kind = OPERAND_REGISTER, .size = 8, .reg = reg->reg};
}

void arguments_label(const struct breakpoints *breakpoints, const struct site *site,
                     const struct hit_state *hit, struct span *span)
{
    for (size_t i = 0; span && i < breakpoints->options->label_count; i++) {
        const struct label_spec *spec = &breakpoints->options->labels[i];
        struct span_label label = {.arg.name = spec->name, .is_string = spec->is_string};
        if (operand_to_label(operand_of(site, spec->argument), &hit->regs, &hit->copy, &label))
            span_add_label(span, label);
        else
            source_note(
                breakpoints->host,
                "the label %s is left out of %s, which has no arg%u in a known place: only "
                "integers and pointers can be kept, in C's argument registers or in a probe",
                spec->name, breakpoints->config->triggers.items[site->trigger].name,
                spec->argument);
    }
}

static const struct named_reg *argument_registers(const struct site *site)
{
    static const struct named_reg go_x86_64[] = {{"rax", 0}, {"rbx", 3}, {"rcx", 2}, {"rdi", 5},
                                                 {"rsi", 4}, {"r8", 8},  {NULL, 0}};
    return site->is_in_go && ARCH_NATIVE->elf_machine == EM_X86_64 ? go_x86_64
                                                                   : ARCH_NATIVE->arguments;
}

uint32_t arguments_of_hit(const struct site *site, const struct hit_state *hit, struct arg *args)
{
    static const char *const names[] = {"arg0", "arg1", "arg2", "arg3", "arg4",  "arg5",
                                        "arg6", "arg7", "arg8", "arg9", "arg10", "arg11"};
    uint32_t count = 0;
    if (!site->location.arguments) {
        for (const struct named_reg *reg = argument_registers(site); reg->name; reg++)
            args[count++] = (struct arg){.name = reg->name, .value = hit->regs.value[reg->reg]};
        return count;
    }
    for (unsigned i = 0; i < COUNT_OF(names); i++) {
        struct span_label label = {.arg.name = names[i]};
        if (operand_to_label(operand_of(site, i), &hit->regs, &hit->copy, &label) &&
            !label.unread_size)
            args[count++] = label.arg;
    }
    return count;
}
