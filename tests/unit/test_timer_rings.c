#include "source/timer/rings.h"

#include <unistd.h>

#include "unit.h"

enum { RING_SIZE = 2048, STACK_SIZE = 304 };

/* This process plays the program. */
static uint8_t bytes[RING_SIZE];
static struct timer_status status;

static void write_sample(uint8_t mark)
{
    struct {
        struct timer_sample sample;
        uint8_t stack[STACK_SIZE];
    } record = {.sample = {.position = status.head >> TIMER_WRITER_BITS,
                           .size = sizeof record,
                           .stack_size = STACK_SIZE,
                           .periods = 1}};
    memset(record.stack, mark, STACK_SIZE);
    for (size_t i = 0; i < sizeof record; i++)
        bytes[(record.sample.position + i) % RING_SIZE] = ((uint8_t *)&record)[i];
    status.head += sizeof record << TIMER_WRITER_BITS;
    status.periods++;
}

static struct timer_ring start(void)
{
    status = (struct timer_status){.magic = TIMER_MAGIC, .ring = (uintptr_t)bytes};
    return (struct timer_ring){.address = (uintptr_t)&status};
}

static void expect(struct timer_ring *ring, const char *marks, uint64_t lost)
{
    struct timer_reading reading;
    struct buffer records = {0};
    assert_true(timer_ring_read(ring, getpid(), RING_SIZE, &reading, &records));
    assert_int_equal(reading.lost_periods, lost);
    struct cursor left = cursor_over(records.items, records.count), frames, stack;
    for (struct timer_sample sample;
         timer_sample_next(&left, &reading.position, &sample, &frames, &stack); marks++) {
        assert_int_equal(stack.left, STACK_SIZE);
        for (size_t i = 0; i < STACK_SIZE; i++)
            assert_int_equal(stack.at[i], *marks);
    }
    assert_string_equal(marks, "");
    vec_free(&records);
}

TEST(samples_come_out_whole_across_the_end_of_the_ring)
{
    struct timer_ring ring = start();
    for (int round = 0; round < 20; round++) {
        write_sample('a');
        write_sample('b');
        expect(&ring, "ab", 0);
    }
}

TEST(overwritten_samples_are_counted_and_never_read)
{
    struct timer_ring ring = start();
    for (int i = 0; i < 5; i++)
        write_sample('a');
    expect(&ring, "", 5);
    write_sample('b');
    expect(&ring, "b", 0);
}

TEST(nothing_is_read_while_a_sample_is_being_written)
{
    struct timer_ring ring = start();
    write_sample('a');
    status.head++;
    expect(&ring, "", 0);
    status.head--;
    expect(&ring, "a", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_come_out_whole_across_the_end_of_the_ring),
        cmocka_unit_test(overwritten_samples_are_counted_and_never_read),
        cmocka_unit_test(nothing_is_read_while_a_sample_is_being_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
