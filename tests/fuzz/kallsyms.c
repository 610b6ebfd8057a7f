/* The copy of /proc/kallsyms in perf's build-id cache. */
#include "targets.h"

#include <unistd.h>

#include "input/perf_data/kallsyms_copy.h"

#define TEXT UINT64_C(0xffffffff81000000)

void fuzz_kallsyms(struct cursor input)
{
    int fd = dup(memory_file(input));
    lseek(fd, 0, SEEK_SET);
    struct kallsyms_copy *copy = kallsyms_copy_open(fd, "_text", TEXT);
    for (uint64_t address = TEXT - 64; copy && address < TEXT + 16384; address += 200) {
        struct found_function found = kallsyms_copy_find(copy, address);
        require(!found.name || strlen(found.name) <= MAX_NAME_SIZE);
    }
    kallsyms_copy_free(copy);
}
