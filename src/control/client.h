/* Finds running recorders, and asks things of them. */
#pragma once

#include <stdint.h>

#include "control/folder.h"
#include "control/protocol.h"

struct connected {
    char *name;
    int socket;
};

struct recorder_list {
    struct connected *items;
    size_t count, capacity;
};

/* Connects to the recorder of that name or, with NULL, to all. Finding none is an error, and so is
 * finding several without `may_be_many`. Free the list even then. */
int control_find(struct recorder_list *found, const char *name, bool may_be_many,
                 struct error *err);
void control_list_free(struct recorder_list *found);

/* Sends a request, with `fd` unless it is -1, and waits. Gives the answer, which the caller frees.
 */
char *control_ask(const struct connected *recorder, enum control_verb verb, uint64_t stamp_ns,
                  const char *text, int fd, struct error *err);
