#include "input/perf_data/binaries.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "code/process/module_cache.h"
#include "code/runtimes/jit/perf_map.h"

#define DELETED " (deleted)"
#define VDSO "[vdso]"
#define MAX_LISTED 4
#define LARGEST_PAGE (64 * KIB)

enum outcome { FOUND, MISSING, OTHER_BUILD, UNPROVEN, OUTCOME_COUNT };

struct binary {
    struct module *module;
    enum outcome outcome;
    bool has_id, is_used;
};

struct binaries {
    struct header *header;
    struct intern keys;
    VEC(struct binary) by_key;
    struct map keys_by_module;
    struct module_cache *local; /* For this machine's vdso. */
    struct module *anonymous;
    struct map generated; /* By pid. */
    struct utsname system;
    struct stat recording;
};

/* What the recording says of a file. */
struct wanted {
    const char *path;
    struct listed_build build;
    uint64_t inode;
};

struct binaries *binaries_new(struct header *header)
{
    /* A system-wide recording can name thousands of files, and each is held open. */
    file_raise_limit();
    struct binaries *binaries = must_calloc(1, sizeof *binaries);
    binaries->header = header;
    binaries->local = module_cache_new();
    binaries->anonymous = module_new(ANONYMOUS_PATH, -1);
    uname(&binaries->system);
    fstat(fileno(header->input->file), &binaries->recording);
    return binaries;
}

void binaries_free(struct binaries *binaries)
{
    vec_each (binary, &binaries->by_key)
        module_release(binary->module);
    vec_free(&binaries->by_key);
    intern_free(&binaries->keys);
    map_free(&binaries->keys_by_module);
    map_each (entry, &binaries->generated)
        module_release(entry->pointer);
    map_free(&binaries->generated);
    module_cache_free(binaries->local);
    module_release(binaries->anonymous);
    free(binaries);
}

/* Takes the path. */
static int open_path(char *path)
{
    int fd = file_open_regular(path);
    free(path);
    return fd;
}

/* The link is to a folder of entries, or before perf 4.8 to the file itself. */
static int open_in_cache(const char *root, const char *folder, const struct build_id *id,
                         const char *entry)
{
    if (!root)
        return -1;
    char *link = must_format("%s%s/.build-id/%.2s/%s", root, folder, id->text, id->text + 2);
    int fd = open_path(must_format("%s/%s", link, entry));
    fd = fd < 0 ? file_open_regular(link) : fd;
    free(link);
    return fd;
}

int build_id_cache_open(const struct input *input, const struct build_id *id, const char *entry)
{
    const char *const places[][2] = {{input->symfs, ""},
                                     {input->symfs, "/.debug"},
                                     {getenv("PERF_BUILDID_DIR"), ""},
                                     {getenv("HOME"), "/.debug"}};
    int fd = -1;
    for (size_t i = 0; i < COUNT_OF(places) && fd < 0 && id->text[0]; i++)
        fd = open_in_cache(places[i][0], places[i][1], id, entry);
    return fd;
}

int keep_if_built_as(int fd, const struct build_id *id)
{
    char text[BUILD_ID_TEXT_SIZE];
    Elf *elf = elf_open(fd);
    elf_build_id(elf, text);
    elf_end(elf);
    return file_keep_if(fd, text[0] && build_id_matches(id, text));
}

static bool is_this_machine(const struct binaries *binaries)
{
    const struct recording_info *info = &binaries->header->input->info;
    return info->host && strcmp(info->host, binaries->system.nodename) == 0 && info->kernel &&
           strcmp(info->kernel, binaries->system.release) == 0;
}

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

/* A rebuilt file often gets its old inode back, so its age counts as well. On an overlay, the inode
 * of a mapping need not be the one that stat() gives. */
static bool seems_unchanged(const struct binaries *binaries, int fd, uint64_t inode)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &system) < 0 ||
        (S_ISREG(binaries->recording.st_mode) &&
         is_later(status.st_mtim, binaries->recording.st_mtim)))
        return false;
    return status.st_ino == inode ||
           (is_this_machine(binaries) && (!inode || system.f_type == OVERLAYFS_SUPER_MAGIC));
}

static int open_by_id(const struct binaries *binaries, const struct wanted *wanted,
                      enum outcome *outcome)
{
    const struct input *input = binaries->header->input;
    const struct build_id *id = &wanted->build.id;
    const char *path = wanted->path;
    int candidates[] = {
        input->symfs ? open_path(must_format("%s/%s", input->symfs, path)) : -1,
        input->symfs ? open_path(must_format("%s/%s", input->symfs, path_base(path))) : -1,
        path[0] == '/' ? file_open_regular(path) : -1,
        build_id_cache_open(input, id, strcmp(path, VDSO) == 0 ? "vdso" : "elf"),
    };
    int fd = -1;
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        if (candidates[i] >= 0 && fd >= 0) {
            close(candidates[i]);
        } else if (candidates[i] >= 0) {
            fd = keep_if_built_as(candidates[i], id);
            *outcome = fd < 0 ? OTHER_BUILD : FOUND;
        }
    }
    return fd;
}

static int open_by_path(const struct binaries *binaries, const struct wanted *wanted,
                        enum outcome *outcome)
{
    const char *symfs = binaries->header->input->symfs;
    int fd = symfs ? open_path(must_format("%s/%s", symfs, wanted->path)) : -1;
    if (fd < 0 && wanted->path[0] == '/') {
        fd = file_open_regular(wanted->path);
        /* A trace cannot be followed through the wrong code, so it is its own proof. */
        bool needs_proof = !binaries->header->has_intel_pt || wanted->inode;
        if (fd >= 0 && needs_proof && !seems_unchanged(binaries, fd, wanted->inode)) {
            close(fd);
            *outcome = UNPROVEN;
            return -1;
        }
    }
    *outcome = fd < 0 ? MISSING : FOUND;
    return fd;
}

/* With no build id, a bare name could be another file's. The mapping must at least be of its code.
 */
static struct module *find_by_name(const struct binaries *binaries, const struct wanted *wanted,
                                   const struct mapped_file *file)
{
    const char *symfs = binaries->header->input->symfs;
    struct module *module = module_new(
        wanted->path, symfs ? open_path(must_format("%s/%s", symfs, path_base(wanted->path))) : -1);
    vec_each (text, &module->segments)
        if (minus(text->file_offset, file->file_offset) < LARGEST_PAGE &&
            file->file_offset < text->file_offset + text->size &&
            file->file_offset + file->size < text->file_offset + text->size + LARGEST_PAGE)
            return module;
    module_release(module);
    return NULL;
}

/* This machine's, if it is the same. */
static struct module *own_vdso(struct binaries *binaries, const struct wanted *wanted,
                               const struct mapped_file *file)
{
    struct mapped_file no_file = {.path = VDSO, .start = file->start};
    struct module *own = module_cache_get(binaries->local, 0, &no_file);
    bool is_same = wanted->build.id.text[0] ? build_id_matches(&wanted->build.id, own->build_id)
                                            : is_this_machine(binaries);
    return is_same && own->fd >= 0 ? module_retain(own) : NULL;
}

static struct binary find(struct binaries *binaries, const struct wanted *wanted,
                          const struct mapped_file *file)
{
    bool has_id = wanted->build.id.text[0] && !wanted->build.is_ambiguous;
    struct binary binary = {.outcome = MISSING, .has_id = has_id};
    if (strcmp(wanted->path, VDSO) == 0 && (binary.module = own_vdso(binaries, wanted, file))) {
        binary.outcome = FOUND;
        return binary;
    }
    int fd = (has_id ? open_by_id : open_by_path)(binaries, wanted, &binary.outcome);
    if (fd < 0 && !has_id && (binary.module = find_by_name(binaries, wanted, file))) {
        binary.outcome = FOUND;
        return binary;
    }
    binary.module = module_new(wanted->path, fd);
    if (fd < 0 && has_id)
        memcpy(binary.module->build_id, wanted->build.id.text, sizeof wanted->build.id.text);
    return binary;
}

/* Takes the path. */
static struct module *open_perf_map(char *path)
{
    struct module *module = perf_map_module(path);
    free(path);
    return module;
}

/* A pid means nothing on another machine, so there only --symfs can supply a JIT's names. */
static struct module *generated_code(struct binaries *binaries, pid_t pid)
{
    struct module *module = map_pointer(&binaries->generated, (uint32_t)pid);
    if (module)
        return module;
    const char *symfs = binaries->header->input->symfs;
    module = symfs ? open_perf_map(must_format("%s/tmp/perf-%d.map", symfs, pid)) : NULL;
    if (!module && is_this_machine(binaries))
        module = open_perf_map(must_format("/tmp/perf-%d.map", pid));
    module = module ?: module_retain(binaries->anonymous);
    map_set_pointer(&binaries->generated, (uint32_t)pid, module);
    return module;
}

struct module *binaries_get(struct binaries *binaries, const struct perf_record *mapping)
{
    const struct mapped_file *file = &mapping->file;
    if (mapping_is_anonymous(file))
        return generated_code(binaries, mapping->pid);
    struct wanted wanted = {.build.id = build_id_from(mapping->build_id), .inode = file->inode};
    char *text = must_format("%s %" PRIu64 " %s", wanted.build.id.text, file->inode, file->path);
    uint32_t key = intern_text(&binaries->keys, text);
    free(text);
    struct binary *binary = vec_at(&binaries->by_key, key);
    if (!binary->module) {
        char *path = must_strdup(file->path);
        if (!wanted.build.id.text[0])
            wanted.build = build_ids_find(&binaries->header->build_ids, path);
        if (path_has_suffix(path, DELETED))
            path[strlen(path) - strlen(DELETED)] = '\0';
        wanted.path = path;
        *binary = find(binaries, &wanted, file);
        map_set_number(&binaries->keys_by_module, (uintptr_t)binary->module, key);
        free(path);
    }
    /* A JIT also names the code in a file that is no ELF file, such as .NET's precompiled code. */
    struct module *generated = binary->module->fd >= 0 && !binary->module->machine
                                   ? generated_code(binaries, mapping->pid)
                                   : NULL;
    return generated && generated->is_generated ? generated : binary->module;
}

bool binaries_verify(struct binaries *binaries, const struct module *module)
{
    size_t key = map_number(&binaries->keys_by_module, (uintptr_t)module);
    if (!key)
        return true;
    struct binary *binary = &binaries->by_key.items[key];
    binary->is_used = true;
    /* In a pipe, perf inject gives an id only just before the first sample that needs it. */
    struct listed_build late = build_ids_find(&binaries->header->build_ids, module->path);
    if (binary->outcome == FOUND && !binary->has_id && late.id.text[0] && !late.is_ambiguous &&
        !build_id_matches(&late.id, module->build_id))
        binary->outcome = OTHER_BUILD;
    return binary->outcome == FOUND;
}

void binaries_warn(const struct binaries *binaries)
{
    static const char *const texts[OUTCOME_COUNT][2] = {
        [MISSING] = {"cannot find", "give --symfs a folder that holds the recorded files"},
        [OTHER_BUILD] = {"the build id is not the recorded one in",
                         "give --symfs a folder that holds the recorded build"},
        [UNPROVEN] = {"the recording has no build id for, and may not have been made with, this "
                      "machine's",
                      "if the files are the same, say so with --symfs /"},
    };
    for (enum outcome outcome = MISSING; outcome < OUTCOME_COUNT; outcome++) {
        struct buffer list = {0};
        size_t count = 0;
        vec_each (binary, &binaries->by_key) {
            if (binary->is_used && binary->outcome == outcome && count++ < MAX_LISTED) {
                buffer_bytes(&list, ", ", count > 1 ? 2 : 0);
                buffer_bytes(&list, binary->module->path, strnlen(binary->module->path, 160));
            }
        }
        buffer_string(&list, "");
        char more[48] = "";
        if (count > MAX_LISTED)
            snprintf(more, sizeof more, " and %zu more", count - MAX_LISTED);
        if (count)
            input_warn(binaries->header->input, "%s %s%s, so frames there are module+offset; %s",
                       texts[outcome][0], (const char *)list.items, more, texts[outcome][1]);
        vec_free(&list);
    }
}
