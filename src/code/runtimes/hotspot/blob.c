#include "code/runtimes/hotspot/blob.h"

#include "base/units.h"

#define FREE_SEGMENT 0xff
#define MOST_HOPS 1024
#define LARGEST_BLOB (16 * MIB)
#define LARGEST_FRAME_WORDS 65536

const struct code_heap *code_heap_of(const struct vm_layout *vm, uint64_t pc)
{
    vec_each (heap, &vm->heaps)
        if (pc >= heap->start && pc < heap->end)
            return heap;
    return NULL;
}

/* The heap has a byte for each segment, which leads back towards the first of its block. */
static uint64_t find_block(const struct vm_layout *vm, const struct code_heap *heap, uint64_t pc)
{
    uint64_t segment = (pc - heap->start) >> heap->segment_bits;
    for (int hops = 0; hops < MOST_HOPS; hops++) {
        uint8_t back;
        if (!read_cache_some(vm->moment.reads, heap->segment_map + segment, &back, 1) ||
            back == FREE_SEGMENT || back > segment)
            break;
        if (!back)
            return heap->start + (segment << heap->segment_bits);
        segment -= back;
    }
    return 0;
}

static void take_method_fields(const struct vm_layout *vm, struct cursor copy, struct blob *blob)
{
    uint64_t tables = vm_get(vm, copy, NMETHOD_IMMUTABLE_DATA);
    uint64_t metadata_offset = vm_get(vm, copy, NMETHOD_METADATA_OFFSET);
    blob->compile_id = (uint32_t)vm_get(vm, copy, NMETHOD_ID);
    blob->original_pc_at = (uint32_t)vm_get(vm, copy, NMETHOD_ORIGINAL_PC);
    if (vm->size[COMPILED_METHOD]) {
        blob->method = vm_get(vm, copy, COMPILED_METHOD);
        blob->entry = vm_get(vm, copy, NMETHOD_ENTRY);
        blob->pcs = blob->address + vm_get(vm, copy, NMETHOD_PCS_OFFSET);
        blob->pcs_end = blob->address + vm_get(vm, copy, NMETHOD_PCS_END_OFFSET);
        blob->scopes = vm_get(vm, copy, COMPILED_SCOPES);
        blob->metadata = blob->address + metadata_offset;
        blob->deopt_handlers[0] = vm_get(vm, copy, COMPILED_DEOPT);
        blob->deopt_handlers[1] = vm_get(vm, copy, COMPILED_HANDLE_DEOPT);
        return;
    }
    blob->method = vm_get(vm, copy, NMETHOD_METHOD);
    blob->entry = blob->code + vm_get(vm, copy, NMETHOD_ENTRY_OFFSET);
    blob->pcs = tables + vm_get(vm, copy, NMETHOD_PCS_OFFSET);
    blob->pcs_end = blob->scopes = tables + vm_get(vm, copy, NMETHOD_SCOPES_OFFSET);
    blob->metadata = vm->size[BLOB_MUTABLE_DATA] ? vm_get(vm, copy, BLOB_MUTABLE_DATA) +
                                                       vm_get(vm, copy, BLOB_RELOCATION_SIZE)
                                                 : blob->code_end + metadata_offset;
    blob->deopt_handlers[0] = blob->address + vm_get(vm, copy, NMETHOD_DEOPT_OFFSET);
    blob->deopt_handlers[1] = blob->address + vm_get(vm, copy, NMETHOD_HANDLE_DEOPT_OFFSET);
}

#define HEADER_SIZE 512

/* Empty unless the block is in use. */
static struct cursor read_header(const struct vm_layout *vm, uint64_t block,
                                 uint8_t bytes[HEADER_SIZE])
{
    struct cursor copy =
        cursor_over(bytes, runtime_read_some(vm->runtime, block, bytes, HEADER_SIZE));
    cursor_take(&copy, vm_get(vm, copy, BLOCK_IS_USED) ? vm->at[SIZE_OF_BLOCK] : UINT64_MAX);
    return copy;
}

static uint64_t identity_of(const struct vm_layout *vm, struct cursor copy, bool is_method)
{
    uint64_t id = is_method ? vm_get(vm, copy, NMETHOD_ID) : 0;
    return vm_get(vm, copy, BLOB_NAME) + (id << 32) + vm_get(vm, copy, BLOB_SIZE);
}

bool blob_find(const struct vm_layout *vm, uint64_t pc, struct blob *blob)
{
    const struct code_heap *heap = code_heap_of(vm, pc);
    uint64_t block = heap ? find_block(vm, heap, pc) : 0;
    uint8_t bytes[HEADER_SIZE];
    struct cursor copy = read_header(vm, block, bytes);
    uint64_t address = block + vm->at[SIZE_OF_BLOCK], size = vm_get(vm, copy, BLOB_SIZE);
    uint64_t frame_words = vm_get(vm, copy, BLOB_FRAME_WORDS);
    *blob = (struct blob){
        .address = address,
        .code = vm_get(vm, copy, BLOB_CODE_BEGIN) ?: address + vm_get(vm, copy, BLOB_CODE_OFFSET),
        .code_end = address + vm_get(vm, copy, BLOB_DATA_OFFSET),
        .frame_size = frame_words < LARGEST_FRAME_WORDS ? frame_words * sizeof(uint64_t) : 0};
    if (!block || size > LARGEST_BLOB || blob->code < address || blob->code_end - address > size ||
        pc < blob->code || pc >= blob->code_end)
        return false;
    blob->framed_from = blob->code + vm_get(vm, copy, BLOB_FRAME_COMPLETE);
    runtime_read_text(vm->runtime, vm_get(vm, copy, BLOB_NAME), blob->name, sizeof blob->name);
    bool is_method =
        strcmp(blob->name, "nmethod") == 0 || strcmp(blob->name, "native nmethod") == 0;
    blob->identity = identity_of(vm, copy, is_method);
    if (!is_method)
        return true;
    take_method_fields(vm, copy, blob);
    return blob->method; /* It has none once its class has been unloaded. */
}

uint64_t blob_identity(const struct vm_layout *vm, uint64_t address, bool is_method)
{
    uint8_t bytes[HEADER_SIZE];
    return identity_of(vm, read_header(vm, address - vm->at[SIZE_OF_BLOCK], bytes), is_method);
}
