#include "code/runtimes/python/build.h"

#include <stdio.h>
#include <unistd.h>

#include "base/map.h"
#include "base/units.h"

#define OLDEST_MINOR 9
#define FIRST_PUBLISHED_MINOR 13
#define RELEASE_CANDIDATE 0xc
#define PUBLISHED_SIZE 1024
#define LARGEST_LOOP MIB
#define LEAST_COLD_JUMPS 16

/* Up to 3.12 the layout is fixed within a minor version. These are from each one's headers. */
static const struct fixed {
    uint16_t interpreters, gil; /* In _PyRuntime. */
    struct python_layout layout;
    struct python_details details;
} fixed[] = {
    {32,
     352,
     {.interpreter_threads = 8,
      .thread_pthread = 176,
      .thread_frame = 24,
      .frame_size = 112,
      .frame_previous = 24,
      .frame_code = 32,
      .frame_position = 104,
      .code_size = 128,
      .code_name = 112,
      .code_file = 104,
      .code_lines = 120,
      .code_first_line = 40},
     {.text_size = 48, .code_qualified_name = 112, .code_bytecode = 48}},
    {32,
     352,
     {.interpreter_threads = 8,
      .thread_pthread = 176,
      .thread_frame = 24,
      .frame_size = 104,
      .frame_previous = 24,
      .frame_code = 32,
      .frame_position = 96,
      .code_size = 128,
      .code_name = 112,
      .code_file = 104,
      .code_lines = 120,
      .code_first_line = 40},
     {.text_size = 48, .code_qualified_name = 112, .code_bytecode = 48}},
    /* Its thread states keep the parent's thread id after a fork, so that is not used. */
    {40,
     360,
     {.has_cframe = true,
      .interpreter_threads = 16,
      .thread_pthread = 152,
      .thread_frame = 56,
      .cframe_frame = 8,
      .frame_size = 72,
      .frame_previous = 48,
      .frame_code = 32,
      .frame_position = 56,
      .frame_owner = 69,
      .code_size = 184,
      .code_name = 120,
      .code_file = 112,
      .code_lines = 136,
      .code_first_line = 72},
     {.text_size = 48, .code_qualified_name = 128}},
    {40,
     0,
     {.has_cframe = true,
      .interpreter_threads = 72,
      .thread_pthread = 136,
      .thread_frame = 56,
      .frame_size = 72,
      .frame_previous = 8,
      .frame_position = 56,
      .frame_owner = 70,
      .code_size = 192,
      .code_name = 120,
      .code_file = 112,
      .code_lines = 136,
      .code_first_line = 68},
     {.text_size = 40, .code_qualified_name = 128, .thread_tid = 144, .interpreter_gil = 384}},
};

/* From 3.13, _PyRuntime begins with _Py_DebugOffsets, which publishes the layout. These are the
 * places of its own members, and of the groups of them that are in the same order in each version.
 */
static const struct published {
    uint16_t gil, thread, thread_ids, frame, code, text_size;
} published[] = {
    {112, 168, 192, 232, 280, 560},
    {120, 192, 216, 256, 320, 640},
    {120, 192, 240, 320, 384, 736},
};

enum {
    PUBLISHED_FREE_THREADED = 16,
    PUBLISHED_INTERPRETERS = 40,
    PUBLISHED_INTERPRETER_NEXT = 64,
    PUBLISHED_INTERPRETER_THREADS = 72,
};

/* The word that is `index` words after `offset`. Any that is no offset fails the cursor. */
static uint16_t offset_at(struct cursor *start, uint16_t offset, size_t index)
{
    struct cursor in = *start;
    cursor_take(&in, offset + index * sizeof(uint64_t));
    uint64_t value = cursor_u64(&in);
    if (in.failed || value > UINT16_MAX)
        cursor_fail(start);
    return (uint16_t)value;
}

static bool read_published(struct python_build *build, const struct published *at, uint64_t runtime,
                           struct cursor in)
{
    static const char cookie[8] = "xdebugpy";
    if (in.left < sizeof cookie || memcmp(in.at, cookie, sizeof cookie) != 0)
        return false;
    build->has_gil = !offset_at(&in, PUBLISHED_FREE_THREADED, 0);
    build->layout = (struct python_layout){
        .interpreters = runtime + offset_at(&in, PUBLISHED_INTERPRETERS, 0),
        .interpreter_next = offset_at(&in, PUBLISHED_INTERPRETER_NEXT, 0),
        .interpreter_threads = offset_at(&in, PUBLISHED_INTERPRETER_THREADS, 0),
        .thread_frame = offset_at(&in, at->thread, 2),
        .thread_pthread = offset_at(&in, at->thread_ids, 0),
        .frame_previous = offset_at(&in, at->frame, 0),
        .frame_code = offset_at(&in, at->frame, 1),
        .frame_position = offset_at(&in, at->frame, 2),
        .frame_size = offset_at(&in, at->frame, 3),
        .frame_owner = offset_at(&in, at->frame, 4),
        .code_file = offset_at(&in, at->code, 0),
        .code_name = offset_at(&in, at->code, 1),
        .code_lines = offset_at(&in, at->code, 3),
        .code_first_line = offset_at(&in, at->code, 4),
        .code_size = offset_at(&in, at->code, 8),
    };
    build->details = (struct python_details){
        .text_size = offset_at(&in, at->text_size, 0),
        .code_qualified_name = offset_at(&in, at->code, 2),
        .thread_tid = offset_at(&in, at->thread_ids, 1),
        .interpreter_gil = offset_at(&in, at->gil, 0),
    };
    return !in.failed && build->layout.code_size < sizeof(struct python_object) &&
           build->layout.frame_size < sizeof(struct python_object);
}

bool python_build_lay_out(struct python_build *build, unsigned minor, uint64_t runtime,
                          struct cursor start)
{
    if (minor - OLDEST_MINOR < COUNT_OF(fixed)) {
        const struct fixed *row = &fixed[minor - OLDEST_MINOR];
        build->has_gil = true;
        build->layout = row->layout;
        build->layout.interpreters = runtime + row->interpreters;
        build->details = row->details;
        build->details.gil = row->gil ? runtime + row->gil : 0;
    } else if (minor - FIRST_PUBLISHED_MINOR >= COUNT_OF(published) ||
               !read_published(build, &published[minor - FIRST_PUBLISHED_MINOR], runtime, start)) {
        return false;
    }
    build->layout.minor = (uint16_t)minor;
    build->layout.thread_next = 8;
    build->details.object_size = build->has_gil ? 16 : 32;
    build->layout.text_hash = build->details.object_size + 8;
    build->details.text_kind_bit = build->has_gil || minor < 14 ? 2 : 8;
    return true;
}

bool python_build_is_python(Elf *elf)
{
    return elf_exported_symbol(elf, "PyEval_EvalFrameEx", &(GElf_Sym){0});
}

static struct cursor read_variable(Elf *elf, int fd, const GElf_Sym *symbol, void *bytes,
                                   size_t size)
{
    GElf_Phdr load;
    for (int i = 0; gelf_getphdr(elf, i, &load); i++) {
        uint64_t offset = symbol->st_value - load.p_vaddr;
        if (load.p_type != PT_LOAD || offset >= load.p_filesz)
            continue;
        ssize_t got = pread(fd, bytes, size, (off_t)(load.p_offset + offset));
        return cursor_over(bytes, got < 0 ? 0 : (size_t)got);
    }
    return cursor_over(NULL, 0);
}

/* Also puts the version in words. 0 for one whose layout cannot be relied on. */
static unsigned find_minor(Elf *elf, int fd, struct python_build *build)
{
    GElf_Sym symbol;
    unsigned major = 3, minor, level = RELEASE_CANDIDATE;
    if (elf_exported_symbol(elf, "Py_Version", &symbol)) {
        struct cursor in = read_variable(elf, fd, &symbol, &(uint32_t){0}, sizeof(uint32_t));
        uint32_t version = cursor_u32(&in);
        major = version >> 24;
        minor = version >> 16 & 0xff;
        level = version >> 4 & 0xf;
    } else if (elf_exported_symbol(elf, "PyFrame_GetCode", &symbol)) {
        minor = elf_exported_symbol(elf, "Py_NewRef", &symbol) ? 10 : 9;
    } else {
        strcpy(build->version, "Python before 3.9");
        return 0;
    }
    /* Py_TRACE_REFS put two more words at the start of every object, until 3.13. */
    bool has_long_objects = minor < 13 && elf_exported_symbol(elf, "_Py_ForgetReference", &symbol);
    const char *oddity = gelf_getclass(elf) != ELFCLASS64 ? ", 32-bit"
                         : level < RELEASE_CANDIDATE      ? ", alpha or beta"
                         : has_long_objects               ? ", Py_TRACE_REFS"
                                                          : "";
    snprintf(build->version, sizeof build->version, "Python %u.%u%s", major, minor, oddity);
    return major == 3 && !*oddity ? minor : 0;
}

/* Where the C library's struct pthread has the thread's id. */
static uint16_t find_pthread_tid(Elf *elf)
{
    struct cursor names = elf_section_bytes(elf_section(elf, ".dynstr", &(GElf_Shdr){0}));
    bool is_glibc = names.left && memmem(names.at, names.left, "GLIBC_2", strlen("GLIBC_2"));
    if (ARCH_NATIVE->elf_machine == EM_X86_64)
        return is_glibc ? 720 : 48;
    return is_glibc ? 208 : 32;
}

/* GCC splits functions on x86-64 only. A stripped file has no name for the cold part, but it is
 * where most of the conditional jumps out of the loop go. */
static struct code_range find_cold_loop(struct module *module, struct code_range loop)
{
    struct code_range cold = {0};
    if (module->machine != EM_X86_64 || loop.size > LARGEST_LOOP)
        return cold;
    uint8_t *bytes = must_calloc(loop.size, 1);
    struct cursor in = cursor_over(bytes, module_read_code(module, loop.start, bytes, loop.size));
    struct map jumps = {0};
    for (uintptr_t most = LEAST_COLD_JUMPS; in.left; cursor_u8(&in)) {
        struct cursor jump = in;
        if ((cursor_u16(&jump) & 0xf0ff) != 0x800f)
            continue;
        int64_t distance = (int32_t)cursor_u32(&jump);
        uint64_t target = loop.start + (uint64_t)(jump.at - bytes + distance);
        const struct code_range *function =
            target - loop.start < loop.size
                ? NULL
                : cfi_function_at(module_cfi(module, &arch_x86_64), target);
        if (!function)
            continue;
        map_set_number(&jumps, function->start, map_number(&jumps, function->start) + 1);
        if (map_number(&jumps, function->start) > most) {
            most++;
            cold = *function;
        }
    }
    map_free(&jumps);
    free(bytes);
    return cold;
}

struct python_build *python_build_read(struct module *module)
{
    struct python_build *build = must_calloc(1, sizeof *build);
    strcpy(build->version, "this Python");
    Elf *elf = elf_open(module->fd);
    unsigned minor = elf ? find_minor(elf, module->fd, build) : 0;
    GElf_Sym runtime, loop;
    uint8_t start[PUBLISHED_SIZE];
    build->is_known =
        minor && elf_exported_symbol(elf, "_PyRuntime", &runtime) &&
        elf_exported_symbol(elf, "_PyEval_EvalFrameDefault", &loop) &&
        python_build_lay_out(build, minor, runtime.st_value,
                             read_variable(elf, module->fd, &runtime, start, sizeof start));
    if (build->is_known) {
        build->details.pthread_tid = find_pthread_tid(elf);
        build->loop = (struct code_range){loop.st_value, loop.st_size};
        build->cold_loop = find_cold_loop(module, build->loop);
    }
    elf_end(elf);
    return build;
}
