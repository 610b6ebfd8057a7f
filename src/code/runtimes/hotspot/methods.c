#include "code/runtimes/hotspot/methods.h"

#include <stdio.h>

#define MEMORY_LIMIT (8 * MIB)
#define LARGEST_LINE_TABLE (64 * KIB)
#define SYMBOL_SIZE 512
#define HAS_LINE_TABLE 1
#define LONG_LINE_ENTRY 0xff

static bool read_symbol(const struct vm_layout *vm, uint64_t address, char text[SYMBOL_SIZE])
{
    uint8_t bytes[SYMBOL_SIZE];
    struct cursor symbol =
        cursor_over(bytes, runtime_read_some(vm->runtime, address, bytes, sizeof bytes));
    uint64_t length = vm_get(vm, symbol, SYMBOL_LENGTH);
    cursor_take(&symbol, vm->at[SYMBOL_BODY]);
    length = MIN(MIN(length, symbol.left), SYMBOL_SIZE - 1);
    memcpy(text, symbol.at, length);
    text[length] = '\0';
    for (size_t i = 0; i < length; i++)
        if ((uint8_t)text[i] < ' ')
            return false;
    return length;
}

static bool read_pool_symbol(const struct vm_layout *vm, uint64_t pool, uint64_t index,
                             char text[SYMBOL_SIZE])
{
    uint64_t entry = pool + vm->at[SIZE_OF_POOL] + index * sizeof(uint64_t);
    return index && read_symbol(vm, read_cache_number(vm->moment.reads, entry, sizeof entry), text);
}

static enum place_kind kind_of_class(const char *name)
{
    static const struct {
        const char *prefix;
        enum place_kind kind;
    } kinds[] = {{"java/lang/invoke/LambdaForm$", KIND_PLUMBING},
                 {"jdk/internal/reflect/", KIND_PLUMBING},
                 {"java/", KIND_STANDARD},
                 {"javax/", KIND_STANDARD},
                 {"jdk/", KIND_STANDARD},
                 {"sun/", KIND_STANDARD},
                 {"kotlin/", KIND_STANDARD},
                 {"scala/", KIND_STANDARD}};
    if (strstr(name, "$$Lambda") || (strstr(name, "java/lang/invoke/") && strstr(name, "$Holder")))
        return KIND_PLUMBING;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)) == 0)
            return kinds[i].kind;
    return KIND_PROGRAM;
}

/* PLACE_UNKNOWN if there is no room for it, and 0 if it is no method. */
static uint64_t read_place(const struct vm_layout *vm, struct cursor constant_part)
{
    uint64_t pool = vm_get(vm, constant_part, METHOD_POOL);
    char class[SYMBOL_SIZE], member[SYMBOL_SIZE], base[SYMBOL_SIZE];
    if (!read_symbol(vm, vm_read(vm, vm_read(vm, pool, POOL_CLASS), CLASS_NAME), class) ||
        !read_pool_symbol(vm, pool, vm_get(vm, constant_part, METHOD_NAME_INDEX), member))
        return 0;
    char name[2 * SYMBOL_SIZE], file[2 * SYMBOL_SIZE] = "";
    const char *package_end = strrchr(class, '/');
    if (read_pool_symbol(vm, pool, vm_read(vm, pool, POOL_FILE_INDEX), base))
        snprintf(file, sizeof file, "%.*s%s", package_end ? (int)(package_end + 1 - class) : 0,
                 class, base);
    char *address = strstr(class, "+0x"); /* A hidden class's, which differs from run to run. */
    if (address)
        *address = '\0';
    snprintf(name, sizeof name, "%s.%s", class, member);
    for (char *slash = name; (slash = strchr(slash, '/'));)
        *slash = '.';
    return runtime_place(vm->runtime,
                         &(struct place){.name = name, .file = file, .kind = kind_of_class(class)});
}

/* The VM's first three loaders never die, and the last of those is the class path's. It lists them
 * newest first, among entries that each hold one hidden class. */
static bool is_permanent(const struct vm_layout *vm, uint64_t pool)
{
    enum { FIRST_LOADERS = 3, MOST_ENTRIES = 16 };
    uint64_t entry = vm_read(vm, vm_read(vm, pool, POOL_CLASS), CLASS_LOADER);
    if (!entry || vm_read(vm, entry, LOADER_IS_FOR_ONE_CLASS))
        return false;
    for (int i = 0, loaders = 1; i < MOST_ENTRIES && loaders <= FIRST_LOADERS; i++) {
        if (!(entry = vm_read(vm, entry, LOADER_BEFORE)))
            return true;
        loaders += !vm_read(vm, entry, LOADER_IS_FOR_ONE_CLASS);
    }
    return false;
}

/* Leaves it alone, and returns false, if there is no method there. */
static bool read_method(const struct vm_layout *vm, uint64_t address, struct method *method)
{
    uint8_t bytes[128];
    uint64_t at = vm_read(vm, address, METHOD_CONSTANT_PART);
    struct cursor part =
        cursor_over(bytes, read_cache_some(vm->moment.reads, at, bytes, sizeof bytes));
    uint64_t code_size = vm_get(vm, part, METHOD_CODE_SIZE);
    uint64_t lines_at = vm->at[SIZE_OF_CONSTANT_PART] + code_size;
    uint64_t size = vm_get(vm, part, METHOD_WORDS) * sizeof(uint64_t);
    uint64_t place = part.left && lines_at <= size ? read_place(vm, part) : 0;
    if (!place)
        return false;
    method->place = place;
    method->code = at + vm->at[SIZE_OF_CONSTANT_PART];
    method->code_size = code_size;
    method->is_permanent = is_permanent(vm, vm_get(vm, part, METHOD_POOL));
    method->lines.count = 0;
    if ((vm_get(vm, part, METHOD_FLAGS) | vm_get(vm, part, METHOD_OLD_FLAGS)) & HAS_LINE_TABLE) {
        size = MIN(size - lines_at, LARGEST_LINE_TABLE);
        vec_reserve(&method->lines, size);
        method->lines.count =
            runtime_read_some(vm->runtime, at + lines_at, method->lines.items, size);
    }
    return true;
}

static void check_method(struct vm_layout *vm, uint64_t address, struct method *method)
{
    uint64_t place = method->place, code = method->code;
    bool is_kept = method->is_permanent || lease_is_alive(&method->lease, &vm->moment);
    if (place && is_kept &&
        vm_read(vm, address, METHOD_CONSTANT_PART) + vm->at[SIZE_OF_CONSTANT_PART] == code) {
        lease_renew(&method->lease, &vm->moment, FOUND_SAME);
    } else if (read_method(vm, address, method)) {
        bool is_alike = method->place == place && method->code == code;
        lease_renew(&method->lease, &vm->moment, is_alike ? FOUND_ALIKE : FOUND_NEW);
        /* To stand in for an unloaded method, it would need that one's bytecode address too. */
        if (method->is_permanent && !place)
            method->lease.since_ns = 0;
    } else {
        method->place = 0;
    }
}

const struct method *methods_find(struct methods *methods, struct vm_layout *vm, uint64_t address,
                                  enum wanted wanted)
{
    if (methods->memory > MEMORY_LIMIT)
        methods_free(methods);
    size_t count = methods->by_address.count;
    struct method *method = map_object(&methods->by_address, address, sizeof *method);
    size_t before = method->lines.capacity;
    if (lease_is_over(&method->lease, &vm->moment, method->place ? wanted : AS_OF_NOW))
        check_method(vm, address, method);
    methods->memory +=
        method->lines.capacity - before +
        (methods->by_address.count - count) * (sizeof *method + 2 * sizeof(struct map_entry));
    bool is_proved = wanted == AS_OF_NOW || lease_covers(&method->lease, &vm->moment);
    return method->place && is_proved ? method : NULL;
}

void methods_free(struct methods *methods)
{
    map_each (entry, &methods->by_address)
        vec_free(&((struct method *)entry->pointer)->lines);
    map_free_objects(&methods->by_address);
    methods->memory = 0;
}

static uint32_t take_signed(const struct vm_layout *vm, struct cursor *stream)
{
    uint32_t code = vm_take_number(vm, stream);
    return code >> 1 ^ -(code & 1);
}

/* The entries are steps, and need not be in order. */
static uint32_t line_at(const struct method *method, const struct vm_layout *vm, uint32_t index)
{
    struct cursor table = cursor_over(method->lines.items, method->lines.count);
    uint32_t at = 0, line = 0, best_at = 0, best_line = 0;
    for (uint8_t step; index < method->code_size && (step = cursor_u8(&table));) {
        at += step == LONG_LINE_ENTRY ? take_signed(vm, &table) : step >> 3u;
        line += step == LONG_LINE_ENTRY ? take_signed(vm, &table) : step & 7u;
        if (at == index)
            return line;
        if (at < index && at >= best_at) {
            best_at = at;
            best_line = line;
        }
    }
    return best_line;
}

uint64_t method_place(const struct method *method, const struct vm_layout *vm, uint32_t index,
                      bool is_inlined)
{
    if (method->place == PLACE_UNKNOWN)
        return PLACE_UNKNOWN;
    struct place place = runtime_place_at(vm->runtime, method->place);
    place.line = line_at(method, vm, index);
    place.is_inlined = is_inlined;
    return runtime_place(vm->runtime, &place);
}
