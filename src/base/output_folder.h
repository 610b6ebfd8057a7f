/* A folder of files that appears whole or not at all, on the same terms as base/output.h. */
#pragma once

#include <stdio.h>

#include "base/output.h"

struct output_folder {
    int fd;
    const char *path; /* As the user gave it. */
    char *final;
    char *temporary; /* NULL once published. */
    const char *const *patterns;
};

/* A folder that is there already is replaced only if each file in it matches one of the patterns,
 * which end with NULL. */
int output_folder_open(struct output_folder *folder, const char *path, const char *const *patterns,
                       struct error *err);

/* For writing and reading. NULL on failure, with errno set. */
FILE *output_folder_create(const struct output_folder *folder, const char *name);

int output_folder_publish(struct output_folder *folder, struct error *err);

/* Removes a folder that was not published. */
void output_folder_close(struct output_folder *folder);
