#include "code/runtimes/python/python.h"

#include "code/runtimes/places.h"
#include "code/runtimes/python/late.h"
#include "code/runtimes/python/trampolines.h"

/* Every process has a few such stacks as it starts. */
#define GAPS_FOR_NOTE 100

struct python {
    struct runtime runtime;

    /* These are set once, before any stack has a frame in the interpreter. */
    bool is_known;
    struct python_build build;
    struct python_reader reader;
    struct module *interpreter; /* Retained. */

    atomic_bool has_trampolines, has_had_subinterpreters;

    pthread_mutex_t lock; /* For the rest. */
    struct python_process process;
    struct python_codes codes;
    struct python_threads threads;
    struct python_late late;
    size_t exact_count, gap_count; /* Of stacks. */
    struct python_frame_list frames;
    struct python_calls calls;
    VEC(size_t) indexes;
};

/* --- Finding the interpreter. --- */

static void *open_file(struct module *module)
{
    return python_build_read(module);
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent_runtime, uint64_t forked_ns)
{
    (void)forked_ns;
    struct python *self = (struct python *)runtime, *parent = (struct python *)parent_runtime;
    pthread_mutex_init(&self->lock, NULL);
    self->process =
        (struct python_process){&self->build, &self->reader, &self->codes, &self->threads};
    self->codes.clock = process->clock;
    self->threads.is_nested = process->identity->is_nested;
    if (!parent || !parent->interpreter)
        return;
    self->interpreter = module_retain(parent->interpreter);
    self->is_known = parent->is_known;
    self->build = parent->build;
    self->reader = parent->reader;
    self->reader.runtime = runtime;
}

void python_set_build(struct runtime *runtime, const struct python_build *build, uint64_t bias)
{
    struct python *self = (struct python *)runtime;
    self->is_known = true;
    self->build = *build;
    self->reader = (struct python_reader){runtime, build->layout, build->details, NULL};
    self->reader.layout.interpreters += bias;
    self->reader.layout.loop = build->loop.start + bias;
    self->reader.details.gil += build->details.gil ? bias : 0;
}

/* An executable that has the interpreter in it comes before any libpython that it loads. */
static bool map(struct runtime *runtime, const struct runtime_process *process,
                const struct mapped_file *file, const struct module *module)
{
    (void)process;
    struct python *self = (struct python *)runtime;
    if (module->recognised_by != &python_runtime ||
        (self->interpreter && self->interpreter != module))
        return false;
    self->interpreter = self->interpreter ?: module_retain((struct module *)module);
    const struct python_build *build = module_runtime_file(self->interpreter);
    if (build->is_known)
        python_set_build(runtime, build,
                         file->start - module_address_of(module, file->file_offset, file->size));
    else
        runtime_note(runtime,
                     "stacks show only native frames for %s; Python functions are named in "
                     "releases from 3.9 to 3.15",
                     build->version);
    return false;
}

/* NULL unless its frames can be read. */
static struct python *python_in(const struct process_code *code)
{
    vec_each (runtime, &code->runtimes)
        if ((*runtime)->type == &python_runtime && ((struct python *)*runtime)->is_known &&
            (*runtime)->memory_fd >= 0)
            return (struct python *)*runtime;
    return NULL;
}

const struct python_layout *python_layout_of(const struct process_code *code)
{
    const struct python *self = python_in(code);
    return self ? &self->reader.layout : NULL;
}

static void close_python(struct runtime *runtime)
{
    struct python *self = (struct python *)runtime;
    module_release(self->interpreter);
    python_codes_free(&self->codes);
    python_threads_free(&self->threads);
    python_late_free(&self->late);
    vec_free(&self->frames);
    vec_free(&self->calls);
    vec_free(&self->indexes);
    pthread_mutex_destroy(&self->lock);
}

/* --- Stacks. --- */

/* Lists the frames of the loop in the stack's state, and steps over trampolines. */
static enum step_outcome step(struct runtime *runtime, struct unwound_stack *stack,
                              struct unwind_step *step)
{
    struct python *self = (struct python *)runtime;
    struct python_loops *loops = stack->state;
    const struct frame *frame = vec_last(step->frames);
    size_t index = step->frames->count - 1;
    if (!self->is_known)
        return STEP_AS_USUAL;
    if (frame->module == self->interpreter &&
        python_build_has_loop_at(&self->build, frame->address)) {
        loops = stack->state = loops ?: must_calloc(1, sizeof *loops);
        vec_push(loops, (struct python_loop){index, *step->regs, step->is_interrupted, false});
    }
    /* Above a greenlet's first call lies whatever the stack of the one that made it holds now. */
    if (loops && frame->module != self->interpreter && python_is_greenlet(frame->module))
        return STEP_IS_ROOT;
    if (!frame->module->runtime)
        return STEP_AS_USUAL;
    bool is_in_call = loops && vec_last(loops)->index + 1 == index;
    if (!(is_in_call || (step->is_interrupted && self->has_trampolines)) ||
        !python_step_trampoline(runtime, stack, step->regs, is_in_call))
        return STEP_AS_USUAL;
    if (is_in_call)
        self->has_trampolines = vec_last(loops)->has_trampoline = true;
    else
        *vec_last(step->frames) = (struct frame){
            runtime->module, python_trampoline_place(runtime, frame, stack->capture->time_ns), 0};
    return STEP_TO_CALLER;
}

/* Takes what was read at the sample. False if that is nothing, or frames that lead to no root:
 * those were being linked or unlinked, and may be left from another call. */
static bool take_sampled_frames(struct python *self, struct cursor in, bool *is_whole)
{
    uint32_t count = cursor_u32(&in);
    *is_whole = cursor_u32(&in);
    self->frames.count = 0;
    while (count-- && !in.failed) {
        struct python_frame frame;
        frame.address = cursor_u64(&in);
        frame.code = cursor_u64(&in);
        frame.identity = cursor_u64(&in);
        frame.offset = (int32_t)cursor_u32(&in);
        frame.flags = cursor_u32(&in);
        vec_push(&self->frames, frame);
    }
    return self->frames.count && !in.failed &&
           (*is_whole || self->frames.count == PYTHON_SAMPLED_FRAMES);
}

/* For frames that are of the same moment as the native ones. */
static void add_calls(struct python *self, const struct unwound_stack *stack,
                      const struct python_loops *loops, bool is_whole, bool has_identities)
{
    vec_reserve(&self->indexes, self->frames.count);
    python_pair(stack, loops, &self->frames, is_whole, self->indexes.items);
    size_t index = loops->count ? loops->items[0].index : 0, unpaired = 0;
    while (self->frames.count && unpaired < loops->count &&
           loops->items[unpaired].index < self->indexes.items[0])
        unpaired++;
    /* One loop may be starting or returning. Or their frames are in another interpreter's state,
     * and the process may have ended by now. */
    if (unpaired && !self->has_had_subinterpreters)
        self->has_had_subinterpreters = python_has_made_subinterpreters(&self->reader);
    if (unpaired > 1 || self->has_had_subinterpreters)
        vec_first (loop, loops, unpaired)
            vec_push(&self->calls, (struct python_call){loop->index, PLACE_UNKNOWN, 0});
    for (size_t i = 0; i < self->frames.count; i++) {
        const struct python_frame *frame = &self->frames.items[i];
        index = self->indexes.items[i];
        if (frame->flags & PYTHON_FRAME_IS_SHIM)
            continue;
        struct python_code *code =
            has_identities
                ? python_codes_find(&self->codes, &self->reader, frame->code, frame->identity)
                : python_codes_meet(&self->codes, &self->reader, frame->code);
        python_add_call(&self->calls, &self->process, stack, index, code, frame->address,
                        frame->offset);
    }
    if (!is_whole && (loops->count || self->frames.count))
        vec_push(&self->calls, (struct python_call){index, PLACE_UNKNOWN, 0});
}

static void find_calls(struct python *self, const struct unwound_stack *stack,
                       const struct python_loops *loops)
{
    const struct stack_capture *capture = stack->capture;
    bool is_whole;
    if (take_sampled_frames(self, capture->runtime_frames, &is_whole)) {
        add_calls(self, stack, loops, is_whole, true);
        self->exact_count++;
    } else if (capture->is_blocked && (loops->count || !stack->complete)) {
        is_whole = python_threads_read(&self->threads, &self->reader, capture->tid, &self->frames);
        add_calls(self, stack, loops, is_whole, false);
    } else if (loops->count) {
        self->gap_count +=
            !python_late_find(&self->late, &self->process, stack, loops, &self->calls);
        if (self->gap_count > self->exact_count + GAPS_FOR_NOTE)
            runtime_note(&self->runtime,
                         "some frames of running Python code are [unknown], since they changed "
                         "before they could be read; root's default samples have them all, and so "
                         "has --sampler timer for a command%s",
                         self->reader.layout.minor >= 12 ? ", or python -X perf" : "");
    }
}

static void amend_stack(struct runtime *runtime, struct unwound_stack *stack)
{
    struct python *self = (struct python *)runtime;
    struct python_loops *loops = stack->state, none = {0};
    if (self->is_known && runtime->memory_fd >= 0 && stack->frames->count) {
        pthread_mutex_lock(&self->lock);
        self->calls.count = 0;
        find_calls(self, stack, loops ?: &none);
        if (self->calls.count)
            python_splice(stack, runtime->module, loops ?: &none, &self->calls);
        pthread_mutex_unlock(&self->lock);
    }
    if (loops)
        vec_free(loops);
    free(loops);
}

struct raw_stack python_peek(const struct process_code *code, pid_t tid, struct frame_list *frames)
{
    struct python *self = python_in(code);
    struct unwound_stack stack = {.capture =
                                      &(struct stack_capture){.arch = ARCH_NATIVE, .tid = tid},
                                  .frames = frames,
                                  .complete = true};
    frames->count = 0;
    if (self) {
        pthread_mutex_lock(&self->lock);
        self->calls.count = 0;
        python_late_peek(&self->late, &self->process, &stack, &self->calls);
        python_splice(&stack, self->runtime.module, &(struct python_loops){0}, &self->calls);
        pthread_mutex_unlock(&self->lock);
    }
    return (struct raw_stack){frames->items, (uint32_t)frames->count, true};
}

static const char *find_lock(struct runtime *runtime, pid_t tid, uint64_t address, uint32_t *holder)
{
    (void)tid;
    struct python *self = (struct python *)runtime;
    return self->is_known && self->build.has_gil && python_is_in_gil(&self->reader, address, holder)
               ? "the GIL"
               : NULL;
}

const struct runtime_type python_runtime = {
    .size = sizeof(struct python),
    .module_path = "[python]",
    .language = "Python",
    .reads_memory = true,
    .files_are_plumbing = true,
    .recognises_file = python_build_is_python,
    .open_file = open_file,
    .close_file = free,
    .start = start,
    .map = map,
    .find_lock = find_lock,
    .step = step,
    .amend_stack = amend_stack,
    .close = close_python,
};
