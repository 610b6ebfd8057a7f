#include "input/lines.h"

#include "base/buffer.h"
#include "base/file.h"
#include "code/elf/debug_file.h"
#include "code/elf/debug_lines.h"
#include "code/elf/elf_file.h"
#include "code/runtimes/go/go_file.h"
#include "code/symbols/demangle.h"
#include "code/symbols/symbols.h"
#include "input/perf_data/binaries.h"

#define MAX_LISTED 4

struct module_lines {
    bool is_sought;
    struct debug_lines *debug; /* NULL if there is none. */
    struct map first_steps;    /* By address. */
};

/* The frames at an address are a run of these. */
struct step {
    uint32_t function; /* Zero for the one that the recording gives. */
    uint32_t line;
    bool is_last;
};

struct lines {
    struct input *input;
    VEC(struct module_lines) modules; /* By id. */
    VEC(struct step) steps;           /* The first is not used. */
};

/* Takes the descriptor, of a file that is known to be the recorded build. */
static struct debug_lines *open_own_or_separate(int fd, const char *path)
{
    Elf *elf = elf_open(fd);
    bool has_own = elf && (elf_section(elf, ".debug_info", &(GElf_Shdr){0}) ||
                           elf_section(elf, ".zdebug_info", &(GElf_Shdr){0}) || go_file_is_go(elf));
    int separate = elf && !has_own ? debug_file_open(elf, path, NULL) : -1;
    elf_end(elf);
    fd = file_keep_if(fd, has_own);
    return debug_lines_open(has_own ? fd : separate);
}

/* Takes the path. With an empty id, any build will do. */
static struct debug_lines *open_at(char *path, const struct build_id *id)
{
    int fd = file_open_regular(path);
    struct debug_lines *debug =
        open_own_or_separate(id->text[0] ? keep_if_built_as(fd, id) : fd, path);
    free(path);
    return debug;
}

/* Wrong lines are worse than none, so a file with no build id is used only under --symfs. */
static struct debug_lines *open_module(const struct input *input, const struct module_name *module)
{
    struct build_id id = {0};
    if (!module->build_id[strspn(module->build_id, "0123456789abcdef")])
        snprintf(id.text, sizeof id.text, "%s", module->build_id);
    struct debug_lines *debug = NULL;
    if (input->symfs)
        debug = open_at(must_format("%s/%s", input->symfs, module->path), &id);
    if (!debug && input->symfs)
        debug = open_at(must_format("%s/%s", input->symfs, path_base(module->path)), &id);
    if (!id.text[0])
        return debug;
    if (!debug && module->path[0] == '/')
        debug = open_at(must_strdup(module->path), &id);
    debug = debug ?: debug_lines_open(debug_file_open_by_id(id.text));
    return debug
               ?: open_own_or_separate(
                      keep_if_built_as(build_id_cache_open(input, &id, "elf"), &id), module->path);
}

/* A package from another build does no harm, since each unit is found by its own id. */
static void add_packages(struct debug_lines *debug, const char *symfs, const char *path)
{
    const char *const places[][2] = {{symfs, path}, {symfs, path_base(path)}, {"", path}};
    for (size_t i = symfs ? 0 : 2; i < COUNT_OF(places); i++) {
        char *package = must_format("%s/%s.dwp", places[i][0], places[i][1]);
        debug_lines_add_package(debug, file_open_regular(package));
        free(package);
    }
}

static uint32_t add_line(struct catalog *catalog, const struct debug_frame *frame, bool is_inlined)
{
    if (!frame->file || !frame->line)
        return is_inlined ? catalog_line(catalog, (struct source_line){"", 0, true}) : 0;
    /* A relative folder has been put in front of the name already. */
    bool needs_folder = frame->file[0] != '/' && frame->folder && frame->folder[0] == '/';
    char *path = must_format("%.*s%s%.*s", MAX_NAME_SIZE, needs_folder ? frame->folder : "",
                             needs_folder ? "/" : "", MAX_NAME_SIZE, frame->file);
    uint32_t line = catalog_line(catalog, (struct source_line){path, frame->line, is_inlined});
    free(path);
    return line;
}

static uint32_t add_function(struct catalog *catalog, uint32_t module, const char *symbol)
{
    char *name = shown_name(symbol && *symbol ? symbol : "[inlined]", true);
    uint32_t function = catalog_function(catalog, module, name, 0);
    free(name);
    return function;
}

static size_t add_steps(struct lines *lines, struct function function, uint64_t address)
{
    struct catalog *catalog = lines->input->catalog;
    uint32_t module = function.module;
    struct debug_frame frames[MAX_INLINE_DEPTH];
    size_t count = debug_lines_find(lines->modules.items[module].debug, address, frames);
    size_t first = lines->steps.count;
    if (count > 1 && frames->may_be_recorded &&
        strcmp(frames[count - 1].symbol, function.name) == 0) {
        vec_push(&lines->steps,
                 (struct step){0, add_line(catalog, &frames[count - 1], true), true});
        return first;
    }
    vec_push(&lines->steps, (struct step){.line = count ? add_line(catalog, frames, false) : 0});
    if (count && frames[0].symbol && function.is_nameless)
        vec_last(&lines->steps)->function = add_function(catalog, module, frames[0].symbol);
    for (size_t i = 1; i < count; i++)
        vec_push(&lines->steps,
                 (struct step){.function = add_function(catalog, module, frames[i].symbol),
                               .line = add_line(catalog, &frames[i], true)});
    vec_last(&lines->steps)->is_last = true;
    return first;
}

static uint32_t locate(void *context, uint32_t stack, uint32_t function, uint64_t address)
{
    struct lines *lines = context;
    struct catalog *catalog = lines->input->catalog;
    uint32_t id = catalog->functions.items[function].module;
    const struct module_name *name = &catalog->modules.items[id];
    struct module_lines *module = vec_at(&lines->modules, id);
    /* The kernel's addresses are not those of its file. */
    if (!module->is_sought && id && !name->is_kernel &&
        (module->debug = open_module(lines->input, name)))
        add_packages(module->debug, lines->input->symfs, name->path);
    module->is_sought = true;
    if (!module->debug)
        return catalog_stack(catalog, stack, function);
    size_t first = map_number(&module->first_steps, address);
    if (!first)
        map_set_number(&module->first_steps, address,
                       first = add_steps(lines, catalog->functions.items[function], address));
    for (const struct step *step = &lines->steps.items[first];; step++) {
        stack = catalog_stack_at(catalog, stack, step->function ?: function, step->line);
        if (step->is_last || catalog->stacks.items[stack].depth >= MAX_STACK_DEPTH)
            return stack;
    }
}

void input_want_lines(struct input *input)
{
    input->lines = must_calloc(1, sizeof *input->lines);
    input->lines->input = input;
    vec_push(&input->lines->steps, (struct step){0});
    input->catalog->locator = (struct frame_locator){locate, input->lines};
}

void lines_warn(const struct lines *lines)
{
    struct buffer list = {0};
    size_t count = 0;
    bool lacks_id = false;
    for (size_t id = 0; id < lines->modules.count; id++) {
        const struct module_name *name = &lines->input->catalog->modules.items[id];
        const struct module_lines *module = &lines->modules.items[id];
        if (module->debug && debug_lines_lack_split_units(module->debug))
            input_warn(lines->input,
                       "no inlined calls for some of %.80s: its split DWARF is not here; put its "
                       ".dwp file beside it, or its .dwo files where the compiler left them",
                       path_base(name->path));
        if (!module->is_sought || module->debug || name->is_kernel || name->is_plumbing ||
            name->path[0] != '/')
            continue;
        lacks_id |= !name->build_id[0];
        if (count++ < MAX_LISTED) {
            buffer_bytes(&list, ", ", count > 1 ? 2 : 0);
            buffer_bytes(&list, path_base(name->path), strnlen(path_base(name->path), 80));
        }
    }
    buffer_string(&list, count > MAX_LISTED ? " and more" : "");
    if (count)
        input_warn(lines->input,
                   "no source lines for %s: debug info for the recorded build is not here; build "
                   "with -g, install the debug package, or give --symfs a folder that has it%s",
                   (const char *)list.items,
                   lacks_id ? " (a file with no build id is trusted only under --symfs)" : "");
    vec_free(&list);
}

void lines_free(struct lines *lines)
{
    if (!lines)
        return;
    vec_each (module, &lines->modules) {
        debug_lines_close(module->debug);
        map_free(&module->first_steps);
    }
    vec_free(&lines->modules);
    vec_free(&lines->steps);
    free(lines);
}
