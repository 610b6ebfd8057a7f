#include "code/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/units.h"
#include "code/elf/elf_file.h"

#define BLOCK_SIZE (16 * KIB)
#define MAX_EMBEDDED_SIZE (256 * MIB)

struct search {
    char build_id[BUILD_ID_TEXT_SIZE];
    GElf_Word crc;
    const struct root_folder *root;
    int fd;
};

static bool matches(const struct search *search, int fd)
{
    if (search->build_id[0]) {
        char build_id[BUILD_ID_TEXT_SIZE];
        Elf *elf = elf_open(fd);
        elf_build_id(elf, build_id);
        /* A debuglink may name the stripped file itself, in another folder's stead. */
        bool has_symbols = elf_section(elf, ".symtab", &(GElf_Shdr){0});
        elf_end(elf);
        return has_symbols && strcmp(build_id, search->build_id) == 0;
    }
    uint8_t block[BLOCK_SIZE];
    uint32_t crc = 0;
    for (ssize_t size; (size = read(fd, block, sizeof block)) > 0;)
        crc = libdeflate_crc32(crc, block, (size_t)size);
    return crc == search->crc;
}

static void try_in(struct search *search, const struct root_folder *root, const char *path)
{
    int fd = search->fd < 0 ? root_folder_open(root, path, LINK_FOLLOW) : -1;
    if (fd >= 0)
        search->fd = file_keep_if(fd, matches(search, fd));
}

/* Takes the path. */
static void try_path(struct search *search, char *path)
{
    if (search->root && path[0] == '/')
        try_in(search, search->root, path);
    try_in(search, NULL, path);
    free(path);
}

static void try_roots(struct search *search, const char *path, const char *link)
{
    const char *extra = getenv("REARVIEW_DEBUG_DIRS");
    char *roots = must_format("%s:/usr/lib/debug", extra ? extra : ""), *rest = roots;
    for (const char *root; (root = strtok_r(NULL, ":", &rest));) {
        if (search->build_id[0])
            try_path(search, must_format("%s/.build-id/%.2s/%s.debug", root, search->build_id,
                                         search->build_id + 2));
        if (link)
            try_path(search,
                     must_format("%s%.*s%s", root, (int)(path_base(path) - path), path, link));
    }
    free(roots);
}

int debug_file_open_by_id(const char *build_id)
{
    struct search search = {.fd = -1};
    snprintf(search.build_id, sizeof search.build_id, "%s", build_id);
    try_roots(&search, "", NULL);
    return search.fd;
}

int debug_file_open(Elf *elf, const char *path, const struct root_folder *inside)
{
    struct search search = {.root = inside, .fd = -1};
    elf_build_id(elf, search.build_id);
    const char *link = dwelf_elf_gnu_debuglink(elf, &search.crc);
    int folder_size = (int)(path_base(path) - path);
    if (link) {
        try_path(&search, must_format("%.*s%s", folder_size, path, link));
        try_path(&search, must_format("%.*s.debug/%s", folder_size, path, link));
    }
    try_roots(&search, path, link);
    return search.fd;
}

int debug_file_open_embedded(Elf *elf)
{
    struct cursor packed = elf_section_bytes(elf_section(elf, ".gnu_debugdata", &(GElf_Shdr){0}));
    lzma_stream stream = LZMA_STREAM_INIT;
    if (!packed.left || lzma_stream_decoder(&stream, MAX_EMBEDDED_SIZE, 0) != LZMA_OK)
        return -1;
    stream.next_in = packed.at;
    stream.avail_in = packed.left;
    int fd = memfd_create("minidebuginfo", MFD_CLOEXEC);
    lzma_ret status = LZMA_OK;
    while (status == LZMA_OK && stream.total_out < MAX_EMBEDDED_SIZE) {
        uint8_t block[BLOCK_SIZE];
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = lzma_code(&stream, LZMA_FINISH);
        if (file_write_all(fd, block, sizeof block - stream.avail_out) < 0)
            status = LZMA_BUF_ERROR;
    }
    lzma_end(&stream);
    return file_keep_if(fd, status == LZMA_STREAM_END);
}
