/* JavaScript in Node. Its frames are on the thread's own stack, so the sample's copy has them all.
 * Only their descriptions are read from the live process. */
#include "code/runtimes/v8/frames.h"

struct v8 {
    struct runtime runtime;

    pthread_mutex_t lock; /* For the rest. */
    uint64_t exports[V8_EXPORT_END];
    enum v8_status status;
    struct js_code code;
};

static bool recognises_file(Elf *elf)
{
    return elf_exported_symbol(elf, v8_export_names[V8_SMI_SHIFT], &(GElf_Sym){0});
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent, uint64_t forked_ns)
{
    (void)forked_ns;
    struct v8 *self = (struct v8 *)runtime;
    self->code.functions.heap.moment.clock = process->clock;
    pthread_mutex_init(&self->lock, NULL);
    self->code.functions.heap.runtime = runtime;
    if (parent)
        memcpy(self->exports, ((struct v8 *)parent)->exports, sizeof self->exports);
}

static void close_v8(struct runtime *runtime)
{
    struct v8 *self = (struct v8 *)runtime;
    js_code_free(&self->code);
    v8_heap_free(&self->code.functions.heap);
    pthread_mutex_destroy(&self->lock);
}

/* V8 maps its builtins a second time, near its heap, so only the file's first mapping counts. */
static bool map(struct runtime *runtime, const struct runtime_process *process,
                const struct mapped_file *file, const struct module *module)
{
    (void)process;
    struct v8 *self = (struct v8 *)runtime;
    if (module->recognised_by != runtime->type || self->exports[V8_SMI_SHIFT] ||
        !module->segments.count || file->file_offset > module->segments.items[0].file_offset)
        return false;
    pthread_mutex_lock(&self->lock);
    runtime_find_exports(file, module, v8_export_names, V8_EXPORT_END, self->exports);
    if (module->machine != EM_X86_64) {
        runtime_note(runtime, "JavaScript functions have no names: Rearview reads V8 only on "
                              "x86-64; elsewhere give Node --perf-basic-prof");
        self->status = V8_UNKNOWN;
    }
    pthread_mutex_unlock(&self->lock);
    return false;
}

/* V8's builtins are in its file, but are generated like the rest, and have no CFI. */
static bool is_generated(const struct runtime *runtime, const struct arch *arch,
                         const struct frame *frame)
{
    return !frame->module->machine ||
           (frame->module->recognised_by == runtime->type &&
            !cfi_rule_at(module_cfi(frame->module, arch), frame->address));
}

static enum step_outcome step(struct runtime *runtime, struct unwound_stack *stack,
                              struct unwind_step *step)
{
    struct v8 *self = (struct v8 *)runtime;
    if (!self->exports[V8_SMI_SHIFT] ||
        !is_generated(runtime, stack->capture->arch, vec_last(step->frames)))
        return STEP_AS_USUAL;
    pthread_mutex_lock(&self->lock);
    if (self->status == V8_NOT_READY)
        self->status = v8_heap_open(&self->code.functions.heap, self->exports);
    enum step_outcome outcome =
        self->status == V8_READY ? js_frame_step(&self->code, stack, step) : STEP_AS_USUAL;
    pthread_mutex_unlock(&self->lock);
    return outcome;
}

const struct runtime_type v8_runtime = {
    .size = sizeof(struct v8),
    .module_path = "[javascript]",
    .language = "JavaScript",
    .reads_memory = true,
    .files_are_plumbing = true,
    .recognises_file = recognises_file,
    .start = start,
    .map = map,
    .step = step,
    .close = close_v8,
};
