#include "input/perf_data/kernel.h"

#include <elf.h>
#include <unistd.h>

#include "base/file.h"
#include "code/process/address_space.h"
#include "code/symbols/elf_symbols.h"
#include "code/symbols/kernel_symbols.h"
#include "input/perf_data/binaries.h"
#include "input/perf_data/kallsyms_copy.h"

struct kernel {
    struct header *header;
    struct build_id id;
    char *anchor; /* A symbol, such as _text, whose address the recording gives. */
    uint64_t anchor_address;

    /* Modules and BPF programs. The latter have is_kernel set, and their name as their path. */
    struct address_space extras;

    struct symbols *symbols; /* NULL until they are needed. */
    uint64_t slide;          /* A recorded address, less the one in `symbols`. */
    bool is_running, is_this_boot;
    struct kallsyms_copy *copy; /* Of the running kernel's symbols, or NULL. It is asked first. */
};

struct kernel *kernel_new(struct header *header)
{
    struct kernel *kernel = must_calloc(1, sizeof *kernel);
    kernel->header = header;
    return kernel;
}

void kernel_free(struct kernel *kernel)
{
    address_space_clear(&kernel->extras);
    symbols_free(kernel->symbols);
    kallsyms_copy_free(kernel->copy);
    free(kernel->anchor);
    free(kernel);
}

void kernel_map(struct kernel *kernel, const struct perf_record *record)
{
    const struct mapped_file *file = &record->file;
    bool is_program = record->type == PERF_RECORD_KSYMBOL;
    if (!is_program && strncmp(file->path, KERNEL_PATH, strlen(KERNEL_PATH)) == 0) {
        free(kernel->anchor);
        kernel->anchor = must_strdup(file->path + strlen(KERNEL_PATH));
        kernel->anchor_address = file->file_offset;
        kernel->id = build_id_from(record->build_id);
    } else if (record->is_code) {
        struct module *module = module_new(file->path, -1);
        module->is_kernel = is_program;
        address_space_map(&kernel->extras, (struct mapping){file->start, file->start + file->size,
                                                            file->start, module});
        module_release(module);
    }
}

static struct build_id running_build_id(void)
{
    char notes[4096];
    ssize_t size = file_read_text(notes, sizeof notes, "/sys/kernel/notes");
    for (struct cursor in = cursor_over(notes, size < 0 ? 0 : (size_t)size); in.left;) {
        uint64_t name_size = cursor_u32(&in), id_size = cursor_u32(&in), type = cursor_u32(&in);
        struct cursor name = cursor_take(&in, roundup(name_size, 4));
        struct cursor id = cursor_take(&in, roundup(id_size, 4));
        if (type == NT_GNU_BUILD_ID && strcmp(cursor_string(&name), "GNU") == 0)
            return build_id_from(cursor_take(&id, id_size));
    }
    return (struct build_id){0};
}

/* Takes the symbols. Without the anchor, there is no telling where they lay. */
static bool adopt(struct kernel *kernel, struct symbols *symbols)
{
    vec_each (symbol, &symbols->named) {
        if (strcmp(symbol_name(symbols, symbol), kernel->anchor) == 0) {
            kernel->symbols = symbols;
            kernel->slide = kernel->anchor_address - symbol->start;
            return true;
        }
    }
    symbols_free(symbols);
    return false;
}

static bool load_running(struct kernel *kernel)
{
    uint64_t address = build_id_matches(&kernel->id, running_build_id().text)
                           ? kallsyms_running_address(kernel->anchor)
                           : 0;
    if (!address)
        return false;
    kernel->is_running = true;
    kernel->slide = kernel->anchor_address - address;
    kernel->is_this_boot = !kernel->slide;
    int fd = build_id_cache_open(kernel->header->input, &kernel->id, "kallsyms");
    kernel->copy = kallsyms_copy_open(fd, kernel->anchor, address);
    return true;
}

static bool load_cached(struct kernel *kernel)
{
    int fd = build_id_cache_open(kernel->header->input, &kernel->id, "kallsyms");
    if (fd < 0)
        return false;
    char *path = must_format("/proc/self/fd/%d", fd);
    bool is_loaded = adopt(kernel, kernel_symbols_load(path));
    free(path);
    close(fd);
    return is_loaded;
}

/* Takes the descriptor. */
static bool load_image(struct kernel *kernel, int fd, const char *path)
{
    fd = keep_if_built_as(fd, &kernel->id);
    if (fd < 0)
        return false;
    struct module *image = module_new(path, fd);
    bool is_loaded = adopt(kernel, elf_symbols_load(fd, module_debug_fd(image)));
    module_release(image);
    return is_loaded;
}

static bool load_image_under(struct kernel *kernel, const char *root)
{
    const char *release = kernel->header->input->info.kernel ?: "";
    char *paths[] = {
        must_format("%s/vmlinux", root),
        must_format("%s/boot/vmlinux-%s", root, release),
        must_format("%s/usr/lib/debug/boot/vmlinux-%s", root, release),
        must_format("%s/usr/lib/debug/lib/modules/%s/vmlinux", root, release),
        must_format("%s/lib/modules/%s/build/vmlinux", root, release),
    };
    bool is_loaded = false;
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        is_loaded = is_loaded || load_image(kernel, file_open_regular(paths[i]), paths[i]);
        free(paths[i]);
    }
    return is_loaded;
}

static void load_symbols(struct kernel *kernel)
{
    struct input *input = kernel->header->input;
    if (!kernel->id.text[0])
        kernel->id = build_ids_find(&kernel->header->build_ids, KERNEL_PATH).id;
    if (!kernel->id.text[0])
        input_warn(input, "the kernel's functions have no names, because the recording does not "
                          "give its build id; record to a file, or with --buildid-mmap");
    else if (!kernel->anchor_address)
        input_warn(input, "the kernel's functions have no names, because its addresses were hidden "
                          "from perf; record as root");
    else if (!load_running(kernel) && !load_cached(kernel) &&
             !load_image(kernel, build_id_cache_open(input, &kernel->id, "elf"), "vmlinux") &&
             !(input->symfs && load_image_under(kernel, input->symfs)) &&
             !load_image_under(kernel, ""))
        input_warn(input,
                   "the kernel's functions have no names, because none were found for build id %s; "
                   "give --symfs a folder that holds its vmlinux",
                   kernel->id.text);
    if (!kernel->symbols && !kernel->is_running)
        kernel->symbols = must_calloc(1, sizeof *kernel->symbols);
}

static struct found_function function_at(struct kernel *kernel, uint64_t address)
{
    struct found_function found =
        kernel->copy ? kallsyms_copy_find(kernel->copy, address) : (struct found_function){0};
    if (found.name)
        return found;
    kernel->symbols = kernel->symbols ?: kernel_symbols_load("/proc/kallsyms");
    return symbols_find(kernel->symbols, address);
}

/* Whether the running kernel has that module at that address. perf writes "[name]" or a path. */
static bool is_still_loaded(const struct mapping *mapping)
{
    const char *base = path_base(mapping->module->path);
    base += *base == '[';
    char *name = must_format("%.*s", (int)strcspn(base, ".]"), base), text[32];
    for (char *at = name; (at = strchr(at, '-'));)
        *at = '_';
    bool is_read = file_read_text(text, sizeof text, "/sys/module/%s/sections/.text", name) > 0;
    free(name);
    return is_read && strtoull(text, NULL, 16) == mapping->bias;
}

struct kernel_place kernel_find(struct kernel *kernel, uint64_t address)
{
    if (!kernel->symbols && !kernel->is_running)
        load_symbols(kernel);
    const struct mapping *extra = address_space_find(&kernel->extras, address);
    if (!extra) {
        address -= kernel->slide;
        return (struct kernel_place){"[kernel]", kernel->id.text, address,
                                     function_at(kernel, address)};
    }
    const char *path = extra->module->path;
    uint64_t offset = address - extra->bias;
    if (extra->module->is_kernel)
        return (struct kernel_place){"[kernel]", kernel->id.text, offset, {0, path}};
    struct found_function function = function_at(kernel, address);
    if (kernel->is_this_boot && function.start >= extra->bias && is_still_loaded(extra))
        return (struct kernel_place){
            path, "", offset, {function.start - extra->bias, function.name}};
    return (struct kernel_place){path, "", offset, {offset, ""}};
}
