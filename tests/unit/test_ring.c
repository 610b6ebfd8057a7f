#include "source/perf/rings/ring.h"

#include "unit.h"

enum { RING_SIZE = 1 << 17, RECORD_SIZE = 64, LARGE_RECORD_SIZE = 1 << 15 };

/* This file plays the kernel. Each record holds its number among those that were to be written. */
static struct perf_event_mmap_page control;
static uint8_t data[RING_SIZE];
static uint64_t record_count;
static bool has_lost;

static struct ring start(void)
{
    control = (struct perf_event_mmap_page){0};
    record_count = has_lost = 0;
    return (struct ring){.control = &control, .data = data, .size = RING_SIZE};
}

static void put(uint32_t type, uint16_t size, uint64_t number)
{
    struct {
        struct perf_event_header header;
        uint64_t number;
    } record = {{.type = type, .size = size}, number};
    memcpy(data + control.data_head % RING_SIZE, &record, sizeof record);
    control.data_head += size;
}

/* Returns whether there was room. */
static bool write_record(uint16_t size)
{
    size_t needed = size + (has_lost ? RECORD_SIZE : 0);
    bool fits = control.data_head + needed < control.data_tail + RING_SIZE;
    if (fits && has_lost)
        put(PERF_RECORD_LOST, RECORD_SIZE, 0);
    if (fits)
        put(PERF_RECORD_SAMPLE, size, record_count);
    record_count++;
    has_lost = !fits;
    return fits;
}

/* Returns the number of the last record that found room. */
static uint64_t overflow(void)
{
    while (write_record(RECORD_SIZE))
        continue;
    return record_count - 2;
}

/* Reads that many records at most, and stops after the first with a gap. Returns its number. */
static int64_t read_to_gap(struct ring *ring, size_t count)
{
    ring_refresh(ring);
    for (struct cursor record; count-- && ring_peek(ring, &record);) {
        size_t size = record.left;
        bool has_gap = ring_may_have_gap_after(ring, size);
        cursor_take(&record, sizeof(struct perf_event_header));
        uint64_t number = cursor_u64(&record);
        ring_pop(ring, size);
        if (has_gap)
            return (int64_t)number;
    }
    return -1;
}

TEST(a_ring_that_is_read_in_time_has_no_gap)
{
    struct ring ring = start();
    for (int round = 0; round < 10; round++) {
        for (size_t i = 0; i < RING_SIZE / RECORD_SIZE / 3; i++)
            assert_true(write_record(RECORD_SIZE));
        assert_int_equal(read_to_gap(&ring, SIZE_MAX), -1);
    }
}

TEST(a_gap_is_known_before_the_kernel_tells_of_it)
{
    struct ring ring = start();
    uint64_t last = overflow();
    assert_int_equal(read_to_gap(&ring, SIZE_MAX), last);
}

TEST(each_gap_is_known_when_the_ring_fills_again_while_it_is_read)
{
    struct ring ring = start();
    uint64_t lasts[3];
    for (size_t i = 0; i < COUNT_OF(lasts); i++) {
        lasts[i] = overflow();
        assert_int_equal(read_to_gap(&ring, RING_SIZE / RECORD_SIZE / 4), -1);
    }
    for (size_t i = 0; i < COUNT_OF(lasts); i++)
        assert_int_equal(read_to_gap(&ring, SIZE_MAX), lasts[i]);
    assert_int_equal(read_to_gap(&ring, SIZE_MAX), -1);
}

TEST(a_large_sample_that_found_no_room_is_no_gap_among_small_records)
{
    struct ring ring = start();
    while (write_record(LARGE_RECORD_SIZE))
        continue;
    assert_true(write_record(RECORD_SIZE));
    assert_int_equal(read_to_gap(&ring, SIZE_MAX), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_ring_that_is_read_in_time_has_no_gap),
        cmocka_unit_test(a_gap_is_known_before_the_kernel_tells_of_it),
        cmocka_unit_test(each_gap_is_known_when_the_ring_fills_again_while_it_is_read),
        cmocka_unit_test(a_large_sample_that_found_no_room_is_no_gap_among_small_records),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
