#include "source/intel_pt/live_code.h"

#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include "base/map.h"
#include "base/units.h"
#include "code/runtimes/runtime.h"
#include "code/symbols/kernel_symbols.h"

#define KCORE "/proc/kcore"

/* Functions that are nearer than this are copied as one stretch. */
#define KERNEL_GAP (64 * KIB)

/* A JIT reserves far more than it fills. These are for each process. */
#define MAX_GENERATED_SCAN (512 * MIB)
#define MAX_GENERATED_CODE (64 * MIB)
#define GENERATED_STEP (64 * KIB)
#define FUNCTION_ALIGNMENT 16

bool live_code_has_kernel(void)
{
    int fd = open(KCORE, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && close(fd) == 0 && !kernel_symbols_hidden();
}

static void copy_kernel(struct pt_capture *capture, uint32_t index, Elf *core, int fd,
                        uint64_t start, uint64_t end)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(core, i, &segment); i++) {
        if (segment.p_type != PT_LOAD || start - segment.p_vaddr >= segment.p_filesz)
            continue;
        uint64_t skipped = start - segment.p_vaddr;
        size_t size = MIN(end - start, segment.p_filesz - skipped);
        uint8_t *bytes = must_calloc(size + 1, 1);
        ssize_t got = pread(fd, bytes, size, (off_t)(segment.p_offset + skipped));
        if (got > 0) {
            pt_binary_add_code(&capture->binaries.items[index], start, bytes, (size_t)got);
            vec_push(&capture->mappings, (struct pt_mapping){PT_EVERY_PROCESS, 0, start,
                                                             start + (uint64_t)got, 0, index});
        }
        free(bytes);
        return;
    }
}

void live_code_add_kernel(struct pt_capture *capture, struct module *kernel)
{
    int fd = open(KCORE, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    elf_version(EV_CURRENT);
    Elf *core = elf_begin(fd, ELF_C_READ, NULL);
    uint32_t index = pt_capture_binary(capture, kernel);
    const struct symbols *symbols = module_symbols(kernel);
    for (size_t i = 0; core && i < symbols->named.count;) {
        const struct symbol *named = symbols->named.items;
        uint64_t start = named[i].start, end = start;
        for (; i < symbols->named.count && named[i].start <= end + KERNEL_GAP; i++)
            end = MAX(end, named[i].start + named[i].size);
        copy_kernel(capture, index, core, fd, start, end);
    }
    elf_end(core);
    close(fd);
}

static bool is_blank(const uint8_t *bytes, size_t size)
{
    return !bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0;
}

static void name_code(struct runtime *runtime, const struct pt_code *code, uint64_t time_ns,
                      struct symbols *symbols)
{
    for (uint64_t at = code->address; at < code->address + code->size;) {
        struct runtime_function found = runtime_name(runtime, at, time_ns);
        if (found.name)
            symbols_add(symbols, found.name, strlen(found.name), found.start, found.size, 0);
        at = MAX(at + 1,
                 found.name ? found.start + found.size : (at | (FUNCTION_ALIGNMENT - 1)) + 1);
        free(found.name);
    }
}

static void copy_generated(struct pt_capture *capture, uint32_t index)
{
    struct pt_binary *binary = &capture->binaries.items[index];
    /* Mappings overlap, so each step is copied once, by its number. */
    struct map seen = {0};
    uint8_t *bytes = must_calloc(GENERATED_STEP, 1);
    uint64_t scanned = 0, kept = 0, page = (uint64_t)getpagesize();
    vec_each (mapping, &capture->mappings) {
        for (uint64_t at = mapping->start, size;
             mapping->binary == index && at < mapping->end && scanned < MAX_GENERATED_SCAN &&
             kept < MAX_GENERATED_CODE;
             at += MAX(size, page)) {
            for (size = 0; size < MIN(GENERATED_STEP, mapping->end - at) &&
                           !map_number(&seen, (at + size) / page);
                 size += page)
                map_set_number(&seen, (at + size) / page, 1);
            scanned += size;
            ssize_t got = size ? procfs_read_memory(mapping->pid, at, bytes, size) : 0;
            if (got > 0 && !is_blank(bytes, (size_t)got)) {
                pt_binary_add_code(binary, at - mapping->bias, bytes, (size_t)got);
                kept += (uint64_t)got;
            }
        }
    }
    free(bytes);
    map_free(&seen);
}

static int by_address(const void *left, const void *right)
{
    return ORDER(((const struct pt_code *)left)->address, ((const struct pt_code *)right)->address);
}

/* A JIT's names depend on the time, so the binary gets a module with those of the trace's end. */
static void fix_names(struct pt_binary *binary, uint64_t time_ns)
{
    struct module *named = module_new_generated(binary->module->runtime->type->module_path);
    runtime_refresh(binary->module->runtime);
    vec_sort(&binary->code, by_address);
    vec_each (code, &binary->code)
        name_code(binary->module->runtime, code, time_ns, named->symbols);
    symbols_finish(named->symbols);
    module_release(binary->module);
    binary->module = named;
}

void live_code_add_generated(struct pt_capture *capture)
{
    for (uint32_t i = 0; i < capture->binaries.count; i++) {
        struct pt_binary *binary = &capture->binaries.items[i];
        if (!binary->module->runtime)
            continue;
        copy_generated(capture, i);
        fix_names(binary, capture->span.end_ns);
    }
}
