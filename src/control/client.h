/* The client's end of the control socket: finds running recorders, and sends them requests. */
#pragma once

#include <stdint.h>

#include "control/folder.h"
#include "control/protocol.h"

struct recorder_connection {
    char *name;
    int socket;
};

NAMED_VEC(recorder_list, struct recorder_connection);

/* Connects to the recorder of that name or, with NULL, to all. Finding none is an error, and so is
 * finding several without `may_be_many`. Free the list even then. */
int control_find(struct recorder_list *found, const char *name, bool may_be_many,
                 struct error *err);
void control_list_free(struct recorder_list *found);

/* Sends a request, with `fd` unless it is -1, and waits for the answer. Returns its text, which the
 * caller frees; or NULL if the recorder refused or ended.
 */
char *control_ask(const struct recorder_connection *recorder, enum control_verb verb,
                  uint64_t stamp_ns, const char *text, int fd, struct error *err);
