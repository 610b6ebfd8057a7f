/* Go. Its own table gives the names, the sizes of frames and the inlined calls.
 *
 * The runtime, the vDSO and C run on the thread's stack, and the goroutine that called them waits
 * on another, which is not in the sample's copy. Go keeps frame pointers across that switch, so the
 * rest comes from the kernel's call chain, or failing that from cgo.h. */
#include "code/runtimes/go/go.h"

#include <fcntl.h>
#include <linux/perf_event.h>

#include "base/say.h"
#include "base/units.h"
#include "code/arch/x86_64_code.h"
#include "code/runtimes/go/cgo.h"
#include "code/runtimes/go/go_file.h"
#include "code/runtimes/runtime.h"

struct go_runtime {
    struct runtime runtime;
    bool is_live; /* It is not from a perf.data file. */
    struct cgo_calls cgo_calls;
};

struct go_code {
    struct go_file *file; /* NULL if its version is not known. */

    /* The same file, with each inlined call as a function of its own. As in Go's own tracebacks, an
     * inlined frame is at the pc, and its caller at an instruction that stands for the call. */
    struct module *inlined;
};

static void *open_file(struct module *module)
{
    struct go_code *code = must_calloc(1, sizeof *code);
    code->file = go_file_open(module_holds_the_same_build(module) ? module->fd : -1);
    if (!code->file) {
        say("%s is not from a 64-bit Go 1.18 or later that Rearview knows, so it is read as C is",
            module->path);
        return code;
    }
    code->inlined = module_new(module->path, fcntl(module->fd, F_DUPFD_CLOEXEC, 0));
    code->inlined->is_view = true;
    return code;
}

static void close_file(void *state)
{
    struct go_code *code = state;
    go_file_close(code->file);
    module_release(code->inlined);
    free(code);
}

bool go_is_module(const struct module *module)
{
    return module->recognised_by && module->recognised_by->open_file == open_file;
}

static const struct go_file *file_of(struct module *module)
{
    return go_is_module(module) ? ((struct go_code *)module_runtime_file(module))->file : NULL;
}

struct code_range go_variables(struct module *module)
{
    const struct go_file *file = file_of(module);
    return file ? (struct code_range){file->bss, minus(file->bss_end, file->bss)}
                : (struct code_range){0};
}

/* The table that has the function, or NULL. */
static const struct pclntab *find_function(struct module *module, uint64_t address,
                                           struct go_function *function)
{
    const struct go_file *file = file_of(module);
    return file && pclntab_find(&file->table, address, function) ? &file->table : NULL;
}

bool go_has_function(struct module *module, uint64_t address)
{
    return find_function(module, address, &(struct go_function){0});
}

/* The size of the instruction that ends at `end` and makes a frame, or 0 if none does. */
static unsigned frame_instruction_size(const struct module *module, uint64_t end,
                                       int32_t frame_size)
{
    if (module->machine == EM_AARCH64)
        return 4;
    uint8_t code[7] = {0};
    module_read_code(module, end - sizeof code, code, sizeof code);
    if (frame_size == 8 && code[6] == 0x55) /* push %rbp */
        return 1;
    if (frame_size <= 128 && code[3] == 0x48 && code[4] == 0x83) /* sub or add, with one byte */
        return 4;
    return code[0] == 0x48 && code[1] == 0x81 ? 7 : 0;
}

/* It follows the check of the stack's size. */
static uint64_t frame_instruction(struct module *module, uint64_t start)
{
    struct go_function function;
    const struct pclntab *table = find_function(module, start, &function);
    if (!table || function.start != start)
        return start;
    struct go_runs runs = pclntab_runs(table, &function, function.frame_sizes);
    if (!go_runs_next(&runs) || runs.value || !go_runs_next(&runs))
        return start;
    unsigned size = frame_instruction_size(module, runs.start, runs.value);
    return size && size <= runs.start - start ? runs.start - size : start;
}

/* The size of the "jbe" that ends the check, before the instruction at `end`; or 0. */
static unsigned check_jump_size(const struct module *module, uint64_t start, uint64_t end)
{
    uint8_t code[6];
    if (module->machine != EM_X86_64 || end - start < sizeof code ||
        module_read_code(module, end - sizeof code, code, sizeof code) < sizeof code)
        return 0;
    return code[0] == 0x0f && code[1] == 0x86 ? 6 : code[4] == 0x76 ? 2 : 0;
}

/* A goroutine that Go preempts at a breakpoint hits it again when it resumes. Go preempts none at
 * the check's jump. */
uint64_t go_call_point(struct module *module, uint64_t start)
{
    uint64_t address = frame_instruction(module, start);
    return address - check_jump_size(module, start, address);
}

bool go_starts_over(struct module *module, uint64_t address, const struct regs *regs)
{
    enum { CARRY = 1, ZERO = 0x40 };
    struct go_function function;
    if (!regs_has(regs, X86_64_FLAGS) || !(regs->value[X86_64_FLAGS] & (CARRY | ZERO)) ||
        !find_function(module, address, &function))
        return false;
    uint64_t after = frame_instruction(module, function.start);
    return address < after && address == after - check_jump_size(module, function.start, after);
}

bool go_is_in_call(struct module *module, uint64_t address)
{
    struct go_function function;
    const struct pclntab *table = find_function(module, address, &function);
    if (!table || address == function.start)
        return false;
    struct go_runs runs = pclntab_runs(table, &function, function.frame_sizes);
    bool has_prologue = go_runs_next(&runs);
    bool has_frame = has_prologue && go_runs_next(&runs);
    return !has_frame || pclntab_value(table, &function, function.frame_sizes, address) > 0;
}

/* There are far more runs than names, so they share one copy of the table's. */
static void add_inlined_calls(const struct pclntab *table, struct symbols *symbols)
{
    buffer_bytes(&symbols->names, table->names.at, MIN(table->names.left, UINT32_MAX));
    buffer_string(&symbols->names, "");
    struct go_function function;
    struct go_inlined_call call;
    size_t allowed = 16 * table->values.left; /* Functions may share their runs, but few do. */
    for (uint64_t i = 0; i < table->function_count; i++) {
        if (!pclntab_function(table, i, &function))
            continue;
        for (struct go_runs runs = pclntab_runs(table, &function, function.inline_indexes);
             allowed && go_runs_next(&runs); allowed--)
            if (pclntab_inlined_call(table, &function, runs.value, &call))
                vec_push(&symbols->named,
                         (struct symbol){runs.start, (uint32_t)(runs.end - runs.start),
                                         (uint32_t)((const uint8_t *)call.name - table->names.at),
                                         0});
    }
}

static void add_symbols(struct module *module, struct symbols *symbols)
{
    struct go_file *file = go_file_open(module_holds_the_same_build(module) ? module->fd : -1);
    struct go_function function;
    if (file && module->is_view)
        add_inlined_calls(&file->table, symbols);
    else if (file && !*symbols_find(symbols, file->table.text).name) /* It is stripped. */
        for (uint64_t i = 0; i < file->table.function_count; i++)
            if (pclntab_function(&file->table, i, &function))
                symbols_add(symbols, function.name, strlen(function.name), function.start,
                            function.end - function.start, 0);
    go_file_close(file);
}

static bool is_named(const struct go_function *function, const char *name)
{
    return strncmp(function->name, "runtime.", 8) == 0 && strcmp(function->name + 8, name) == 0;
}

bool go_is_goroutine_root(const struct frame *frame)
{
    struct go_function function;
    return find_function(frame->module, frame->address, &function) && is_named(&function, "goexit");
}

/* mcall and morestack leave their goroutine for good, and it may already run on another thread. */
static bool is_root(const struct go_function *function)
{
    return function->flags & GO_TOP_FRAME ||
           (function->flags & GO_WRITES_SP &&
            (is_named(function, "mcall") || is_named(function, "morestack") ||
             is_named(function, "clone")));
}

/* cgocallback switches back to the goroutine's stack, and lays out an ordinary frame there. */
static bool leaves_its_stack(const struct go_function *function)
{
    return function->flags & GO_WRITES_SP && !is_named(function, "cgocallback");
}

static bool describe_frame(struct module *module, const struct arch *arch, uint64_t address,
                           struct described_frame *frame)
{
    struct go_function function;
    const struct pclntab *table = find_function(module, address, &function);
    int32_t size = table ? pclntab_value(table, &function, function.frame_sizes, address) : -1;
    if (size < 0)
        return false;
    bool has_link_register = arch->return_address != arch->pc;
    *frame = (struct described_frame){.is_root = is_root(&function),
                                      .interrupts = is_named(&function, "asyncPreempt") ||
                                                    is_named(&function, "sigpanic") ||
                                                    is_named(&function, "cgocallback")};
    if (leaves_its_stack(&function)) {
        frame->is_dead_end = has_link_register || !size;
        frame->is_from_fp = true;
        frame->cfa_offset = 16;
        frame->return_at = -8;
        frame->fp_at = -16;
    } else if (has_link_register) {
        frame->cfa_offset = size;
        frame->return_at = -size;
    } else {
        frame->cfa_offset = (int32_t)((uint32_t)size + 8);
        frame->return_at = -8;
        frame->fp_at = size ? -16 : 0;
    }
    return true;
}

/* The return addresses of the frame records past those that were unwound from the copy. */
static struct cursor chain_beyond(const struct unwound_stack *stack)
{
    const struct stack_capture *capture = stack->capture;
    struct cursor chain = capture->callchain;
    while (chain.left && cursor_u64(&chain) != (uint64_t)PERF_CONTEXT_USER)
        continue;
    cursor_u64(&chain); /* The pc. */
    uint64_t fp = capture->regs->value[capture->arch->fp];
    uint64_t unwound_to = stack->unwound_count > 1 ? vec_last(stack->frames)[-1].cfa : 0;
    while (chain.left && fp < unwound_to && stack_copy_read(capture->copy, fp, &fp))
        cursor_u64(&chain);
    return chain;
}

/* What systemstack runs is a closure, which is called after its function and follows it. */
static bool add_owner_of_closure(struct unwound_stack *stack)
{
    enum { MOST_CLOSURES = 16 };
    const struct frame *callee = stack->unwound_count > 1 ? vec_last(stack->frames) - 1 : NULL;
    struct go_function closure, owner;
    if (!callee || !find_function(callee->module, callee->address, &closure))
        return false;
    owner = closure;
    for (int i = 0; i < MOST_CLOSURES && find_function(callee->module, owner.start - 1, &owner);
         i++) {
        size_t size = strlen(owner.name);
        if (strncmp(closure.name, owner.name, size) == 0 &&
            strncmp(closure.name + size, ".func", 5) == 0) {
            vec_push(stack->frames, (struct frame){callee->module, owner.start, 0});
            return true;
        }
    }
    return false;
}

/* If the last frame has no record of its own, the next record is its caller's, and names only the
 * caller's caller. But the call there names the caller. */
static bool add_skipped_caller(struct unwound_stack *stack, const struct frame *next)
{
    const struct frame *last = vec_last(stack->frames);
    struct go_function own, called;
    uint64_t target;
    const struct pclntab *table = find_function(last->module, last->address, &own);
    if (!table)
        return false;
    if (module_call_before(next->module, stack->capture->arch, next->address + 1, &target) !=
        CALL_DIRECT)
        return pclntab_value(table, &own, own.frame_sizes, last->address) > 0 ||
               (is_named(&own, "systemstack") && add_owner_of_closure(stack));
    if (target != own.start && find_function(next->module, target, &called) &&
        strcmp(called.name, own.name) != 0)
        vec_push(stack->frames, (struct frame){next->module, target, 0});
    return true;
}

/* C may have put anything in the frame pointer, so the chain counts only if it is Go's to the root.
 */
static void continue_by_chain(struct unwound_stack *stack)
{
    struct frame *last = vec_last(stack->frames);
    struct go_function function;
    if (!find_function(last->module, last->address, &function))
        return;
    if (leaves_its_stack(&function))
        last->cfa = 0; /* It is not the size of the copy that hides its caller. */
    size_t known = stack->frames->count;
    for (struct cursor chain = chain_beyond(stack); chain.left && !stack->complete;) {
        uint64_t pc = cursor_u64(&chain) - 1;
        const struct mapping *mapping = address_space_find(stack->space, pc);
        if (!mapping || !find_function(mapping->module, pc - mapping->bias, &function))
            break;
        struct frame frame = {mapping->module, pc - mapping->bias, 0};
        if (stack->frames->count == known && !add_skipped_caller(stack, &frame))
            break;
        vec_push(stack->frames, frame);
        stack->complete = is_root(&function);
    }
    if (!stack->complete)
        stack->frames->count = known;
}

/* At its first instruction a function stays the leaf, which is how a trigger knows a call to it. */
static void expand_inlined_calls(struct frame_list *frames)
{
    struct frame_list all = {0};
    vec_each (frame, frames) {
        struct go_function function;
        struct go_inlined_call call;
        const struct pclntab *table = find_function(frame->module, frame->address, &function);
        for (size_t depth = 0;
             table && frame->address != function.start && depth < MAX_INLINE_DEPTH &&
             pclntab_inlined_at(table, &function, frame->address, &call);
             depth++) {
            const struct go_code *code = module_runtime_file(frame->module);
            vec_push(&all, (struct frame){code->inlined, frame->address, frame->cfa});
            frame->address = call.caller_pc;
        }
        vec_push(&all, *frame);
    }
    vec_free(frames);
    *frames = all;
}

const char *go_inlined_name(const struct raw_stack *stack, uint32_t at)
{
    uint32_t owner = at;
    while (owner + 1 < stack->depth && stack->frames[owner].module->is_view)
        owner++;
    uint64_t address = stack->frames[at].address;
    struct go_function function;
    struct go_inlined_call call;
    const struct pclntab *table =
        owner > at ? find_function(stack->frames[owner].module, address, &function) : NULL;
    return table && pclntab_inlined_at(table, &function, address, &call) ? call.name : NULL;
}

const char *go_find_name(struct module *module, const struct function_query *query)
{
    const struct go_file *file =
        query->address || !function_query_fits_module(query, module) ? NULL : file_of(module);
    for (struct cursor names = file ? file->table.names : cursor_over(NULL, 0);
         names.left && !names.failed;) {
        const char *name = cursor_string(&names);
        if (!strstr(name, query->word))
            continue;
        struct function_name parts;
        function_name_parse(&parts, name);
        enum name_match match = function_name_match(&query->parts, &parts);
        function_name_free(&parts);
        if (match == MATCH_EXACT)
            return name;
    }
    return NULL;
}

static void start(struct runtime *runtime, const struct runtime_process *process,
                  struct runtime *parent, uint64_t forked_ns)
{
    (void)parent;
    (void)forked_ns;
    struct go_runtime *go = (struct go_runtime *)runtime;
    go->is_live = process;
    cgo_calls_init(&go->cgo_calls, process ? process->clock : CLOCK_MONOTONIC);
}

static void close_runtime(struct runtime *runtime)
{
    cgo_calls_free(&((struct go_runtime *)runtime)->cgo_calls);
}

static bool is_cut_at_c(const struct unwound_stack *stack)
{
    const struct frame *last = vec_last(stack->frames);
    struct go_function function;
    return !stack->complete && find_function(last->module, last->address, &function) &&
           is_named(&function, "asmcgocall");
}

static void amend_stack(struct runtime *runtime, struct unwound_stack *stack)
{
    struct go_runtime *go = (struct go_runtime *)runtime;
    if (!stack->complete && stack->unwound_count)
        continue_by_chain(stack);
    if (go->is_live && stack->unwound_count && is_cut_at_c(stack))
        cgo_calls_continue(&go->cgo_calls, stack);
    expand_inlined_calls(stack->frames);
}

const struct runtime_type go_runtime = {
    .size = sizeof(struct go_runtime),
    .works_offline = true,
    .recognises_file = go_file_is_go,
    .open_file = open_file,
    .close_file = close_file,
    .add_symbols = add_symbols,
    .describe_frame = describe_frame,
    .start = start,
    .amend_stack = amend_stack,
    .close = close_runtime,
};
