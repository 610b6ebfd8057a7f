#include "source/perf/events/name_list.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"

#define MOST_HINTS 3

void name_list_add_folder(struct name_list *names, int at_fd, const char *path, const char *pattern)
{
    struct dirent **entries;
    int count = scandirat(at_fd, path, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (*name != '.' && fnmatch(pattern, name, FNM_EXTMATCH) == 0)
            vec_push(names, must_strdup(name));
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

struct name_hint name_hint(const char *name, const struct name_list *names, const char *otherwise)
{
    const char *nearest[MOST_HINTS];
    size_t count = 0, farthest = strlen(name) < 3 ? 1 : strlen(name) < 8 ? 2 : 3, best = farthest;
    vec_each (known, names) {
        size_t distance = text_distance(name, *known);
        if (strlen(name) > 3 && strcasestr(*known, name))
            distance = MIN(distance, farthest);
        if (distance < best) {
            best = distance;
            count = 0;
        }
        if (distance == best && count < MOST_HINTS)
            nearest[count++] = *known;
    }
    struct name_hint hint;
    if (!count)
        snprintf(hint.text, sizeof hint.text, "%s", otherwise);
    else
        snprintf(hint.text, sizeof hint.text, "did you mean %s%s%s%s%s?", nearest[0],
                 count > 1 ? " or " : "", count > 1 ? nearest[1] : "", count > 2 ? " or " : "",
                 count > 2 ? nearest[2] : "");
    return hint;
}
