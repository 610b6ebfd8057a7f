#include "code/process/module_cache.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "unit.h"

#define BUDGET (64 * MIB)

TEST(a_cache_drops_symbols_past_its_budget_and_loads_them_again)
{
    struct module_cache *cache = module_cache_new();
    VEC(struct module *) modules = {0};
    int own = file_open_regular("/proc/self/exe");
    enum { COUNT = 8 };
    for (int i = 0; i < COUNT; i++) {
        char path[32];
        struct stat status;
        int fd = memfd_create("program", 0);
        lseek(own, 0, SEEK_SET);
        assert_int_equal(file_copy(own, fd), 0);
        assert_int_equal(fstat(fd, &status), 0);
        snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        struct mapped_file file = {.device = status.st_dev, .inode = status.st_ino, .path = path};
        vec_push(&modules, module_retain(module_cache_get(cache, getpid(), &file)));
        close(fd);
    }
    size_t count = module_symbols(modules.items[0])->named.count;
    assert_int_not_equal(count, 0);
    for (int i = 1; i < COUNT; i++) {
        module_borrow_symbols(modules.items[i]);
        module_return_symbols(modules.items[i]);
        modules.items[i]->symbols_memory = BUDGET / 2; /* As if it were a large program. */
    }
    module_cache_sweep(cache);
    size_t kept = 0;
    for (int i = 1; i < COUNT; i++)
        kept += modules.items[i]->symbols != NULL;
    assert_int_equal(kept, 3); /* Two fit, besides the largest. */
    assert_non_null(modules.items[0]->symbols);
    vec_each (module, &modules) {
        assert_int_equal(module_borrow_symbols(*module)->named.count, count);
        module_return_symbols(*module);
        module_release(*module);
    }
    vec_free(&modules);
    module_cache_free(cache);
    close(own);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_cache_drops_symbols_past_its_budget_and_loads_them_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
