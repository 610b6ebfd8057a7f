#include "calls/unwinding.h"

#include "calls/next.h"
#include "calls/plans.h"
#include "calls/writer.h"

#if defined(__x86_64__) && defined(DLFO_EH_SEGMENT_TYPE)

/* One unwinding may interrupt another. */
#define MADE_SLOTS 2

/* An .eh_frame_hdr with no table, and the .eh_frame that it points to. */
struct __attribute__((packed, aligned(8))) made_cfi {
    uint8_t header[4];
    uint64_t frames;
    uint32_t cie_size, cie_id;
    uint8_t cie[8];
    uint32_t fde_size, cie_distance;
    uint64_t start, size;
    uint8_t cfa_rule[4], return_rule[4];
    uint64_t return_address;
    uint32_t end;
};

static PER_THREAD struct made_cfi made[MADE_SLOTS];
static PER_THREAD unsigned made_count;

static typeof(_dl_find_object) *next_find_object;

void unwinding_open(void)
{
    next_find_object = NEXT(_dl_find_object);
}

/* The unwinder steps back a byte from a return address. To mark the frame as a signal's instead
 * would make it and its caller look alike, when nothing is pushed. */
static void *make_cfi(uint64_t pc, uint64_t origin, uint32_t pushed)
{
    enum { ABSOLUTE = 0, OMIT = 0xff, RSP = 7, RIP = 16, MINUS_8 = 0x78 };
    enum { DEF_CFA = 0x0c, VAL_EXPRESSION = 0x16, CONST8U = 0x0e };
    struct made_cfi *cfi = &made[made_count++ % MADE_SLOTS];
    *cfi = (struct made_cfi){
        .header = {1, ABSOLUTE, OMIT, OMIT},
        .frames = (uintptr_t)cfi + offsetof(struct made_cfi, cie_size),
        .cie_size = offsetof(struct made_cfi, fde_size) - offsetof(struct made_cfi, cie_id),
        .cie = {1, '\0', 1, MINUS_8, RIP},
        .fde_size = offsetof(struct made_cfi, end) - offsetof(struct made_cfi, cie_distance),
        .cie_distance =
            offsetof(struct made_cfi, cie_distance) - offsetof(struct made_cfi, cie_size),
        .start = pc,
        .size = 1,
        .cfa_rule = {DEF_CFA, RSP, (uint8_t)(pushed | 0x80), (uint8_t)(pushed >> 7)},
        .return_rule = {VAL_EXPRESSION, RIP, 9, CONST8U},
        .return_address = origin + 1};
    return cfi;
}

static const struct plan_origin *origin_of(const struct applied_plan *plan, uint64_t pc)
{
    const struct plan_header *header = plan->header;
    uint64_t offset = pc - (uintptr_t)header;
    if (offset < plan->size)
        return plan_origin_find(plan_table_of(header, header->origins), header->origins.count,
                                offset);
    const struct plan_origin *island = plan_origin_find(plan_table_of(header, header->islands),
                                                        header->islands.count, pc - plan->bias);
    return island && island->at == pc - plan->bias ? island : NULL;
}

EXPORTED int _dl_find_object(void *address, struct dl_find_object *result)
{
    if (!next_find_object)
        unwinding_open();
    const struct applied_plan *plan = plans_find((uintptr_t)address);
    const struct plan_origin *origin = plan ? origin_of(plan, (uintptr_t)address) : NULL;
    if (!origin)
        return next_find_object(address, result);
    uint64_t original = plan->bias + origin->address;
    int failure = next_find_object((void *)original, result);
    result->dlfo_eh_frame = make_cfi((uintptr_t)address, original, origin->pushed);
    return failure;
}

#else

void unwinding_open(void)
{
}

#endif
