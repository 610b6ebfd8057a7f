/* Go's table, and after it the inline trees that it refers to. */
#include "targets.h"

#include "code/runtimes/go/go_file.h"

static void look_up(const struct go_file *file, uint64_t pc)
{
    struct go_function function;
    struct debug_frame frames[MAX_INLINE_DEPTH];
    size_t count = go_file_lines(file, pc, frames);
    require(pclntab_find(&file->table, pc, &function) == (count > 0));
    require(!count || (function.start <= pc && pc < function.end));
    for (size_t i = 0; i < count; i++)
        require(strlen(frames[i].symbol) && (!frames[i].file || strlen(frames[i].file)));
}

void fuzz_pclntab(struct cursor input)
{
    struct go_file file = {0};
    if (!pclntab_parse(&file.table, take_part(&input), 0x400000))
        return;
    file.table.funcdata = input;
    for (uint64_t i = 0; i < MIN(file.table.function_count, 16); i++) {
        struct go_function function;
        if (!pclntab_function(&file.table, i, &function))
            continue;
        look_up(&file, function.end - 1);
        struct go_runs runs = pclntab_runs(&file.table, &function, function.inline_indexes);
        for (unsigned run = 0; run < 16 && go_runs_next(&runs); run++)
            look_up(&file, runs.start);
    }
}
