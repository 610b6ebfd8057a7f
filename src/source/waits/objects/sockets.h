/* Finds a socket's address and its peer, from the kernel's tables. It never takes a copy of the
 * target's descriptor, which would move the socket to the recorder's traffic class. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/map.h"
#include "event/wait.h"

/* Remembers what it has found. All zeros is an empty one. */
struct sockets {
    struct map by_inode, by_endpoints;
};

/* Whether the program took the connection from a listener, or made it. The last is for a TCP
 * connection that was not found, as in a table too long to read. */
enum socket_side { SIDE_UNKNOWN, SIDE_SERVER, SIDE_CLIENT, SIDE_EITHER };

struct socket_peer {
    enum waited_on waited_on; /* SOCKET, NETWORK or DISPLAY; UNKNOWN for another family. */
    uint64_t inode;           /* Of the far end, if it is on this machine. Otherwise 0. */
    char address[112];        /* The peer's, or its own if it has no peer. It may be empty. */
    bool is_listener;
    enum socket_side side; /* UNKNOWN for a listener, and for a socket pair. */
};

/* Describes a thread's socket. One that it has not met before may need the whole table of its
 * protocol, which takes a millisecond or more. It returns false if `may_search` forbids that. */
bool sockets_find(struct sockets *sockets, pid_t tid, int fd, uint64_t inode, bool may_search,
                  struct socket_peer *peer);

/* Leaves an empty one. */
void sockets_free(struct sockets *sockets);
