/* Recognises a stack that the recorder has unwound before, so that its id can be sent in place of a
 * walk of the kernel's frames and a copy of the user's. Threads block in the same few places over
 * and over. Nothing is guessed: every return address is compared. */
#pragma once

#include "stacks.h"

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, EBPF_KNOWN_STACKS);
    __type(key, struct ebpf_stack_key);
    __type(value, struct ebpf_known_stack);
} known_stacks SEC(".maps");

struct link_walk {
    struct comparison *compared;
    const struct ebpf_known_stack *known;
};

/* The user's stack is read a window at a time, since each read costs as much as a long copy. */
static long compare_link(uint32_t turn, struct link_walk *walk)
{
    struct comparison *compared = walk->compared;
    uint64_t index = turn, word;
    barrier_var(index);
    if (index >= EBPF_KNOWN_LINKS)
        return true;
    uint64_t place = walk->known->places[index];
    if (index < walk->known->kernel_link_count) {
        if (place >= compared->record.kernel_word_count)
            return true;
        word = compared->record.kernel_words[place % EBPF_KERNEL_WORDS];
    } else {
        if (place >= compared->window_end) {
            compared->window_start = place;
            compared->window_end = place + USER_WINDOW_WORDS;
            if (bpf_probe_read_user(compared->window, sizeof compared->window,
                                    (uint64_t *)compared->record.key.sp + place))
                return true;
        }
        word = compared->window[(place - compared->window_start) % USER_WINDOW_WORDS];
    }
    if (word != walk->known->links[index])
        return true;
    compared->matched++;
    return false;
}

/* Fills in this CPU's record, and returns the id of the current thread's stack, or 0. It is not
 * static, so that it is verified only once. */
__noinline int recognise_stack(void)
{
    struct cpu *cpu = this_cpu();
    if (!cpu)
        return 0;
    struct comparison *compared = &cpu->comparison;
    struct ebpf_blocking *record = &compared->record;
    struct task_struct *current = bpf_get_current_task_btf();
    struct pt_regs *regs = (struct pt_regs *)bpf_task_pt_regs(current);
    record->key = (struct ebpf_stack_key){regs->sp, regs->USER_PC, current->tgid};
    *(volatile uint64_t *)&compared->kernel_end = (uint64_t)regs;
    uint64_t size = *(volatile uint64_t *)&compared->kernel_end - compared->kernel_start;
    record->kernel_word_count = 0;
    if (size > sizeof record->kernel_words ||
        bpf_probe_read_kernel(record->kernel_words, size, (void *)compared->kernel_start))
        return 0;
    record->kernel_word_count = size / sizeof(uint64_t);

    struct link_walk walk = {compared, bpf_map_lookup_elem(&known_stacks, &record->key)};
    if (!walk.known ||
        (walk.known->frame_pointer && walk.known->frame_pointer != regs->FRAME_POINTER))
        return 0;
    uint32_t id = walk.known->id, count = walk.known->link_count;
    compared->window_end = compared->matched = 0;
    bpf_loop(count, compare_link, &walk, 0);
    /* An entry's memory may be used again as soon as it has been deleted. */
    return compared->matched == count && id == *(volatile uint32_t *)&walk.known->id ? id : 0;
}

/* For a thread that is blocking. A tracepoint's arguments are at the top of the kernel's stack. */
static __always_inline uint32_t find_known_stack(void *ctx, struct cpu *cpu)
{
    cpu->comparison.kernel_start = (uint64_t)ctx;
    return recognise_stack();
}

/* For one that was not found, so that the recorder can learn it. */
static __always_inline bool send_unknown_stack(void *ctx, struct cpu *cpu, uint32_t tid)
{
    struct ebpf_blocking *record = &cpu->comparison.record;
    record->kind = EBPF_BLOCKING;
    record->tid = tid;
    uint64_t event = choose_stack_event() & 0xffffff;
    uint64_t size =
        offsetof(struct ebpf_blocking, kernel_words) + record->kernel_word_count * sizeof(uint64_t);
    barrier_var(size);
    return size <= sizeof *record && bpf_perf_event_output(ctx, &stacks, event, record, size) == 0;
}
