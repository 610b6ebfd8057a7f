/* Where control sockets live: in a folder that only their user can enter. Under sudo, that user is
 * the one who called sudo, so that they can talk to the recorder without it. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/vec.h"

#define CONTROL_MAX_NAME 48
#define SOCKET_SUFFIX ".sock"

/* The user who called sudo; or without sudo, our own. */
uid_t control_owner(void);

/* Whether a peer with this uid may be talked to: it is that user, our own, or root. */
bool control_trusts(uid_t uid);

struct control_folder {
    char *path;
    uid_t owner;
};

NAMED_VEC(folder_list, struct control_folder);

/* The places to look. A new socket goes in the first. */
struct folder_list control_folders(void);
void control_folders_free(struct folder_list *folders);

/* Gives a descriptor, or -1 if it is missing or is not private to its owner. */
int control_folder_open(const struct control_folder *folder);

/* Letters, digits and -_. only, and not too long. */
int control_check_name(const char *name, struct error *err);

struct sockaddr_un control_address(int folder, const char *name);

/* Gives a connected socket, or -1 with errno set. `flags` is for socket(). */
int control_connect(int folder, const char *name, int flags);
