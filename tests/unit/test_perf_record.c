/* The records are laid out as structs, following perf_event_open(2). */
#include "source/perf/decode/record.h"

#include <sys/sysmacros.h>

#include "unit.h"

/* bx, sp and ip, in x86-64's perf numbering. */
static const struct perf_event_attr attr = {
    .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                   PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER |
                   PERF_SAMPLE_STACK_USER,
    .sample_regs_user = 1 << 1 | 1 << 7 | 1 << 8,
    .sample_id_all = 1,
};

static const struct sample {
    struct perf_event_header header;
    uint64_t id;
    uint32_t pid, tid;
    uint64_t time, period, nr, ips[2], abi, regs[3], size, data[4], dyn_size;
} sample = {
    .header = {.type = PERF_RECORD_SAMPLE, .size = sizeof sample},
    .id = 5,
    .pid = 10,
    .tid = 11,
    .time = 777,
    .period = 1000,
    .nr = 2,
    .abi = PERF_SAMPLE_REGS_ABI_64,
    .regs = {0xb, 0x7000, 0x401000},
    .size = 32,
    .data = {100, 101, 102, 103},
    .dyn_size = 16,
};

static const struct {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t addr, len, pgoff;
    uint32_t maj, min;
    uint64_t ino, ino_generation;
    uint32_t prot, flags;
    char filename[8];
    uint32_t sample_pid, sample_tid;
    uint64_t time, id;
} mapping = {
    .header = {.type = PERF_RECORD_MMAP2, .size = sizeof mapping},
    .pid = 10,
    .tid = 11,
    .addr = 0x400000,
    .len = 0x2000,
    .pgoff = 0x1000,
    .maj = 254,
    .min = 3,
    .ino = 42,
    .filename = "/bin/sh",
    .time = 778,
    .id = 5,
};

/* From a block of exactly that size, so that a sanitizer sees any read past it. */
static bool parses(const void *bytes, size_t size)
{
    void *copy = memcpy(must_calloc(size, 1), bytes, size);
    struct perf_record record;
    bool result = perf_record_parse(cursor_over(copy, size), &attr, &record);
    free(copy);
    return result;
}

TEST(a_sample_gives_its_registers_and_the_used_part_of_its_stack)
{
    struct perf_record record;
    assert_true(perf_record_parse(cursor_over(&sample, sizeof sample), &attr, &record));
    assert_int_equal(record.id, 5);
    assert_int_equal(record.pid, 10);
    assert_int_equal(record.tid, 11);
    assert_int_equal(record.time_ns, 777);
    assert_int_equal(record.sample.period, 1000);
    assert_int_equal(record.sample.callchain.left, sizeof sample.ips);

    struct regs regs;
    struct stack_copy stack = perf_record_user_state(&record, &attr, &arch_x86_64, &regs);
    assert_int_equal(regs.known, 1 << 3 | 1 << 7 | 1 << 16);
    assert_int_equal(regs.value[3], 0xb);
    assert_int_equal(regs.value[16], 0x401000);
    assert_int_equal(stack.address, 0x7000);
    assert_int_equal(stack.size, 16);
    assert_ptr_equal(stack.bytes, sample.data);
}

TEST(a_mapping_takes_its_time_from_the_trailer)
{
    struct perf_record record;
    assert_true(perf_record_parse(cursor_over(&mapping, sizeof mapping), &attr, &record));
    assert_int_equal(record.time_ns, 778);
    assert_int_equal(record.pid, 10);
    assert_int_equal(record.file.start, 0x400000);
    assert_int_equal(record.file.size, 0x2000);
    assert_int_equal(record.file.file_offset, 0x1000);
    assert_int_equal(record.file.device, makedev(254, 3));
    assert_int_equal(record.file.inode, 42);
    assert_string_equal(record.file.path, "/bin/sh");
}

TEST(a_record_cut_anywhere_is_refused)
{
    for (size_t size = 0; size <= sizeof sample; size++)
        assert_int_equal(parses(&sample, size), size == sizeof sample);
    for (size_t size = 0; size <= sizeof mapping; size++)
        assert_int_equal(parses(&mapping, size), size == sizeof mapping);
}

TEST(lengths_that_overrun_or_wrap_are_refused)
{
    struct sample bad[] = {sample, sample, sample};
    bad[0].nr = (UINT64_C(1) << 61) + 2;
    bad[1].size = UINT64_MAX;
    bad[2].dyn_size = sample.size + 1;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(parses(&bad[i], sizeof bad[i]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_gives_its_registers_and_the_used_part_of_its_stack),
        cmocka_unit_test(a_mapping_takes_its_time_from_the_trailer),
        cmocka_unit_test(a_record_cut_anywhere_is_refused),
        cmocka_unit_test(lengths_that_overrun_or_wrap_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
