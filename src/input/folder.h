/* Turns a command's operands into the paths of recordings. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/vec.h"

NAMED_VEC(paths, char *);

/* Whether this is a folder of recordings. A folder that is itself one recording is not. */
bool path_is_collection(const char *path);

/* Whether it is a spool that has .rv files in it too. They are not read with it. */
bool path_hides_snapshots(const char *path);

/* A folder of recordings stands for the files in it, by name, except hidden ones. `operands` ends
 * with NULL. Free the list with vec_free_objects(). */
int paths_expand(char *const *operands, struct paths *paths, struct error *err);
