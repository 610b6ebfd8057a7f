/* Java, and the other languages of the HotSpot VM. Its frames are on the thread's own stack, so the
 * sample's copy has them all. Only their descriptions are read from the live process. */
#include "base/procfs.h"
#include "code/runtimes/hotspot/frames.h"

struct hotspot {
    struct runtime runtime;
    bool keeps_frame_pointers; /* By its command line. */

    pthread_mutex_t lock; /* For the rest. */
    uint64_t exports[VM_EXPORT_END];
    enum vm_status status;
    struct java_code code;
};

static bool recognises_file(Elf *elf)
{
    return elf_exported_symbol(elf, vm_export_names[VM_STRUCTS], &(GElf_Sym){0});
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent, uint64_t forked_ns)
{
    (void)forked_ns;
    static const char flag[] = "-XX:+PreserveFramePointer";
    struct hotspot *self = (struct hotspot *)runtime;
    pthread_mutex_init(&self->lock, NULL);
    self->code.vm.runtime = runtime;
    if (parent)
        memcpy(self->exports, ((struct hotspot *)parent)->exports, sizeof self->exports);
    self->code.vm.moment.clock = process ? process->clock : CLOCK_MONOTONIC;
    char words[16384];
    ssize_t size = process ? procfs_command_line(process->pid, words, sizeof words) : 0;
    self->keeps_frame_pointers = size > 0 && memmem(words, (size_t)size, flag, sizeof flag);
}

static void close_hotspot(struct runtime *runtime)
{
    struct hotspot *self = (struct hotspot *)runtime;
    sites_free(&self->code.sites);
    methods_free(&self->code.methods);
    vm_layout_free(&self->code.vm);
    pthread_mutex_destroy(&self->lock);
}

static bool map(struct runtime *runtime, const struct runtime_process *process,
                const struct mapped_file *file, const struct module *module)
{
    struct hotspot *self = (struct hotspot *)runtime;
    if (module->recognised_by != runtime->type || !process || self->exports[VM_STRUCTS])
        return false;
    pthread_mutex_lock(&self->lock);
    runtime_find_exports(file, module, vm_export_names, VM_EXPORT_END, self->exports);
    if (module->machine != EM_X86_64) {
        runtime_note(runtime, "Java methods have no names: Rearview reads a JVM only on x86-64");
        self->status = VM_UNKNOWN;
    }
    pthread_mutex_unlock(&self->lock);
    return false;
}

static bool is_generated(const struct frame *frame)
{
    return !frame->module->machine && !frame->module->is_kernel && !(frame->address & PLACE_BIT);
}

/* Where the VM cannot be read, rbp would lead past the compiled frames without a sign. */
static enum step_outcome step(struct runtime *runtime, struct unwound_stack *stack,
                              struct unwind_step *step)
{
    struct hotspot *self = (struct hotspot *)runtime;
    if (!is_generated(vec_last(step->frames)) || !self->exports[VM_STRUCTS])
        return STEP_AS_USUAL;
    enum step_outcome outcome = self->keeps_frame_pointers ? STEP_AS_USUAL : STEP_IS_CUT;
    pthread_mutex_lock(&self->lock);
    if (self->status == VM_NOT_READY)
        self->status = vm_layout_read(&self->code.vm, self->exports);
    if (self->status == VM_READY)
        outcome = code_heap_of(&self->code.vm, step->regs->value[stack->capture->arch->pc])
                      ? java_frame_step(&self->code, stack, step)
                      : STEP_AS_USUAL;
    pthread_mutex_unlock(&self->lock);
    return outcome;
}

/* The same goes for the kernel's call chain, and for a perf.data file. */
static void amend_stack(struct runtime *runtime, struct unwound_stack *stack)
{
    const struct hotspot *self = (const struct hotspot *)runtime;
    if (self->keeps_frame_pointers || (stack->unwound_count && self->exports[VM_STRUCTS]))
        return;
    vec_each (frame, stack->frames)
        stack->complete &= !is_generated(frame);
    if (!stack->complete && stack->frames->count)
        vec_last(stack->frames)->cfa = 0;
}

const struct runtime_type hotspot_runtime = {
    .size = sizeof(struct hotspot),
    .module_path = "[java]",
    .language = "Java",
    .reads_memory = true,
    .files_are_plumbing = true,
    .works_offline = true,
    .recognises_file = recognises_file,
    .start = start,
    .map = map,
    .step = step,
    .amend_stack = amend_stack,
    .close = close_hotspot,
};
