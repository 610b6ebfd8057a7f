#include "source/perf/known_stacks.h"

#include "code/unwind/cfi.h"

#define SIGHTINGS_TO_LEARN 8
#define MOST_SIGHTED 16384
#define CANNOT_BE_LEARNT UINTPTR_MAX

/* The kernel has only the newer half, so the switches that it has logged can still be read. */
#define RING_SIZE (2 * EBPF_KNOWN_STACKS)

/* On x86-64, from a frame's CFA down. */
#define RETURN_ADDRESS_DEPTH 8
#define FRAME_POINTER_DEPTH 16

struct known_stack {
    uint32_t id;
    struct ebpf_stack_key key;
    struct frame_list frames; /* The user's have no module, and the process's own addresses. */
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

static uint64_t hash_of(const struct copied_stack *copied)
{
    uint64_t hash = mix(copied->key.sp, copied->key.process);
    for (uint32_t i = 0; i < copied->stack->depth; i++)
        hash = mix(hash, copied->stack->frames[i].address);
    return hash;
}

static bool is_seen_often(struct known_stacks *known, uint64_t hash)
{
    if (known->sightings.count == MOST_SIGHTED)
        map_free(&known->sightings);
    uintptr_t count = map_number(&known->sightings, hash);
    if (count == CANNOT_BE_LEARNT)
        return false;
    map_set_number(&known->sightings, hash, ++count);
    return count % SIGHTINGS_TO_LEARN == 0;
}

static bool is_frame_pointer(const struct raw_stack *stack, uint64_t word)
{
    for (uint32_t i = 0; i < stack->depth; i++)
        if (stack->frames[i].cfa && word == stack->frames[i].cfa - FRAME_POINTER_DEPTH)
            return true;
    return false;
}

static bool add_link(struct ebpf_known_stack *links, uint64_t place, uint64_t word)
{
    if (links->link_count == EBPF_KNOWN_LINKS)
        return false;
    links->places[links->link_count] = (uint16_t)place;
    links->links[links->link_count++] = word;
    return true;
}

/* The kernel does not say where it found each return address. So all their copies are taken, and
 * one that was only left over makes the stack go unrecognised, and be learnt again. The outermost
 * is left out, since the kernel puts a gap of random size below it. */
static bool add_kernel_links(const struct copied_stack *copied, struct ebpf_known_stack *links)
{
    const struct frame *frames = copied->stack->frames;
    uint32_t count = 0, found = 0;
    while (count + 1 < copied->stack->depth && frames[count + 1].module->is_kernel)
        count++;
    struct cursor words = copied->kernel_words;
    for (uint64_t place = 0; words.left; place++) {
        uint64_t word = cursor_u64(&words);
        uint32_t at = 0;
        while (at < count && word - frames[at].address > 1)
            at++;
        if (at < count && !add_link(links, place, word))
            return false;
        found += found < count && word - frames[found].address <= 1;
    }
    links->kernel_link_count = links->link_count;
    return found == count;
}

/* Adds the links in the user's stack from `start` up to `cfa`, and gives the return address, which
 * is the last. A function that keeps no frame pointer may save its caller's anywhere. */
static bool add_user_links(const struct copied_stack *copied, uint64_t start, uint64_t cfa,
                           struct ebpf_known_stack *links, uint64_t *word)
{
    if (cfa <= start || (cfa - start) % sizeof *word)
        return false;
    for (uint64_t address = start; address < cfa; address += sizeof *word) {
        if (!stack_copy_read(&copied->copy, address, word))
            return false;
        if (address != cfa - RETURN_ADDRESS_DEPTH &&
            (*word - address > copied->copy.size || !is_frame_pointer(copied->stack, *word)))
            continue;
        if (!add_link(links, (address - copied->key.sp) / sizeof *word, *word))
            return false;
    }
    return true;
}

/* A function that realigns the stack finds its caller through some other word or register. Code
 * with no CFI is followed by one of the two pointers. */
static bool has_plain_frame(const struct frame *frame)
{
    const struct cfi_rule *rule =
        cfi_rule_at(module_cfi(frame->module, ARCH_NATIVE), frame->address);
    return !rule ||
           (rule->cfa.how == CFI_IS_OFFSET &&
            (rule->cfa.reg == ARCH_NATIVE->sp ||
             (rule->cfa.reg == ARCH_NATIVE->fp && rule->cfa.offset == FRAME_POINTER_DEPTH)));
}

/* False unless those links alone lead through the frames that the unwinder found. */
static bool find_links(const struct address_space *space, const struct copied_stack *copied,
                       struct ebpf_known_stack *links, struct frame_list *frames)
{
    const struct frame *root = &copied->stack->frames[copied->stack->depth - 1];
    uint64_t pc = copied->key.pc, sp = copied->key.sp;
    if (!add_kernel_links(copied, links))
        return false;
    for (const struct frame *frame = copied->stack->frames; frame <= root; frame++) {
        if (frame->module->is_kernel) {
            vec_push(frames, *frame);
            continue;
        }
        const struct mapping *mapping = address_space_find(space, pc);
        if (!mapping || mapping->module != frame->module || pc - mapping->bias != frame->address)
            return false;
        vec_push(frames, (struct frame){NULL, pc, frame->cfa});
        if (frame < root &&
            !(has_plain_frame(frame) && add_user_links(copied, sp, frame->cfa, links, &pc)))
            return false;
        pc--; /* A caller's address lies inside the call. */
        sp = frame->cfa;
    }
    if (is_frame_pointer(copied->stack, copied->frame_pointer))
        links->frame_pointer = copied->frame_pointer;
    return !root->module->is_kernel && frame_is_root(ARCH_NATIVE, root);
}

void known_stacks_learn(struct known_stacks *known, const struct ebpf_programs *programs,
                        const struct process_code *code, const struct copied_stack *copied)
{
    if (!copied->stack->complete || copied->copy.is_32_bit || code->runtimes.count)
        return;
    uint64_t hash = hash_of(copied);
    if (!is_seen_often(known, hash))
        return;
    struct ebpf_known_stack links = {.id = known->last_id % INT32_MAX + 1};
    struct frame_list frames = {0};
    if (!find_links(&code->space, copied, &links, &frames)) {
        map_set_number(&known->sightings, hash, CANNOT_BE_LEARNT);
        vec_free(&frames);
        return;
    }
    known->last_id = links.id;
    size_t oldest = (links.id + EBPF_KNOWN_STACKS) % RING_SIZE;
    if (oldest < known->ring.count)
        ebpf_set_known_stack(programs, &known->ring.items[oldest].key, NULL);
    struct known_stack *stack = vec_at(&known->ring, links.id % RING_SIZE);
    vec_free(&stack->frames);
    *stack = (struct known_stack){links.id, copied->key, frames};
    ebpf_set_known_stack(programs, &stack->key, &links);
}

struct raw_stack known_stacks_recall(const struct known_stacks *known,
                                     const struct ebpf_programs *programs,
                                     const struct process_code *code, uint64_t id,
                                     struct frame_list *frames)
{
    if (id % RING_SIZE >= known->ring.count || known->ring.items[id % RING_SIZE].id != id)
        return (struct raw_stack){0};
    const struct known_stack *stack = &known->ring.items[id % RING_SIZE];
    if (code->runtimes.count) /* One has been found since, and may have frames to add. */
        ebpf_set_known_stack(programs, &stack->key, NULL);
    frames->count = 0;
    const struct mapping *mapping = NULL;
    vec_each (frame, &stack->frames) {
        if (frame->module) {
            vec_push(frames, *frame);
            continue;
        }
        if (!mapping || frame->address < mapping->start || frame->address >= mapping->end)
            mapping = address_space_find(&code->space, frame->address);
        if (!mapping)
            break;
        vec_push(frames,
                 (struct frame){mapping->module, frame->address - mapping->bias, frame->cfa});
    }
    return (struct raw_stack){frames->items, (uint32_t)frames->count, mapping != NULL};
}

void known_stacks_free(struct known_stacks *known)
{
    vec_each (stack, &known->ring)
        vec_free(&stack->frames);
    vec_free(&known->ring);
    map_free(&known->sightings);
}
