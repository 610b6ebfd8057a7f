#include "base/map.h"

#include "unit.h"

enum { KEYS = 600 };

/* `keys` limits how many are in play: few keep the table small, so that probes wrap around it. */
static void compare_with_array(uint64_t stride, size_t keys)
{
    uintptr_t model[KEYS] = {0};
    struct map map = {0};
    uint64_t seed = stride;
    for (uintptr_t step = 1; step <= 3000; step++) {
        size_t changed = random_below(&seed, keys), count = 0;
        model[changed] = random_below(&seed, 5) < 2 ? 0 : step;
        if (model[changed])
            map_set_number(&map, changed * stride, step);
        else
            map_remove(&map, changed * stride);
        for (size_t i = 0; i < keys; i++) {
            assert_int_equal(map_number(&map, i * stride), model[i]);
            count += model[i] != 0;
        }
        assert_int_equal(map.count, count);
        map_each (entry, &map) {
            assert_int_equal(entry->number, model[entry->key / stride]);
            count--;
        }
        assert_int_equal(count, 0);
    }
    map_free(&map);
}

TEST(agrees_with_an_array_through_sets_and_removals)
{
    compare_with_array(1, KEYS);
    compare_with_array(4096, KEYS);
    compare_with_array(UINT64_C(1) << 32, KEYS);
    for (uint64_t stride = 1; stride < 40; stride++)
        compare_with_array(stride, 8);
}

TEST(a_freed_map_is_empty_and_usable)
{
    struct map map = {0};
    map_set_pointer(&map, UINT64_MAX, &map);
    assert_ptr_equal(map_pointer(&map, UINT64_MAX), &map);
    map_free(&map);
    map_remove(&map, UINT64_MAX);
    assert_null(map_pointer(&map, UINT64_MAX));
    assert_int_equal(map.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_with_an_array_through_sets_and_removals),
        cmocka_unit_test(a_freed_map_is_empty_and_usable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
