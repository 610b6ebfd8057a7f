#include "base/output_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

static bool matches(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

/* Returns whether the folder is absent, or has only files that match. It may remove those. */
static bool scan_folder(const char *path, const char *const *patterns, bool removes)
{
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT;
    bool all_match = true;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (!matches(patterns, entry->d_name))
            all_match = false;
        else if (removes)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    return all_match;
}

static int check_replaceable(const struct output_folder *folder, struct error *err)
{
    if (scan_folder(folder->final, folder->patterns, false))
        return 0;
    return error_set(err,
                     "cannot write %s: it is a file, or a folder with other files in it; give -o a "
                     "new folder",
                     folder->path);
}

int output_folder_open(struct output_folder *folder, const char *path, const char *const *patterns,
                       struct error *err)
{
    char *final = realpath(path, NULL) ?: must_strdup(path);
    for (size_t size = strlen(final); size > 1 && final[size - 1] == '/';)
        final[--size] = '\0';
    *folder = (struct output_folder){-1, path, final, NULL, patterns};
    char *temporary = must_format("%.*s.rearview-XXXXXX", (int)(path_base(final) - final), final);
    int result = check_replaceable(folder, err);
    if (result == 0 && mkdtemp(temporary)) {
        folder->temporary = must_strdup(temporary);
        folder->fd = open(temporary, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    if (result == 0 && folder->fd < 0)
        result = output_failed(path, err);
    free(temporary);
    if (result < 0)
        output_folder_close(folder);
    return result;
}

FILE *output_folder_create(const struct output_folder *folder, const char *name)
{
    int fd = openat(folder->fd, name, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return NULL;
    output_give_to_sudo_user(fd);
    return fdopen(fd, "w+");
}

int output_folder_publish(struct output_folder *folder, struct error *err)
{
    if (check_replaceable(folder, err) < 0)
        return -1;
    scan_folder(folder->final, folder->patterns, true);
    if (rename(folder->temporary, folder->final) < 0)
        return output_failed(folder->path, err);
    output_give_to_sudo_user(folder->fd);
    free(folder->temporary);
    folder->temporary = NULL;
    return 0;
}

void output_folder_close(struct output_folder *folder)
{
    if (folder->temporary) {
        scan_folder(folder->temporary, (const char *const[]){"*", NULL}, true);
        rmdir(folder->temporary);
    }
    file_close(&folder->fd);
    free(folder->final);
    free(folder->temporary);
    *folder = (struct output_folder){.fd = -1};
}
