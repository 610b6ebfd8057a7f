/* The samples that the timer sampler reads from a program's ring. */
#include "source/timer/rings.h"
#include "targets.h"

void fuzz_timer_samples(struct cursor input)
{
    const uint8_t *start = input.at;
    size_t size = input.left;
    uint64_t position = 0;
    struct cursor frames, stack;
    for (struct timer_sample sample;
         timer_sample_next(&input, &position, &sample, &frames, &stack);) {
        require(position == size - input.left);
        require(frames.at + frames.left == stack.at);
        require((size_t)(stack.at - start) + stack.left <= position);
    }
}
