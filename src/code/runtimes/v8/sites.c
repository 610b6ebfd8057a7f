#include "code/runtimes/v8/sites.h"

#include "code/arch/x86_64_code.h"
#include "code/runtimes/v8/maglev.h"

#define MEMORY_LIMIT (16 * MIB)
#define ENTRY_SIZE 160 /* About what each site, body or bytecode takes. */
#define LARGEST_SAFEPOINT_TABLE (32 * KIB)
#define LONGEST_PROLOGUE 128
#define LONGEST_EPILOGUE 16

enum { HEADER_CODE_AT = 8, CODE_STREAM_AT = 32, CODE_START_AT = 40 };
enum { SHARED_DATA_AT = 8, WRAPPED_AT = 8, INLINED_COUNT_INDEX = 1 };

/* In DeoptimizationData, these follow the inlined calls. Each point is three numbers: an offset in
 * the bytecode, in the translations, and in the code. */
enum { EXITS_START = 1, EAGER_COUNT = 2, FIRST_POINT = 4 };
enum { EXIT_SIZE = 4 };

struct body_lease {
    struct js_body body;
    struct lease lease;
};

struct bytecode {
    uint64_t shared; /* 0 if it is not known. */
    uint64_t function_id;
    uint64_t place;          /* The function's. */
    struct buffer positions; /* V8 makes the table only when it needs it. */
    struct map places;       /* By offset. */
    struct lease lease;
};

/* --- Machine code --- */

/* Instructions follow a header that begins with two pointers, which they themselves never do. */
static bool is_header(const struct v8_heap *heap, uint64_t object, uint64_t second,
                      struct js_site *site)
{
    uint8_t own_header = heap->version->code_header;
    site->body.header = object;
    site->body.code = own_header ? object : second;
    if ((!own_header && v8_field(heap, site->body.code, CODE_STREAM_AT) != object) ||
        !v8_is(heap, site->body.code, TYPE_CODE))
        return false;
    site->body.start =
        own_header ? object - 1 + own_header : v8_field(heap, site->body.code, CODE_START_AT);
    return true;
}

static uint32_t size_of_code(const struct v8_heap *heap, uint64_t code)
{
    return (uint32_t)read_cache_number(heap->moment.reads, code - 1 + heap->version->code_size, 4);
}

/* Searches back from the pc and no further than the start of its page. */
static bool find_code(const struct v8_heap *heap, uint64_t pc, uint64_t reach, struct js_site *site)
{
    enum { BLOCK = 4096, WORDS = BLOCK / 8 };
    uint64_t words[WORDS], next = 0, lowest = pc - MIN(pc % HEAP_PAGE_SIZE, reach);
    for (uint64_t end = pc & -UINT64_C(8), start; end > lowest; end = start) {
        start = (end - 1) & -(uint64_t)BLOCK;
        if (!v8_read(heap, start, words, end - start))
            return false;
        for (size_t i = (end - start) / 8; i--; next = words[i])
            if (is_object(words[i]) && is_object(next) &&
                is_header(heap, start + 8 * i + 1, next, site))
                return pc - site->body.start <= size_of_code(heap, site->body.code);
    }
    return false;
}

/* Some versions hold it weakly, or in a wrapper. */
static uint64_t shared_in(const struct v8_heap *heap, uint64_t array, uint64_t index)
{
    uint64_t value = v8_element(heap, array, index) & ~UINT64_C(2);
    if (v8_is(heap, value, TYPE_SHARED))
        return value;
    value = v8_field(heap, value, WRAPPED_AT);
    return v8_is(heap, value, TYPE_SHARED) ? value : 0;
}

static void add_place(struct js_functions *functions, struct js_site *site, uint64_t shared,
                      uint32_t position, bool is_inlined)
{
    vec_push(&site->places,
             js_function_place(functions, shared, position, is_inlined) ?: PLACE_UNKNOWN);
}

/* Returns the position in the outermost function. */
static uint32_t add_inlined_by_position(struct js_functions *functions, struct js_site *site,
                                        struct js_position at)
{
    const struct v8_heap *heap = &functions->heap;
    uint64_t calls = v8_element(heap, site->body.data, heap->version->deopt_inlined);
    uint64_t literals = v8_element(heap, site->body.data, heap->version->deopt_literals);
    for (int depth = 0; at.inlining && depth < DEEPEST_INLINING; depth++) {
        /* Each inlined call is two words: its own position, and its function among the literals. */
        uint32_t literal = (uint32_t)v8_element(heap, calls, 2 * at.inlining - 1);
        add_place(functions, site,
                  literal == UINT32_MAX ? site->body.shared : shared_in(heap, literals, literal),
                  at.position, true);
        at = js_position_unpack(v8_element(heap, calls, 2 * at.inlining - 2));
    }
    return at.position;
}

static uint32_t deopt_number(const struct v8_heap *heap, const struct js_site *site, uint64_t index)
{
    return smi_value(v8_element(heap, site->body.data, heap->version->deopt_inlined + index));
}

/* The safepoint table follows the instructions. */
static struct maglev_call find_maglev_call(const struct v8_heap *heap, const struct js_site *site,
                                           uint32_t offset)
{
    uint8_t bytes[LARGEST_SAFEPOINT_TABLE];
    uint64_t table = site->body.start + size_of_code(heap, site->body.code);
    return maglev_find_call(
        cursor_over(bytes, runtime_read_some(heap->runtime, table, bytes, sizeof bytes)), offset);
}

static void add_inlined_by_translation(struct js_functions *functions, struct js_site *site,
                                       uint32_t offset)
{
    const struct v8_heap *heap = &functions->heap;
    struct maglev_call call = find_maglev_call(heap, site, offset);
    if (!call.offset) /* It cannot run JavaScript. */
        return;
    struct buffer bytes = {0};
    v8_read_bytes(heap, v8_element(heap, site->body.data, 0), &bytes);
    uint32_t indexes[DEEPEST_INLINING];
    size_t count = translation_functions(
        cursor_over(bytes.items, bytes.count),
        deopt_number(heap, site, FIRST_POINT + UINT64_C(3) * call.point + 1), indexes);
    vec_free(&bytes);
    uint64_t literals = v8_element(heap, site->body.data, heap->version->deopt_literals);
    if (!count || shared_in(heap, literals, indexes[0]) != site->body.shared)
        vec_push(&site->places, PLACE_UNKNOWN);
    else
        while (--count)
            add_place(functions, site, shared_in(heap, literals, indexes[count]), NO_POSITION,
                      true);
}

/* The code ends with an exit for each point of deoptimisation. A frame that is due for that returns
 * to its exit, and no longer to its call. Gives 0 for the other exits, which are in no call. */
static uint32_t offset_before_deopt(const struct v8_heap *heap, const struct js_site *site,
                                    uint32_t offset, bool is_interrupted)
{
    uint32_t exits = deopt_number(heap, site, EXITS_START);
    if (offset < exits)
        return offset;
    uint32_t point = (offset - exits) / EXIT_SIZE;
    if (is_interrupted || point < deopt_number(heap, site, EAGER_COUNT))
        return 0;
    uint32_t call = deopt_number(heap, site, FIRST_POINT + UINT64_C(3) * point + 2);
    return call < exits ? call : find_maglev_call(heap, site, offset).offset;
}

static void read_places(struct js_functions *functions, struct js_site *site, uint32_t offset,
                        bool is_interrupted)
{
    const struct v8_heap *heap = &functions->heap;
    offset = offset_before_deopt(heap, site, offset, is_interrupted);
    struct buffer table = {0};
    if (offset)
        v8_read_bytes(heap, v8_field(heap, site->body.code, heap->version->code_positions), &table);
    struct js_position at = js_position_at(heap->version, cursor_over(table.items, table.count),
                                           offset - !is_interrupted);
    bool hides_calls = offset && !is_interrupted && !table.count &&
                       smi_value(v8_element(heap, site->body.data, INLINED_COUNT_INDEX));
    vec_free(&table);
    if (hides_calls && heap->version->has_maglev)
        add_inlined_by_translation(functions, site, offset);
    else if (hides_calls)
        vec_push(&site->places, PLACE_UNKNOWN);
    add_place(functions, site, site->body.shared, add_inlined_by_position(functions, site, at),
              false);
}

static uint8_t frameless_size_at(const struct v8_heap *heap, uint64_t start, uint64_t pc)
{
    static const char enter[] = "\x55\x48\x89\xe5"; /* push rbp; mov rbp, rsp */
    static const char leave[] = "\x48\x8b\xe5\x5d"; /* mov rsp, rbp; pop rbp */
    enum { SIZE = 4 };
    uint8_t code[LONGEST_PROLOGUE];
    if (pc - start < sizeof code && v8_read(heap, start, code, sizeof code)) {
        const uint8_t *found = memmem(code, sizeof code, enter, SIZE), *here = code + (pc - start);
        if (found && here < found + SIZE)
            return here <= found ? 8 : 16;
    }
    /* After that comes a return, or a test of the argument count and one of two returns. */
    if (!v8_read(heap, pc - LONGEST_EPILOGUE, code, 2 * LONGEST_EPILOGUE))
        return 0;
    const uint8_t *found = memmem(code, LONGEST_EPILOGUE, leave, SIZE);
    if (!found)
        return 0;
    uint8_t marks[2 * LONGEST_EPILOGUE] = {0};
    x86_64_mark_reachable(cursor_over(code, sizeof marks), (uint64_t)(found - code), marks);
    return marks[LONGEST_EPILOGUE] & CODE_REACHED ? 8 : 0;
}

static void read_site(struct js_functions *functions, uint64_t pc, bool is_interrupted,
                      uint64_t reach, struct js_site *site)
{
    const struct v8_heap *heap = &functions->heap;
    *site = (struct js_site){.places = site->places};
    site->places.count = 0;
    if (!find_code(heap, pc, reach, site)) {
        site->body = (struct js_body){0};
        return;
    }
    site->body.data = v8_field(heap, site->body.code, heap->version->code_data);
    site->frameless_size = is_interrupted ? frameless_size_at(heap, site->body.start, pc) : 0;
    if (v8_is(heap, site->body.data, TYPE_BYTECODE)) {
        site->kind = JS_RUNS_BYTECODE;
        return;
    }
    bool has_shared =
        smi_value(v8_field(heap, site->body.data, LENGTH_AT)) > heap->version->deopt_inlined;
    site->body.shared =
        has_shared ? shared_in(heap, site->body.data, heap->version->deopt_shared) : 0;
    site->kind = site->body.shared ? JS_OPTIMISED : JS_STUB;
    uint8_t before[CALL_BYTES];
    site->follows_call = !is_interrupted && v8_read(heap, pc - CALL_BYTES, before, sizeof before) &&
                         arch_x86_64.call_before(before, pc, &(uint64_t){0}) != CALL_NONE;
    site->body.function_id = js_function_id(functions, site->body.shared);
    if (site->body.shared)
        read_places(functions, site, (uint32_t)(pc - site->body.start), is_interrupted);
}

static bool is_still_there(struct js_functions *functions, const struct js_body *body)
{
    const struct v8_heap *heap = &functions->heap;
    uint64_t words[CODE_START_AT / 8 + 1];
    if (!body->code || !v8_read(heap, body->code - 1, words, sizeof words) ||
        words[heap->version->code_data / 8] != body->data ||
        (!heap->version->code_header &&
         (words[CODE_START_AT / 8] != body->start ||
          v8_field(heap, body->header, HEADER_CODE_AT) != body->code)))
        return false;
    return !body->shared ||
           (body->function_id && js_function_id(functions, body->shared) == body->function_id &&
            shared_in(heap, body->data, heap->version->deopt_shared) == body->shared);
}

/* A site with no code has a lease of its own, which says when to search again. */
static struct body_lease *lease_of(struct js_code *code, const struct js_site *site, uint64_t pc)
{
    return map_object(&code->bodies, site->body.code ?: pc * 2, sizeof(struct body_lease));
}

static bool has_body(const struct body_lease *known, const struct js_body *body)
{
    return known->lease.checked_ns && memcmp(&known->body, body, sizeof *body) == 0;
}

static void renew(struct body_lease *known, struct moment *moment, const struct js_body *body)
{
    lease_renew(&known->lease, moment,
                !has_body(known, body) ? FOUND_NEW
                : body->function_id    ? FOUND_SAME
                                       : FOUND_ALIKE);
    known->body = *body;
    known->lease.is_long &= body->code != 0;
}

static bool still_holds(struct js_code *code, const struct js_site *site, uint64_t pc)
{
    struct moment *moment = &code->functions.heap.moment;
    struct body_lease *known = lease_of(code, site, pc);
    if (!has_body(known, &site->body))
        return false;
    if (!lease_is_over(&known->lease, moment, AS_OF_SAMPLE))
        return true;
    if (!is_still_there(&code->functions, &site->body))
        return false;
    renew(known, moment, &site->body);
    return true;
}

/* The functions' names are right only if no collection has come between their checks and the reads.
 */
static void replace_site(struct js_code *code, struct js_site *site, uint64_t pc,
                         bool is_interrupted, uint64_t reach)
{
    struct moment *moment = &code->functions.heap.moment;
    uint64_t epoch = moment->collections->epoch;
    read_site(&code->functions, pc, is_interrupted, reach, site);
    moment_count(moment);
    if (moment->collections->epoch != epoch)
        read_site(&code->functions, pc, is_interrupted, reach, site);
    renew(lease_of(code, site, pc), moment, &site->body);
}

/* Code that is new to us is the sample's if the frame's closure, which is not new, agrees. */
static bool is_proved(struct js_code *code, const struct js_site *site, uint64_t closure)
{
    const struct v8_heap *heap = &code->functions.heap;
    struct body_lease *known = lease_of(code, site, 0);
    uint64_t shared = site->body.shared;
    if (known->lease.since_ns > heap->moment.sample_ns && shared &&
        v8_field(heap, closure, heap->version->function_shared) == shared &&
        js_function_is_older(&code->functions, shared))
        lease_backdate(&known->lease, &heap->moment);
    return lease_covers(&known->lease, &heap->moment) && has_body(known, &site->body);
}

static void make_room(struct js_code *code)
{
    size_t count = code->sites.count + code->bodies.count + code->bytecodes.count;
    if (code->memory + count * ENTRY_SIZE > MEMORY_LIMIT)
        js_code_free(code);
}

struct js_site *js_site_at(struct js_code *code, uint64_t pc, bool is_interrupted, uint64_t reach,
                           uint64_t closure)
{
    make_room(code);
    size_t count = code->sites.count;
    struct js_site *site = map_object(&code->sites, pc * 2 + is_interrupted, sizeof *site);
    const struct moment *moment = &code->functions.heap.moment;
    size_t before = site->places.capacity;
    if (reach && moment_can_read(moment) &&
        (code->sites.count > count || !still_holds(code, site, pc)))
        replace_site(code, site, pc, is_interrupted, reach);
    code->memory += (site->places.capacity - before) * sizeof *site->places.items;
    site->is_proved = !site->body.code || is_proved(code, site, closure);
    return site;
}

/* --- Bytecode --- */

/* A function's data is its bytecode, or baseline code or a trampoline's record that leads to it. */
static bool owns(const struct v8_heap *heap, uint64_t shared, uint64_t bytecode)
{
    uint64_t data = v8_field(heap, shared, SHARED_DATA_AT);
    return data == bytecode || v8_field(heap, data, heap->version->code_data) == bytecode ||
           v8_field(heap, data, WRAPPED_AT) == bytecode;
}

static void set_owner(struct js_functions *functions, struct bytecode *known, uint64_t shared)
{
    known->shared = shared;
    known->function_id = js_function_id(functions, shared);
    known->place = js_function_place(functions, shared, NO_POSITION, false);
    known->positions.count = 0;
    map_free(&known->places);
    lease_renew(&known->lease, &functions->heap.moment, FOUND_NEW);
    if (js_function_is_older(functions, shared))
        lease_backdate(&known->lease, &functions->heap.moment);
}

static void check_owner(struct js_functions *functions, struct bytecode *known, uint64_t bytecode)
{
    if (!known->function_id || !owns(&functions->heap, known->shared, bytecode) ||
        js_function_id(functions, known->shared) != known->function_id) {
        known->shared = 0;
        return;
    }
    lease_renew(&known->lease, &functions->heap.moment, FOUND_SAME);
    if (!known->positions.count)
        map_free(&known->places);
}

static uint64_t read_bytecode_place(struct js_code *code, struct bytecode *known, uint64_t bytecode,
                                    uint32_t offset)
{
    const struct v8_heap *heap = &code->functions.heap;
    const struct v8_version *version = heap->version;
    uint64_t table = offset ? v8_field(heap, bytecode, version->bytecode_positions) : 0;
    size_t before = known->positions.capacity;
    if (!known->positions.count && is_object(table))
        v8_read_bytes(heap, table, &known->positions);
    code->memory += known->positions.capacity - before + 2 * sizeof(struct map_entry);
    struct cursor positions =
        cursor_over(known->positions.items, offset ? known->positions.count : 0);
    /* The table begins with the function's entry, at -1, so all its offsets read one too high. */
    struct js_position at =
        js_position_at(version, positions, offset + 2 - version->bytecode_header);
    return js_function_id(&code->functions, known->shared) == known->function_id
               ? js_function_place(&code->functions, known->shared, at.position, false)
               : known->place;
}

uint64_t js_bytecode_place(struct js_code *code, uint64_t bytecode, uint32_t offset,
                           uint64_t closure, bool is_sure)
{
    const struct v8_heap *heap = &code->functions.heap;
    if (!is_object(bytecode))
        return 0;
    make_room(code);
    struct bytecode *known = map_object(&code->bytecodes, bytecode, sizeof *known);
    if (known->shared && lease_is_over(&known->lease, &heap->moment, AS_OF_SAMPLE)) {
        /* A function that has died since still points to its bytecode's address. */
        if (lease_is_alive(&known->lease, &heap->moment) ||
            v8_field(heap, closure, heap->version->function_shared) == known->shared)
            check_owner(&code->functions, known, bytecode);
        else
            is_sure = false;
    }
    if (!known->shared || !is_sure) {
        /* A closure that has been moved leaves its fields behind for a while. */
        uint64_t shared = v8_field(heap, closure, heap->version->function_shared);
        if (!shared || (shared != known->shared && !owns(heap, shared, bytecode)))
            return 0;
        if (shared != known->shared)
            set_owner(&code->functions, known, shared);
    }
    if (!lease_covers(&known->lease, &heap->moment))
        return 0;
    uint64_t place = map_number(&known->places, offset);
    if (!place && (place = read_bytecode_place(code, known, bytecode, offset)))
        map_set_number(&known->places, offset, place);
    return place;
}

void js_code_free(struct js_code *code)
{
    map_each (entry, &code->sites)
        vec_free(&((struct js_site *)entry->pointer)->places);
    map_each (entry, &code->bytecodes) {
        vec_free(&((struct bytecode *)entry->pointer)->positions);
        map_free(&((struct bytecode *)entry->pointer)->places);
    }
    map_free_objects(&code->sites);
    map_free_objects(&code->bodies);
    map_free_objects(&code->bytecodes);
    js_functions_free(&code->functions);
    code->memory = 0;
}
