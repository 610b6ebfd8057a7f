/* Hands a segment to a recorder that has asked for them, so that it misses nothing of a process
 * that is over before it could look. */
#pragma once

#include <stdbool.h>

#include "source/inprocess/layout.h"

bool invitation_from_environment(struct invitation *invitation);

/* A socket that does not block, to that recorder's one with this prefix; or -1. */
int invitation_connect(const struct invitation *invitation, const char *prefix);

/* Never waits. False if that recorder is gone, or is neither this user's nor root's. */
bool invitation_accept(const struct invitation *invitation, int segment_fd);
