#include "input/folder.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "store/spool_folder.h"

bool path_is_collection(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
        return false;
    char *description = must_format("%s/trace.json", path);
    bool is_bundle = access(description, F_OK) == 0;
    free(description);
    return !is_bundle && !spool_is_folder(path);
}

bool path_hides_snapshots(const char *path)
{
    DIR *folder = spool_is_folder(path) ? opendir(path) : NULL;
    const struct dirent *entry = NULL;
    while (folder && (entry = readdir(folder)) && !path_has_suffix(entry->d_name, ".rv"))
        continue;
    bool has_any = entry;
    if (folder)
        closedir(folder);
    return has_any;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int add_folder(const char *folder, struct paths *paths, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return error_set(err, "cannot read the folder %s: %m", folder);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    size_t before = paths->count;
    for (int i = 0; i < count; i++) {
        char *path = must_format("%s%s%s", folder, slash, entries[i]->d_name);
        struct stat status;
        /* Opening a FIFO would wait for ever. */
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
            vec_push(paths, path);
        else
            free(path);
        free(entries[i]);
    }
    free(entries);
    return paths->count > before ? 0 : error_set(err, "the folder %s has no files", folder);
}

int paths_expand(char *const *operands, struct paths *paths, struct error *err)
{
    for (; *operands; operands++) {
        if (!path_is_collection(*operands))
            vec_push(paths, must_strdup(*operands));
        else if (add_folder(*operands, paths, err) < 0)
            return -1;
    }
    return 0;
}
