/* Where a HotSpot VM keeps things. libjvm.so exports a table of its own structures for debuggers,
 * gHotSpotVMStructs, and all that differs between versions is read from that. */
#pragma once

#include "base/units.h"
#include "code/runtimes/lease.h"

enum vm_export {
    VM_STRUCTS,
    VM_STRUCT_STRIDE,
    VM_STRUCT_TYPE_NAME,
    VM_STRUCT_FIELD_NAME,
    VM_STRUCT_TYPE_STRING,
    VM_STRUCT_OFFSET,
    VM_STRUCT_ADDRESS,
    VM_TYPES,
    VM_TYPE_STRIDE,
    VM_TYPE_NAME,
    VM_TYPE_SIZE,
    VM_EXPORT_END
};

extern const char *const vm_export_names[VM_EXPORT_END];

enum vm_field {
#define FIELD(id, name) id,
#include "code/runtimes/hotspot/fields.def"
#undef FIELD
    VM_FIELD_END
};

struct code_heap {
    uint64_t start, end, segment_map;
    unsigned segment_bits;
};

/* The interpreter's code for entering one kind of method. */
struct method_entry {
    uint64_t start, end;
    uint64_t framed_from; /* From here on rbp is the new frame's. It is `end` if it makes none. */
};

struct vm_layout {
    struct runtime *runtime;

    /* A field's offset, a static field's address, or a type's size. */
    uint64_t at[VM_FIELD_END];
    uint8_t size[VM_FIELD_END]; /* 0 if this version has no such field. */

    unsigned version;          /* 17 for JDK 17. */
    bool describes_every_pc;   /* -XX:+DebugNonSafepoints */
    uint64_t call_stub_return; /* The return address of a method that C++ has called. */
    uint64_t interpreter_start, interpreter_end;
    VEC(struct method_entry) entries;
    VEC(struct code_heap) heaps;

    struct moment moment;
    struct collections collections;
};

enum vm_status {
    VM_NOT_READY, /* It is still starting, or has gone. */
    VM_READY,
    VM_UNKNOWN, /* A note has said so. */
};

/* `exports` are the addresses of those symbols in the process. Call it until the VM is ready. */
enum vm_status vm_layout_read(struct vm_layout *vm, const uint64_t exports[VM_EXPORT_END]);
void vm_layout_free(struct vm_layout *vm);

/* A field of the object at that address, or with `object` 0 a static one. 0 if it cannot be read.
 */
static inline uint64_t vm_read(const struct vm_layout *vm, uint64_t object, enum vm_field field)
{
    return read_cache_number(vm->moment.reads, object + vm->at[field], vm->size[field]);
}

/* The same from a copy of the object. */
static inline uint64_t vm_get(const struct vm_layout *vm, struct cursor copy, enum vm_field field)
{
    cursor_take(&copy, vm->at[field]);
    return cursor_fixed(&copy, vm->size[field]);
}

/* A number in a CompressedStream, which holds line tables and the scopes of compiled code. */
uint32_t vm_take_number(const struct vm_layout *vm, struct cursor *stream);
