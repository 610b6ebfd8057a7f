/* Reads objects in V8's heap. A value is a small integer in the upper half of a word, or else the
 * address of an object plus one. Any object can have moved or died, so each type is checked. */
#pragma once

#include "base/buffer.h"
#include "base/map.h"
#include "base/units.h"
#include "code/runtimes/lease.h"

#define HEAP_PAGE_SIZE (256 * KIB)

/* What the file exports: its version, and the v8dbg_ constants that are meant for debuggers. */
enum v8_export {
    V8_MAJOR,
    V8_MINOR,
    V8_SMI_SHIFT,
    TYPE_BYTECODE,
    TYPE_CODE,
    TYPE_SCOPE_INFO,
    TYPE_SCRIPT,
    TYPE_SHARED,
    V8_EXPORT_END
};

extern const char *const v8_export_names[V8_EXPORT_END];

/* Offsets that differ between versions. The v8dbg_ constants have only some of them. */
struct v8_version {
    uint32_t major, minor;
    uint8_t function_shared, function_context;           /* JSFunction */
    uint8_t shared_name, shared_script;                  /* SharedFunctionInfo */
    uint8_t bytecode_positions, bytecode_header;         /* BytecodeArray */
    uint8_t code_data, code_positions, code_size;        /* Code */
    uint8_t code_header;                                 /* Not 0 if Code holds its instructions. */
    uint8_t deopt_literals, deopt_shared, deopt_inlined; /* Indexes in DeoptimizationData. */
    bool has_early_positions; /* A ScopeInfo's positions come before its variables. */
    bool has_maglev;          /* Node has that compiler on. */
    bool has_position_flags;  /* A source position's flags are below its code offset. */

    /* Where a page's header points to its metadata, or 0 if that is in the header; where that
     * points to the Heap; and where that counts full collections, followed by its count of all. */
    uint16_t page_metadata, metadata_heap, heap_collections;
};

struct v8_heap {
    struct runtime *runtime;
    const struct v8_version *version;
    uint32_t constants[V8_EXPORT_END];
    struct moment moment;
    struct map threads; /* The main thread and each Worker have a heap of their own. */
    uint64_t heap_count;
    struct known_map *maps;
};

enum v8_status { V8_NOT_READY, V8_READY, V8_UNKNOWN /* A note has said so. */ };

/* `exports` are the addresses of those symbols in the process. */
enum v8_status v8_heap_open(struct v8_heap *heap, const uint64_t exports[V8_EXPORT_END]);

void v8_heap_free(struct v8_heap *heap);

/* Sets `moment`, for one frame. `context` is the frame's, or 0 if it has none. `runs_javascript`
 * says that the thread was not in V8's C++, and so not in the middle of a collection. */
void v8_heap_begin_step(struct v8_heap *heap, const struct stack_capture *capture, uint64_t context,
                        bool runs_javascript);

static inline bool is_object(uint64_t value)
{
    return value % 8 == 1 && value >> 56 == 0 && value > 0xffff;
}

static inline bool is_smi(uint64_t value)
{
    return (uint32_t)value == 0;
}

static inline uint32_t smi_value(uint64_t value)
{
    return (uint32_t)(value >> 32);
}

static inline bool v8_read(const struct v8_heap *heap, uint64_t address, void *bytes, size_t size)
{
    return read_cache_some(heap->moment.reads, address, bytes, size) == size;
}

/* The word at that offset; 0 if it cannot be read. */
static inline uint64_t v8_field(const struct v8_heap *heap, uint64_t object, uint64_t offset)
{
    return is_object(object) ? read_cache_number(heap->moment.reads, object - 1 + offset, 8) : 0;
}

enum { LENGTH_AT = 8, ARRAY_HEADER = 16 };

static inline uint64_t v8_element(const struct v8_heap *heap, uint64_t array, uint64_t index)
{
    return v8_field(heap, array, ARRAY_HEADER + index * sizeof(uint64_t));
}

bool v8_is(const struct v8_heap *heap, uint64_t object, enum v8_export type);

/* Replaces `bytes` with the contents of a byte array, or with nothing. */
void v8_read_bytes(const struct v8_heap *heap, uint64_t array, struct buffer *bytes);

/* Passes on the UTF-16 code units of a string, a run at a time, up to `most` of them. Each takes
 * `width` bytes. False if it is no string, or some of it cannot be read. */
typedef void string_visitor(void *context, struct cursor units, size_t width);
bool v8_visit_string(const struct v8_heap *heap, uint64_t string, uint32_t most,
                     string_visitor *visit, void *context);

/* As UTF-8, up to 1,024 characters, for the caller to free. NULL if it is empty, or no string. */
char *v8_read_text(const struct v8_heap *heap, uint64_t string);
