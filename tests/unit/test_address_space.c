#include "code/process/address_space.h"

#include "unit.h"

enum { ADDRESSES = 64, MODULES = 3 };

static void assert_matches(const struct address_space *space, const struct mapping *model)
{
    for (uint64_t address = 0; address < ADDRESSES; address++) {
        const struct mapping *found = address_space_find(space, address);
        assert_ptr_equal(found ? found->module : NULL, model[address].module);
        assert_int_equal(found ? found->bias : 0, model[address].bias);
    }
    assert_null(address_space_find(space, ADDRESSES));
}

TEST(the_latest_mapping_of_each_address_wins)
{
    struct module *modules[MODULES];
    for (size_t i = 0; i < MODULES; i++)
        modules[i] = module_new("module", -1);
    uint64_t seed = 1;
    for (unsigned round = 0; round < 100; round++) {
        struct mapping model[ADDRESSES] = {0};
        struct address_space space = {0}, copy = {0};
        for (unsigned step = 0; step < 20; step++) {
            struct mapping mapping = {.start = random_below(&seed, ADDRESSES - 16)};
            mapping.end = mapping.start + random_below(&seed, 17);
            mapping.bias = random_below(&seed, 2);
            mapping.module = modules[random_below(&seed, MODULES)];
            address_space_map(&space, mapping);
            for (uint64_t address = mapping.start; address < mapping.end; address++)
                model[address] = mapping;
            assert_matches(&space, model);
        }
        address_space_copy(&copy, &space);
        address_space_clear(&space);
        assert_matches(&copy, model);
        address_space_clear(&copy);
    }
    for (size_t i = 0; i < MODULES; i++) {
        assert_int_equal(modules[i]->references, 1);
        module_release(modules[i]);
    }
}

TEST(neighbouring_mappings_of_generated_code_become_one)
{
    struct module *module = module_new("[anonymous]", -1);
    struct address_space space = {0};
    for (uint64_t page = 0; page < 100; page++) {
        uint64_t start = page * 37 % 100 * 4096;
        address_space_map(&space,
                          (struct mapping){.start = start, .end = start + 4096, .module = module});
    }
    assert_int_equal(space.count, 1);
    address_space_clear(&space);
    module_release(module);
}

TEST(scattered_generated_code_takes_bounded_room_and_hides_no_file)
{
    struct module *generated = module_new("[anonymous]", -1), *file = module_new("libfoo.so", -1);
    struct address_space space = {0};
    const uint64_t page = 4096, file_start = 10001 * page;
    address_space_map(&space, (struct mapping){file_start, file_start + page, file_start, file});
    for (uint64_t i = 0; i < 10000; i++) {
        uint64_t start = i * 7919 % 10000 * 2 * page;
        address_space_map(&space, (struct mapping){start, start + page, 0, generated});
    }
    assert_in_range(space.count, 1, 1000);
    assert_ptr_equal(address_space_find(&space, file_start)->module, file);
    for (uint64_t i = 0; i < 10000; i++)
        assert_ptr_equal(address_space_find(&space, i * 2 * page)->module, generated);
    address_space_clear(&space);
    module_release(generated);
    module_release(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_latest_mapping_of_each_address_wins),
        cmocka_unit_test(neighbouring_mappings_of_generated_code_become_one),
        cmocka_unit_test(scattered_generated_code_takes_bounded_room_and_hides_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
