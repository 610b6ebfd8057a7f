#include "calls/plans.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "calls/writer.h"

#define MAX_PLANS 1024

#define REACH ((INT64_C(1) << 31) - (1 << 20))
#define SEARCH_STEP (UINT64_C(1) << 20)

/* Below this, a mapping could hide the use of a null pointer. */
#define LOWEST_PLACE (UINT64_C(1) << 20)

static struct applied_plan plans[MAX_PLANS];
static atomic_uint plan_count;

#ifdef __x86_64__

void rearview_trace_call(void), rearview_trace_event(void);

_Static_assert(HOOK_FRAME == 136, "hooks.S knows this");

static void set_hooks(struct plan_header *header)
{
    header->hooks[HOOK_PLAIN] =
        (uintptr_t)(writer_is_plain() ? rearview_trace_call : rearview_trace_event);
    header->hooks[HOOK_OTHER] = (uintptr_t)rearview_trace_event;
}

/* It would fault on the return from a call that has moved. */
static bool has_shadow_stack(void)
{
    enum { SHSTK_STATUS = 0x5005, SHSTK_IS_ON = 1 };
    unsigned long features = 0;
    return syscall(SYS_arch_prctl, SHSTK_STATUS, &features) == 0 && features & SHSTK_IS_ON;
}

#else

static void set_hooks(struct plan_header *header)
{
    (void)header;
}

static bool has_shadow_stack(void)
{
    return false;
}

#endif

static uint64_t page_down(uint64_t address)
{
    return address & -(uint64_t)getpagesize();
}

static bool protect(uint64_t address, uint64_t size, int protection)
{
    return mprotect((void *)page_down(address), address + size - page_down(address), protection) ==
           0;
}

/* Code stays executable throughout: a system that forbids this would also forbid making it so
 * again.
 */
static bool set_writable(uint64_t address, uint64_t size, bool is_writable)
{
    return protect(address, size, PROT_READ | PROT_EXEC | (is_writable ? PROT_WRITE : 0));
}

/* No memcpy(), which may be what is being written over. */
static void copy_bytes(uint64_t address, const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile uint8_t *)address)[i] = bytes[i];
}

bool code_overwrite(uint64_t address, const void *bytes, size_t size)
{
    if (!set_writable(address, size, true))
        return false;
    copy_bytes(address, bytes, size);
    set_writable(address, size, false);
    __builtin___clear_cache((char *)address, (char *)address + size);
    return true;
}

static struct plan_header *map_at(int fd, uint32_t size, uint64_t address)
{
    void *start = mmap((void *)address, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | (address ? MAP_FIXED_NOREPLACE : 0), fd, 0);
    return start == MAP_FAILED ? NULL : start;
}

static struct plan_header *keep_if_near(struct plan_header *header, uint32_t size, uint64_t low,
                                        uint64_t high)
{
    if (!header || ((int64_t)(high - (uintptr_t)header) < REACH &&
                    (int64_t)((uintptr_t)header + size - low) < REACH))
        return header;
    munmap(header, size);
    return NULL;
}

/* The kernel's own choice suits a library. Above an executable the heap grows, so that comes last,
 * and as far away as can be. */
static struct plan_header *map_near(int fd, uint32_t size, uint64_t low, uint64_t high)
{
    struct plan_header *header = keep_if_near(map_at(fd, size, 0), size, low, high);
    for (uint64_t end = page_down(low);
         !header && end >= LOWEST_PLACE + size && high - end + size < REACH; end -= SEARCH_STEP)
        header = keep_if_near(map_at(fd, size, page_down(end - size)), size, low, high);
    for (uint64_t end = low + REACH - 1; !header && end - size > high; end -= SEARCH_STEP)
        header = keep_if_near(map_at(fd, size, page_down(end - size)), size, low, high);
    return header;
}

static bool code_is_as_planned(const struct plan_header *header, uint64_t bias)
{
    const struct plan_patch *patches = plan_table_of(header, header->patches);
    for (uint32_t i = 0; i < header->patches.count; i++)
        if (memcmp((void *)(bias + patches[i].address), patches[i].before, patches[i].size) != 0)
            return false;
    return true;
}

static void add_to_word(uint8_t *bytes, uint32_t amount)
{
    uint32_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    word += amount;
    __builtin_memcpy(bytes, &word, sizeof word);
}

static bool set_segments_writable(const struct plan_header *header, uint64_t bias,
                                  bool are_writable)
{
    const struct plan_segment *segments = plan_table_of(header, header->segments);
    bool is_done = true;
    for (uint32_t i = 0; i < header->segments.count; i++)
        is_done &= set_writable(bias + segments[i].address, segments[i].size, are_writable);
    return is_done;
}

static enum plan_result patch(struct plan_header *header, uint64_t bias)
{
    uint32_t shift = (uint32_t)((uintptr_t)header - bias);
    const uint32_t *fixups = plan_table_of(header, header->fixups);
    const struct plan_patch *patches = plan_table_of(header, header->patches);
    if (!code_is_as_planned(header, bias))
        return PLAN_CODE_DIFFERS;
    set_hooks(header);
    for (uint32_t i = 0; i < header->fixups.count; i++)
        add_to_word((uint8_t *)header + fixups[i], -shift);
    bool is_allowed = set_writable((uintptr_t)header, header->size, false) &&
                      set_segments_writable(header, bias, true);
    for (uint32_t i = 0; is_allowed && i < header->patches.count; i++) {
        struct plan_patch change = patches[i];
        if (change.is_shifted)
            add_to_word(change.after + change.size - sizeof shift, shift);
        copy_bytes(bias + change.address, change.after, change.size);
    }
    set_segments_writable(header, bias, false);
    return is_allowed ? PLAN_APPLIED : PLAN_NOT_WRITABLE;
}

enum plan_result plans_apply(int fd, uint32_t size, uint64_t bias, bool has_threads)
{
    struct plan_header first;
    unsigned slot = 0;
    while (slot < plan_count && plans[slot].header)
        slot++;
    if (slot == MAX_PLANS || pread(fd, &first, sizeof first, 0) != sizeof first ||
        first.magic != PLAN_MAGIC)
        return PLAN_NO_ROOM;
    bool has_patches = first.patches.count;
    if (has_patches && has_threads)
        return PLAN_HAS_THREADS;
    if (has_patches && has_shadow_stack())
        return PLAN_SHADOW_STACK;
    struct plan_header *header =
        has_patches ? map_near(fd, size, bias + first.low, bias + first.high) : map_at(fd, size, 0);
    if (!header)
        return PLAN_NO_ROOM;
    enum plan_result result = has_patches ? patch(header, bias) : PLAN_APPLIED;
    if (result != PLAN_APPLIED) {
        munmap(header, size);
        return result;
    }
    plans[slot].size = size;
    plans[slot].bias = bias;
    plans[slot].low = bias + first.low;
    plans[slot].high = bias + first.high;
    plans[slot].header = header;
    plan_count += slot == plan_count;
    return PLAN_APPLIED;
}

void plans_forget(uint64_t bias)
{
    for (unsigned i = 0; i < plan_count; i++)
        if (plans[i].header && plans[i].bias == bias)
            munmap((void *)atomic_exchange(&plans[i].header, NULL), plans[i].size);
}

const struct applied_plan *plans_find(uint64_t address)
{
    for (const struct applied_plan *plan = plans, *end = plans + plan_count; plan < end; plan++) {
        uintptr_t start = (uintptr_t)plan->header;
        if (start &&
            (address - start < plan->size || (address >= plan->low && address < plan->high)))
            return plan;
    }
    return NULL;
}
