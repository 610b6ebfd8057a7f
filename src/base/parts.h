/* Finds the libraries and manifests that ship with rearview, either in its build folder or where
 * they were installed. */
#pragma once

#include "base/error.h"

/* `folder` is the one under runtime/ that builds the file. Returns an absolute path, which the
 * caller frees, or NULL. */
char *part_path(const char *folder, const char *name, struct error *err);
