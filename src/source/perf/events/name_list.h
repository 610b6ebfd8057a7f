/* Names that the list owns. All zeros is an empty one, and vec_free_objects() frees it. */
#pragma once

#include "base/vec.h"

NAMED_VEC(name_list, char *);

/* Appends, in order, the folder's entries that match the shell pattern. */
void name_list_add_folder(struct name_list *names, int at_fd, const char *path,
                          const char *pattern);

struct name_hint {
    char text[400];
};

/* "did you mean a or b?" with the nearest few, or `otherwise` if none is near. */
struct name_hint name_hint(const char *name, const struct name_list *names, const char *otherwise);
