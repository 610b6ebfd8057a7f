#include "source/calls/plan.h"

#include <inttypes.h>

#include "base/file.h"
#include "code/symbols/demangle.h"
#include "code/symbols/function_query.h"
#include "source/calls/call_format.h"
#include "source/calls/layout.h"
#include "source/calls/module_kind.h"
#include "source/calls/patcher.h"
#include "source/calls/plan_file.h"

_Static_assert(MAX_TRIGGERS <= CALL_MAX_WATCHES, "each trigger has a watch");

/* The functions whose calls a trigger times, and then those that they may end by jumping to. */
struct timed {
    struct index_list functions;
    size_t own_count;
};

struct builder {
    struct call_plan *plan;
    struct patcher *patcher; /* NULL for a module built with -finstrument-functions. */
    struct candidate_list functions;
    struct timed timed[MAX_TRIGGERS];
};

/* Stripped functions are known by their FDEs. */
static void list_instrumented(struct builder *builder)
{
    const struct symbols *symbols = module_symbols(builder->plan->module);
    size_t named = 0, bounded = 0;
    while (named < symbols->named.count || bounded < symbols->bounds.count) {
        uint64_t start = MIN(
            named < symbols->named.count ? symbols->named.items[named].start : UINT64_MAX,
            bounded < symbols->bounds.count ? symbols->bounds.items[bounded].start : UINT64_MAX);
        const struct symbol *best = NULL;
        while (named < symbols->named.count && symbols->named.items[named].start == start)
            best = &symbols->named.items[named++];
        while (bounded < symbols->bounds.count && symbols->bounds.items[bounded].start == start)
            bounded++;
        const char *symbol = best ? symbol_name(symbols, best) : "";
        if (start && start < PLAN_MAX_ADDRESS && !(best && best->flags & SYMBOL_STUB) &&
            !strstr(symbol, ".cold"))
            vec_push(&builder->functions,
                     (struct candidate){.start = (uint32_t)start, .symbol = symbol});
    }
}

static void choose(struct call_plan *plan, struct candidate *function)
{
    char *name = NULL;
    for (size_t i = 0; i < plan->pattern_count; i++) {
        const struct pattern *pattern = plan->patterns[i];
        if (!pattern_fits_every_function(pattern)) {
            if (!name)
                name = *function->symbol
                           ? demangle(function->symbol)
                           : must_format("%s+0x%" PRIx32, path_base(plan->module->path),
                                         function->start);
            if (!pattern_fits_function(pattern, name, function->symbol))
                continue;
        }
        plan->has_matched[i] = true;
        *(pattern->is_exclusion ? &function->is_excluded : &function->is_chosen) = true;
    }
    free(name);
}

static bool has_index(const struct index_list *list, uint32_t index)
{
    vec_each (item, list)
        if (*item == index)
            return true;
    return false;
}

/* A call lasts until its caller is returned to, which after a tail call is up to the callee. */
static bool add_tail_calls(const struct builder *builder, struct index_list *functions)
{
    enum { MOST = 256 };
    struct index_list targets = {0};
    bool is_known = true;
    for (size_t i = 0; is_known && i < functions->count; i++) {
        targets.count = 0;
        is_known = HAS_PATCHER && i < MOST &&
                   patcher_tail_calls(builder->patcher, functions->items[i], &targets);
        vec_each (target, &targets)
            if (!has_index(functions, *target))
                vec_push(functions, *target);
    }
    vec_free(&targets);
    return is_known;
}

static void find_timed(struct builder *builder, size_t trigger)
{
    struct call_plan *plan = builder->plan;
    struct timed *timed = &builder->timed[trigger];
    struct function_query query;
    struct symbol_list found = {0};
    function_query_parse(&query, plan->triggers->items[trigger].name);
    function_query_find(&query, plan->module, &found);
    vec_each (symbol, &found) {
        const struct candidate *function = candidate_at(&builder->functions, symbol->start);
        if (function && !(symbol->flags & SYMBOL_RESOLVER))
            vec_push(&timed->functions, (uint32_t)(function - builder->functions.items));
        else
            plan->why_not_timed[trigger] = "it cannot be traced";
    }
    timed->own_count = timed->functions.count;
    if (builder->patcher && !add_tail_calls(builder, &timed->functions))
        plan->why_not_timed[trigger] = "it may end by jumping to code that is not traced";
    if (plan->why_not_timed[trigger])
        timed->functions.count = 0;
    vec_each (index, &timed->functions)
        builder->functions.items[*index].is_chosen = true;
    vec_free(&found);
    function_query_free(&query);
}

static void watch_timed(struct builder *builder, size_t trigger)
{
    const struct timed *timed = &builder->timed[trigger];
    vec_each (index, &timed->functions) {
        if (builder->functions.items[*index].verdict != VERDICT_TRACED) {
            builder->plan->why_not_timed[trigger] =
                "it, or a function that it jumps to, is not traced";
            return;
        }
    }
    for (size_t i = 0; i < timed->functions.count; i++) {
        struct candidate *function = &builder->functions.items[timed->functions.items[i]];
        function->watches |= (i < timed->own_count) << trigger;
        function->ends_watches = true;
        builder->plan->is_timed[trigger] = true;
    }
}

static void decide(struct builder *builder)
{
    struct call_plan *plan = builder->plan;
    vec_each (function, &builder->functions)
        choose(plan, function);
    for (size_t i = 0; i < plan->triggers->count; i++) {
        /* Breakpoints time the others: a percentile needs every call, and a span has two points. */
        const struct trigger_spec *spec = &plan->triggers->items[i];
        if (spec->type->subject == SUBJECT_CALL && spec->limit_ns && !spec->end)
            find_timed(builder, i);
    }
    vec_each (function, &builder->functions) {
        if (!function->is_chosen || function->is_excluded)
            function->verdict = VERDICT_NOT_CHOSEN;
        if (HAS_PATCHER && builder->patcher && function->verdict == VERDICT_TRACED)
            patcher_place(builder->patcher, (size_t)(function - builder->functions.items));
        function->id = plan->first_id + (uint32_t)plan->counts[VERDICT_TRACED];
        plan->counts[function->verdict]++;
    }
    for (size_t i = 0; i < plan->triggers->count; i++)
        watch_timed(builder, i);
}

static void write_instrumented(const struct builder *builder, struct plan_draft *draft)
{
    uint32_t count = 2;
    while (count < 2 * builder->plan->counts[VERDICT_TRACED])
        count *= 2;
    vec_at(&draft->instrumented, count - 1);
    vec_each (function, &builder->functions) {
        if (function->verdict != VERDICT_TRACED)
            continue;
        uint32_t at = plan_function_slot(function->start, count);
        while (draft->instrumented.items[at].address)
            at = (at + 1) & (count - 1);
        draft->instrumented.items[at] =
            (struct plan_function){function->start, function->id, function->watches};
    }
}

static void write_definition(const struct builder *builder)
{
    struct call_plan *plan = builder->plan;
    call_format_begin_definition(&plan->definition, plan->module->path, plan->module->build_id);
    vec_each (function, &builder->functions)
        if (function->verdict == VERDICT_TRACED)
            call_format_add_function(&plan->definition, function->start, function->symbol);
}

static void write_plan(const struct builder *builder, Elf *elf)
{
    struct call_plan *plan = builder->plan;
    struct plan_draft draft = {0};
    vec_at(&draft.code, sizeof(struct plan_header) - 1);
    if (HAS_PATCHER && builder->patcher)
        patcher_write(builder->patcher, &draft);
    else
        write_instrumented(builder, &draft);
    write_definition(builder);
    plan->fd = plan_file_write(&draft, plan->module, elf, &plan->size);
    if (plan->fd < 0)
        plan->refusal = "the recorder could not make a file in memory for its patches";
}

static const char *find_refusal(struct call_plan *plan, Elf *elf)
{
    GElf_Ehdr header;
    if (!gelf_getehdr(elf, &header) || plan->module->is_from_memory)
        return "its file cannot be read";
    if (plan_file_span(elf).size == 0)
        return "its addresses go past 1 GiB";
    plan->is_instrumented = module_is_instrumented(elf);
    if (plan->is_instrumented)
        return NULL;
    return HAS_PATCHER ? module_patch_refusal(plan->module, elf)
                       : "this build of Rearview cannot patch code, which takes x86-64 and Zydis; "
                         "build it with -finstrument-functions";
}

void call_plan_make(struct call_plan *plan)
{
    Elf *elf = elf_open(plan->module->fd);
    struct builder builder = {.plan = plan};
    plan->fd = -1;
    plan->refusal = find_refusal(plan, elf);
    if (!plan->refusal) {
        if (plan->is_instrumented)
            list_instrumented(&builder);
        else if (HAS_PATCHER)
            builder.patcher = patcher_open(plan->module, elf, &builder.functions);
        if (!builder.functions.count)
            plan->refusal = "it has neither symbols nor .eh_frame to say where its functions are";
        else if (builder.functions.count > CALL_MAX_FUNCTIONS - plan->first_id)
            plan->refusal = "the recording has too many functions already";
        else
            decide(&builder);
    }
    if (plan->counts[VERDICT_TRACED])
        write_plan(&builder, elf);
    if (HAS_PATCHER && builder.patcher)
        patcher_close(builder.patcher);
    for (size_t i = 0; i < MAX_TRIGGERS; i++)
        vec_free(&builder.timed[i].functions);
    vec_free(&builder.functions);
    elf_end(elf);
}

void call_plan_free(struct call_plan *plan)
{
    file_close(&plan->fd);
    vec_free(&plan->definition);
}
