/* Go. Its binaries have CFI, but that marks no frame as a goroutine's root. */
#include "code/runtimes/runtime.h"

static bool recognises_file(Elf *elf)
{
    return elf_section(elf, ".gopclntab", &(GElf_Shdr){0});
}

/* A goroutine starts with a made-up return address, which follows no call instruction. */
static void amend_stack(struct runtime *runtime, struct unwound_stack *stack)
{
    if (stack->complete || stack->unwound_count < 2)
        return;
    const struct frame *last = vec_last(stack->frames);
    uint64_t target;
    stack->complete = last->module->recognised_by == runtime->type &&
                      module_call_before(last->module, stack->capture->arch, last->address + 1,
                                         &target) == CALL_NONE;
}

const struct runtime_type go_runtime = {
    .size = sizeof(struct runtime),
    .works_offline = true,
    .recognises_file = recognises_file,
    .amend_stack = amend_stack,
};
