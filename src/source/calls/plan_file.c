#include "source/calls/plan_file.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/file.h"

struct code_range plan_file_span(Elf *elf)
{
    uint64_t low = PLAN_MAX_ADDRESS, high = 0;
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (segment.p_vaddr >= PLAN_MAX_ADDRESS ||
            MAX(segment.p_memsz, segment.p_filesz) >= PLAN_MAX_ADDRESS - segment.p_vaddr)
            return (struct code_range){0};
        low = MIN(low, segment.p_vaddr);
        high = MAX(high, segment.p_vaddr + segment.p_memsz);
    }
    return (struct code_range){low, high > low ? high - low : 0};
}

static struct plan_table put_table(struct buffer *file, void *items, size_t count, size_t item_size)
{
    while (file->count % sizeof(uint64_t))
        vec_push(file, 0);
    struct plan_table table = {(uint32_t)file->count, (uint32_t)count};
    buffer_bytes(file, items, count * item_size);
    free(items);
    return table;
}

#define take_table(file, vec) put_table(file, (vec)->items, (vec)->count, sizeof *(vec)->items)

static int seal(const struct buffer *file)
{
    int fd = memfd_create(PLAN_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 &&
        (file_write_all(fd, file->items, file->count) < 0 ||
         fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) < 0))
        file_close(&fd);
    return fd;
}

int plan_file_write(struct plan_draft *draft, const struct module *module, Elf *elf, uint32_t *size)
{
    struct buffer *file = &draft->code;
    struct code_range span = plan_file_span(elf);
    VEC(struct plan_segment) segments = {0};
    vec_each (segment, &module->segments)
        vec_push(&segments,
                 (struct plan_segment){(uint32_t)segment->address, (uint32_t)segment->size});
    struct plan_header header = {.magic = PLAN_MAGIC,
                                 .file_size = module->file_size,
                                 .file_time = module->file_time.tv_sec,
                                 .file_nsec = module->file_time.tv_nsec,
                                 .low = (uint32_t)span.start,
                                 .high = (uint32_t)(span.start + span.size)};
    header.segments = take_table(file, &segments);
    header.patches = take_table(file, &draft->patches);
    header.fixups = take_table(file, &draft->fixups);
    header.origins = take_table(file, &draft->origins);
    header.islands = take_table(file, &draft->islands);
    header.instrumented = take_table(file, &draft->instrumented);
    *size = header.size = (uint32_t)file->count;
    memcpy(file->items, &header, sizeof header);
    int fd = file->count < PLAN_MAX_ADDRESS / 2 ? seal(file) : -1;
    vec_free(file);
    *draft = (struct plan_draft){0};
    return fd;
}
