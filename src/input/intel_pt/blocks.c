#include "input/intel_pt/blocks.h"

#include <Zydis/Zydis.h>

#define MAX_BLOCK_INSTRUCTIONS 256

void block_cache_clear(struct block_cache *cache)
{
    map_each (entry, &cache->sets)
        map_free_objects(&((struct block_set *)entry->pointer)->by_address);
    map_free_objects(&cache->sets);
    cache->count = 0;
}

struct block_set *block_cache_set(struct block_cache *cache, const struct code_space *space,
                                  enum pt_exec_mode mode)
{
    struct block_set *set = map_object(&cache->sets, (uintptr_t)space + mode, sizeof *set);
    set->space = space;
    set->mode = mode;
    return set;
}

static ZyanStatus decode(enum pt_exec_mode mode, struct cursor *code,
                         ZydisDecodedInstruction *instruction)
{
    ZydisDecoder decoder;
    if (mode == ptem_32bit)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_32, ZYDIS_STACK_WIDTH_32);
    else if (mode == ptem_16bit)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_COMPAT_16, ZYDIS_STACK_WIDTH_16);
    else
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!code->left)
        return ZYDIS_STATUS_NO_MORE_DATA;
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, NULL, code->at, code->left, instruction);
    if (ZYAN_SUCCESS(status))
        cursor_take(code, instruction->length);
    return status;
}

static enum block_end ending_of(const ZydisDecodedInstruction *instruction)
{
    bool is_far = instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    bool is_direct = instruction->raw.imm[0].is_relative;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        /* A call to the next instruction only fetches its address, and the CPU knows that. */
        if (is_direct)
            return instruction->raw.imm[0].value.s ? BLOCK_CALL : BLOCK_GOES_ON;
        return is_far ? BLOCK_FAR : BLOCK_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return is_far ? BLOCK_FAR : is_direct ? BLOCK_JUMP : BLOCK_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_RET:
        return is_far ? BLOCK_FAR_RETURN : BLOCK_RETURN;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME:
        return BLOCK_FAR;
    case ZYDIS_MNEMONIC_SYSRET:
    case ZYDIS_MNEMONIC_SYSEXIT:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return BLOCK_FAR_RETURN;
    case ZYDIS_MNEMONIC_XBEGIN: /* A transaction's abort is an event of its own. */
        return BLOCK_GOES_ON;
    default:
        return is_direct && instruction->meta.category == ZYDIS_CATEGORY_COND_BR ? BLOCK_CONDITIONAL
                                                                                 : BLOCK_GOES_ON;
    }
}

struct code_block *block_cache_add(struct block_cache *cache, struct block_set *set,
                                   uint64_t address)
{
    struct cursor code;
    struct code_block *block = must_calloc(1, sizeof *block);
    *block = (struct code_block){.ending = BLOCK_GOES_ON,
                                 .place = code_map_find(cache->code, set->space, address, &code),
                                 .end = address,
                                 .set = set};
    while (block->ending == BLOCK_GOES_ON && block->instructions < MAX_BLOCK_INSTRUCTIONS) {
        ZydisDecodedInstruction instruction;
        ZyanStatus status = decode(set->mode, &code, &instruction);
        if (ZYAN_FAILED(status)) {
            if (!block->instructions)
                block->ending = status == ZYDIS_STATUS_NO_MORE_DATA ? BLOCK_MISSING : BLOCK_INVALID;
            break;
        }
        block->instructions++;
        block->end += instruction.length;
        block->ending = (uint8_t)ending_of(&instruction);
        block->target = block->end + instruction.raw.imm[0].value.u;
    }
    if (set->mode == ptem_32bit)
        block->target = (uint32_t)block->target;
    map_set_pointer(&set->by_address, address, block);
    cache->count++;
    return block;
}

int block_count_before(struct block_cache *cache, const struct code_block *block, uint64_t address)
{
    uint64_t at = block->place.address;
    if (address < at || address >= block->end)
        return -1;
    struct cursor code;
    code_map_find(cache->code, block->set->space, at, &code);
    int count = 0;
    ZydisDecodedInstruction instruction;
    for (; at < address && ZYAN_SUCCESS(decode(block->set->mode, &code, &instruction)); count++)
        at += instruction.length;
    return at == address ? count : -1;
}
