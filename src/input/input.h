/* Opens any kind of recording as one stream of events in time order. To add a format, give it a
 * reader and a row in the table in input.c. */
#pragma once

#include <stdio.h>

#include "event/catalog.h"
#include "event/info.h"
#include "event/raw.h"

#define INPUT_MAGIC_SIZE 8

struct input {
    char *name;
    char *path; /* As it was opened, for finding the files beside it; or NULL. */
    struct catalog *catalog;
    const char *symfs; /* A folder with the binaries that a perf.data file names; or NULL. */
    const char *metrics_folder; /* Where Intel's metric sets are, or NULL to search. */

    /* Its start is set before the first event, and all of it by the end. */
    struct recording_info info;

    const char *only_event; /* If set, timelines leave out the samples of all others. */

    struct lines *lines; /* NULL unless source lines are wanted; see input/lines.h. */

    struct raw_tap tap; /* See event/raw.h. */

    /* If set, a reader may leave out what threads did outside this range. Markers and triggers
     * stay. Threads' ids then differ from those of a whole reading. */
    const struct range *skips_outside;

    bool skips_calls;       /* Set this to leave out an .rv file's traced calls. */
    bool has_skipped_calls; /* There were some. */

    /* Messages for the user about what could not be read. */
    VEC(char *) warnings;
    bool is_damaged; /* One of them says that an .rv file is damaged or cut off. */

    FILE *file; /* Its position is just after the magic number. */
    char magic[INPUT_MAGIC_SIZE];
    size_t magic_size;
    const struct input_format *format;
};

/* "-" is stdin. With `rereadable`, a pipe is first copied to a scratch file. */
struct input *input_open(const char *path, bool rereadable, struct error *err);

/* Reads from the start of a file that is open already. The descriptor stays the caller's. */
struct input *input_open_fd(int fd, const char *name, struct error *err);

void input_close(struct input *input);

/* Whether the file began with these INPUT_MAGIC_SIZE bytes. */
bool input_has_magic(const struct input *input, const char *magic);

/* Sends every event. Damage gives warnings, and fails only if nothing can be read. */
int input_read(struct input *input, struct sink sink, struct error *err);

/* Prepares to read again. Ids in the catalog keep their meaning. */
int input_rewind(struct input *input, struct error *err);

/* For a reader that must seek in a pipe: writes the whole input to `fd`. `seen` is what the reader
 * has taken from it since the magic number. On failure, errno says why. */
int input_copy_to(struct input *input, struct cursor seen, int fd);

/* For a reader: adds a warning, as valid UTF-8. */
void input_warn(struct input *input, const char *format, ...) __attribute__((format(printf, 2, 3)));
