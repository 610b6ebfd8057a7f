#include "code/runtimes/hotspot/layout.h"

#include <stdio.h>

#define OLDEST_VERSION 17
#define FIRST_OPTIONAL_FIELD METHOD_OLD_FLAGS

#define MOST_ROWS 4096
#define MOST_HEAPS 8
#define LARGEST_ENTRY 8192
#define LARGEST_SLACK 256
#define NAME_SIZE 96

const char *const vm_export_names[VM_EXPORT_END] = {
    [VM_STRUCTS] = "gHotSpotVMStructs",
    [VM_STRUCT_STRIDE] = "gHotSpotVMStructEntryArrayStride",
    [VM_STRUCT_TYPE_NAME] = "gHotSpotVMStructEntryTypeNameOffset",
    [VM_STRUCT_FIELD_NAME] = "gHotSpotVMStructEntryFieldNameOffset",
    [VM_STRUCT_TYPE_STRING] = "gHotSpotVMStructEntryTypeStringOffset",
    [VM_STRUCT_OFFSET] = "gHotSpotVMStructEntryOffsetOffset",
    [VM_STRUCT_ADDRESS] = "gHotSpotVMStructEntryAddressOffset",
    [VM_TYPES] = "gHotSpotVMTypes",
    [VM_TYPE_STRIDE] = "gHotSpotVMTypeEntryArrayStride",
    [VM_TYPE_NAME] = "gHotSpotVMTypeEntryTypeNameOffset",
    [VM_TYPE_SIZE] = "gHotSpotVMTypeEntrySizeOffset",
};

static const char *const field_names[VM_FIELD_END] = {
#define FIELD(id, name) [id] = (name),
#include "code/runtimes/hotspot/fields.def"
#undef FIELD
};

/* Reads the string that the word at `pointer` points to. False if that word is 0. */
static bool read_name(const struct vm_layout *vm, uint64_t pointer, char name[NAME_SIZE])
{
    uint64_t address = read_cache_number(vm->moment.reads, pointer, sizeof address);
    runtime_read_text(vm->runtime, address, name, NAME_SIZE);
    return address;
}

static enum vm_field field_named(const char *name)
{
    enum vm_field field = 0;
    while (field < VM_FIELD_END && strcmp(field_names[field], name) != 0)
        field++;
    return field;
}

static uint8_t size_of_type(const char *type)
{
    static const struct {
        const char *name;
        uint8_t size;
    } narrow[] = {{"bool", 1}, {"u2", 2},           {"int16_t", 2}, {"uint16_t", 2},
                  {"int", 4},  {"unsigned int", 4}, {"uint", 4},    {"u4", 4}};
    for (size_t i = 0; i < COUNT_OF(narrow); i++)
        if (strcmp(type, narrow[i].name) == 0)
            return narrow[i].size;
    return sizeof(uint64_t);
}

/* Returns whether it got to the end of the table. */
static bool read_fields(struct vm_layout *vm, const uint64_t *table)
{
    char type[NAME_SIZE], member[NAME_SIZE], name[2 * NAME_SIZE + 2];
    uint64_t row = table[VM_STRUCTS];
    for (int i = 0; i < MOST_ROWS && read_name(vm, row + table[VM_STRUCT_TYPE_NAME], type);
         i++, row += table[VM_STRUCT_STRIDE]) {
        read_name(vm, row + table[VM_STRUCT_FIELD_NAME], member);
        snprintf(name, sizeof name, "%s::%s", type, member);
        enum vm_field field = field_named(name);
        if (field == VM_FIELD_END)
            continue;
        read_name(vm, row + table[VM_STRUCT_TYPE_STRING], type);
        vm->size[field] = size_of_type(type);
        vm->at[field] = runtime_read_word(vm->runtime, row + table[VM_STRUCT_ADDRESS])
                            ?: runtime_read_word(vm->runtime, row + table[VM_STRUCT_OFFSET]);
    }
    row = table[VM_TYPES];
    for (int i = 0; i < MOST_ROWS && read_name(vm, row + table[VM_TYPE_NAME], type);
         i++, row += table[VM_TYPE_STRIDE]) {
        enum vm_field field = field_named(type);
        if (field == VM_FIELD_END)
            continue;
        vm->size[field] = sizeof(uint64_t);
        vm->at[field] = runtime_read_word(vm->runtime, row + table[VM_TYPE_SIZE]);
    }
    return row != table[VM_TYPES] && runtime_read(vm->runtime, row, type, 1);
}

static bool has_what_is_needed(const struct vm_layout *vm)
{
    const uint8_t *has = vm->size;
    if (memchr(has, 0, FIRST_OPTIONAL_FIELD) || !vm->at[SIZE_OF_PC])
        return false;
    bool is_old = has[BLOB_CODE_BEGIN] && has[COMPILED_METHOD] && has[COMPILED_SCOPES] &&
                  has[NMETHOD_ENTRY] && has[NMETHOD_PCS_END_OFFSET];
    bool is_new = has[BLOB_CODE_OFFSET] && has[NMETHOD_METHOD] && has[NMETHOD_IMMUTABLE_DATA] &&
                  has[NMETHOD_SCOPES_OFFSET] && has[NMETHOD_ENTRY_OFFSET];
    return (is_old || is_new) && (has[NMETHOD_METADATA_OFFSET] || has[BLOB_MUTABLE_DATA]);
}

static void read_heaps(struct vm_layout *vm)
{
    uint64_t array = vm_read(vm, 0, CODE_HEAPS), data = vm_read(vm, array, ARRAY_DATA);
    uint64_t count = vm_read(vm, array, ARRAY_LENGTH);
    for (uint64_t i = 0; i < MIN(count, MOST_HEAPS); i++) {
        uint64_t heap = runtime_read_word(vm->runtime, data + i * sizeof(uint64_t));
        vec_push(&vm->heaps,
                 (struct code_heap){vm_read(vm, heap + vm->at[HEAP_MEMORY], SPACE_START),
                                    vm_read(vm, heap + vm->at[HEAP_MEMORY], SPACE_END),
                                    vm_read(vm, heap + vm->at[HEAP_SEGMENT_MAP], SPACE_START),
                                    vm_read(vm, heap, HEAP_SEGMENT_BITS) % 32});
    }
}

static void add_method_entry(struct vm_layout *vm, uint64_t start, uint64_t size)
{
    static const char enter[] = "\x50\x55\x48\x8b\xec"; /* push rax; push rbp; mov rbp, rsp */
    uint8_t code[LARGEST_ENTRY];
    size_t got = runtime_read_some(vm->runtime, start, code, MIN(size, sizeof code));
    const uint8_t *found = memmem(code, got, enter, strlen(enter));
    uint64_t frameless_size = found ? (uint64_t)(found - code) + strlen(enter) : size;
    vec_push(&vm->entries, (struct method_entry){start, start + size, start + frameless_size});
}

static void read_interpreter(struct vm_layout *vm, uint64_t queue)
{
    uint64_t at = vm->interpreter_start = vm_read(vm, queue, QUEUE_BUFFER);
    vm->interpreter_end = at + vm_read(vm, queue, QUEUE_END);
    char description[NAME_SIZE];
    for (int i = 0; i < MOST_ROWS && at < vm->interpreter_end; i++) {
        uint64_t size = vm_read(vm, at, CODELET_SIZE);
        read_name(vm, at + vm->at[CODELET_DESCRIPTION], description);
        if (strstr(description, "method entry point"))
            add_method_entry(vm, at, size);
        at += size;
    }
}

static bool flag_is_on(const struct vm_layout *vm, const char *wanted)
{
    uint64_t flag = vm_read(vm, 0, FLAG_TABLE), count = vm_read(vm, 0, FLAG_COUNT);
    char name[NAME_SIZE];
    for (uint64_t i = 0; i < MIN(count, MOST_ROWS); i++, flag += vm->at[SIZE_OF_FLAG])
        if (read_name(vm, flag + vm->at[FLAG_NAME], name) && strcmp(name, wanted) == 0)
            return runtime_read_number(vm->runtime, vm_read(vm, flag, FLAG_ADDRESS), 1);
    return false;
}

static enum vm_status read_tables(struct vm_layout *vm, const uint64_t *exports)
{
    uint64_t table[VM_EXPORT_END];
    for (size_t i = 0; i < VM_EXPORT_END; i++)
        table[i] = runtime_read_word(vm->runtime, exports[i]);
    if (!table[VM_STRUCT_STRIDE] || !table[VM_TYPE_STRIDE] || !read_fields(vm, table))
        return VM_NOT_READY;
    unsigned version = (unsigned)vm_read(vm, 0, VM_MAJOR_VERSION);
    if (version >= OLDEST_VERSION && has_what_is_needed(vm)) {
        vm->version = version;
        return VM_READY;
    }
    if (!runtime_read_word(vm->runtime, exports[VM_STRUCTS]))
        return VM_NOT_READY;
    runtime_note(vm->runtime,
                 "Java methods have no names, because this JVM (version %u) is not one that "
                 "Rearview knows; it reads HotSpot %d and later",
                 version, OLDEST_VERSION);
    return VM_UNKNOWN;
}

enum vm_status vm_layout_read(struct vm_layout *vm, const uint64_t exports[VM_EXPORT_END])
{
    vm->moment.runtime = vm->runtime;
    vm->moment.reads = vm->moment.reads ?: read_cache_new(vm->runtime);
    vm->moment.collections = &vm->collections;
    read_cache_clear(vm->moment.reads);
    enum vm_status status = vm->version ? VM_READY : read_tables(vm, exports);
    if (status != VM_READY)
        return status;
    /* Once the interpreter has been generated, its buffer is cut down to what it took. */
    uint64_t queue = vm_read(vm, 0, INTERPRETER_CODE);
    uint64_t end = vm_read(vm, queue, QUEUE_END);
    if (!queue || !end || vm_read(vm, queue, QUEUE_LIMIT) - end >= LARGEST_SLACK)
        return VM_NOT_READY;
    vm->call_stub_return = vm_read(vm, 0, CALL_STUB_RETURN);
    vm->describes_every_pc = flag_is_on(vm, "DebugNonSafepoints");
    vm->collections.address = vm_read(vm, 0, JAVA_HEAP) + vm->at[COLLECTION_COUNT];
    read_heaps(vm);
    read_interpreter(vm, queue);
    return VM_READY;
}

void vm_layout_free(struct vm_layout *vm)
{
    vec_free(&vm->entries);
    vec_free(&vm->heaps);
    free(vm->moment.reads);
}

uint32_t vm_take_number(const struct vm_layout *vm, struct cursor *stream)
{
    enum { FIRST_HIGH_BYTE = 192, MOST_BYTES = 5, BITS = 6 };
    uint32_t excluded = vm->version >= 20; /* From then on, no byte is zero. */
    uint32_t sum = 0;
    for (unsigned i = 0; i < MOST_BYTES; i++) {
        uint8_t byte = cursor_u8(stream);
        sum += (byte - excluded) << BITS * i;
        if (byte < FIRST_HIGH_BYTE)
            break;
    }
    return sum;
}
