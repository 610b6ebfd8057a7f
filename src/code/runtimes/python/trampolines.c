#include "code/runtimes/python/trampolines.h"

#include "code/runtimes/memory.h"
#include "code/runtimes/places.h"
#include "code/runtimes/python/codes.h"

/* How many bytes the trampoline has pushed, from the instruction that it is about to run. */
static uint64_t pushed_at(const struct runtime *runtime, uint64_t pc)
{
    static const char *const after_push[] = {
        "\x48\x89\xe5", /* mov %rsp, %rbp */
        "\xff\xd1",     /* call *%rcx */
        "\x48\x83\xc4", /* add $8, %rsp */
        "\x5d",         /* pop %rbp */
    };
    char code[3] = "";
    runtime_read_some(runtime, pc, code, sizeof code);
    for (size_t i = 0; i < COUNT_OF(after_push); i++)
        if (memcmp(code, after_push[i], strlen(after_push[i])) == 0)
            return 8;
    return 0;
}

bool python_step_trampoline(const struct runtime *runtime, const struct unwound_stack *stack,
                            struct regs *regs, bool is_in_call)
{
    const struct arch *arch = stack->capture->arch;
    if (!is_in_call && arch != &arch_x86_64)
        return false;
    uint64_t sp = regs->value[arch->sp], return_address, fp;
    uint64_t pushed = is_in_call ? 8 : pushed_at(runtime, regs->value[arch->pc]);
    if (!stack_copy_read(stack->capture->copy, sp + pushed, &return_address))
        return false;
    const struct mapping *caller = address_space_find(stack->space, return_address - 1);
    if (!caller || caller->module->recognised_by != runtime->type)
        return false;
    /* Some versions make a frame record, and others only keep the stack aligned. */
    if (pushed && regs_has(regs, arch->fp) && regs->value[arch->fp] == sp &&
        stack_copy_read(stack->capture->copy, sp, &fp))
        regs_set(regs, arch->fp, fp);
    regs_set(regs, arch->pc, return_address);
    regs_set(regs, arch->sp, sp + pushed + 8);
    return true;
}

uint64_t python_trampoline_place(struct runtime *runtime, const struct frame *trampoline,
                                 uint64_t time_ns)
{
    static const char prefix[] = "py::";
    char *text = runtime_name(trampoline->module->runtime, trampoline->address, time_ns).name;
    char *name = text && strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
    char *file = name;
    uint64_t place =
        strsep(&file, ":") && file ? python_place(runtime, name, file, 0) : PLACE_UNKNOWN;
    free(text);
    return place;
}
