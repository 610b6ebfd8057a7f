/* Decides whether the timer's library can be preloaded into a program without a trace. A loader
 * that cannot use it would print an error or refuse to start, and a program that does not load it
 * would keep our variables in its environment.
 *
 * The recorder asks this of the command, and the library of each program that is executed after it.
 * That can be after vfork(), so nothing here allocates, locks or is a cancellation point. */
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

/* As in the kernel. */
#define PRELOAD_SCRIPT_LINE 256
#define PRELOAD_SCRIPT_DEPTH 4

#define PRELOAD_UNREADABLE "its file cannot be read"
#define PRELOAD_STATIC "it is statically linked"

static inline int preload_open(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static inline bool preload_read(int fd, uint64_t offset, void *bytes, size_t size)
{
    return syscall(SYS_pread64, fd, bytes, size, offset) == (long)size;
}

/* `text` is empty if nothing can be read. */
static inline void preload_read_text(int fd, uint64_t offset, char *text, size_t size)
{
    long length = syscall(SYS_pread64, fd, text, size - 1, offset);
    text[length > 0 ? length : 0] = '\0';
}

/* The first segment of that type. A PT_LOAD one must also hold the address. */
static inline bool preload_segment(int fd, const Elf64_Ehdr *header, uint32_t type,
                                   uint64_t address, Elf64_Phdr *segment)
{
    for (size_t i = 0; i < header->e_phnum; i++)
        if (preload_read(fd, header->e_phoff + i * sizeof *segment, segment, sizeof *segment) &&
            segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return true;
    return false;
}

/* False if the program names no loader, or one that is not there. */
static inline bool preload_find_loader(int fd, const Elf64_Ehdr *header, struct stat *loader)
{
    Elf64_Phdr segment;
    char path[PRELOAD_SCRIPT_LINE];
    if (!preload_segment(fd, header, PT_INTERP, 0, &segment))
        return false;
    preload_read_text(fd, segment.p_offset, path, sizeof path);
    return stat(path, loader) == 0;
}

/* AddressSanitizer refuses to start unless it is the first library, so only the first is read. A
 * program that needs no library, as one in Go may, does not leave our signal to glibc. */
static inline const char *preload_library_refusal(int fd, const Elf64_Ehdr *header)
{
    Elf64_Phdr segment;
    Elf64_Dyn entries[128] = {0};
    uint64_t strings = 0, first = 0;
    char name[32];
    if (!preload_segment(fd, header, PT_DYNAMIC, 0, &segment))
        return PRELOAD_STATIC;
    syscall(SYS_pread64, fd, entries, sizeof entries - sizeof *entries, segment.p_offset);
    for (const Elf64_Dyn *entry = entries; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_STRTAB)
            strings = entry->d_un.d_ptr;
        if (entry->d_tag == DT_NEEDED && !first)
            first = entry->d_un.d_val;
    }
    if (!first || !preload_segment(fd, header, PT_LOAD, strings, &segment))
        return PRELOAD_STATIC;
    preload_read_text(fd, segment.p_offset + (strings - segment.p_vaddr) + first, name,
                      sizeof name);
    return strstr(name, "san.so") || strstr(name, "libclang_rt.") ? "it is built with a sanitizer"
                                                                  : NULL;
}

static inline const char *preload_elf_refusal(int fd, uint64_t loader_device, uint64_t loader_inode)
{
    Elf64_Ehdr header;
    struct stat loader;
    if (!preload_read(fd, 0, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return "it is not a 64-bit program";
    if (!preload_find_loader(fd, &header, &loader))
        return PRELOAD_STATIC;
    if (loader.st_dev != loader_device || loader.st_ino != loader_inode)
        return "it uses another C library than Rearview does";
    return preload_library_refusal(fd, &header);
}

/* Why the library must not be preloaded when this file is executed, as a clause; or NULL. */
static inline const char *preload_refusal(const char *path, uint64_t loader_device,
                                          uint64_t loader_inode)
{
    char line[PRELOAD_SCRIPT_LINE];
    for (int depth = 0; depth <= PRELOAD_SCRIPT_DEPTH; depth++) {
        struct stat file;
        if (stat(path, &file) < 0 || !S_ISREG(file.st_mode))
            break;
        if (file.st_mode & (S_ISUID | S_ISGID) || getuid() != geteuid() || getgid() != getegid() ||
            getxattr(path, "security.capability", NULL, 0) > 0)
            return "it gains privileges as it starts";
        int fd = preload_open(path);
        if (fd < 0)
            break;
        preload_read_text(fd, 0, line, sizeof line);
        bool is_script = line[0] == '#' && line[1] == '!';
        const char *refusal =
            is_script ? NULL : preload_elf_refusal(fd, loader_device, loader_inode);
        syscall(SYS_close, fd);
        if (!is_script)
            return refusal;
        char *interpreter = line + 2 + strspn(line + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        path = interpreter;
    }
    return PRELOAD_UNREADABLE;
}

/* The file that execvp() would run: `name` itself, or `found`. It is empty if there is none. */
static inline const char *preload_search(const char *name, const char *folders,
                                         char found[PATH_MAX])
{
    if (strchr(name, '/'))
        return name;
    for (const char *folder = folders ?: "/bin:/usr/bin", *end;; folder = end + 1) {
        struct stat file;
        end = strchrnul(folder, ':');
        size_t length = (size_t)(end - folder), name_size = strlen(name) + 1;
        if (length + 1 + name_size <= PATH_MAX) {
            memcpy(mempcpy(mempcpy(found, folder, length), "/", length > 0), name, name_size);
            if (access(found, X_OK) == 0 && stat(found, &file) == 0 && S_ISREG(file.st_mode))
                return found;
        }
        if (!*end)
            return "";
    }
}

/* From the text of /proc/self/status: a number that grows with each seccomp filter. */
static inline uint64_t seccomp_level(const char *status)
{
    const char *field = strstr(status, "\nSeccomp_filters:");
    return field ? strtoull(strchr(field, ':') + 1, NULL, 10) : 0;
}
