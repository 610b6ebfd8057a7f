/* Who is at the other end of a loopback connection. */
#pragma once

#include <stdbool.h>

/* Whether the kernel names someone other than this user, root, or the user who ran sudo. */
bool peer_is_another_user(int socket_fd);
