/* Teaches the kernel the stacks that threads often block with. It then logs a switch with the id of
 * its stack, which takes a fifth as long as copying that and unwinding it.
 *
 * A stack is taught as the words that link its frames: each return address, and each saved frame
 * pointer. Stacks with other links, such as a signal's or a runtime's, are always copied. */
#pragma once

#include "code/unwind/unwind.h"
#include "source/ebpf/programs.h"
#include "target/tasks.h"

/* All zeros is an empty one. */
struct known_stacks {
    struct map sightings; /* By a hash of the stack: how often it has been copied. */
    VEC(struct known_stack) ring;
    uint32_t last_id;
};

/* A stack as it was copied at a switch, and as it was unwound. */
struct copied_stack {
    struct ebpf_stack_key key;
    struct cursor kernel_words;
    struct stack_copy copy;
    uint64_t frame_pointer;
    const struct raw_stack *stack;
};

void known_stacks_learn(struct known_stacks *known, const struct ebpf_programs *programs,
                        const struct process_code *code, const struct copied_stack *copied);

/* Gives the stack with this id, in the process's present modules. Its frames are put in `frames`.
 * It has none if the id is too old. */
struct raw_stack known_stacks_recall(const struct known_stacks *known,
                                     const struct ebpf_programs *programs,
                                     const struct process_code *code, uint64_t id,
                                     struct frame_list *frames);

void known_stacks_free(struct known_stacks *known);
