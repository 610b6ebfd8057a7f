#include "source/waits/blockers/clients.h"

#include <stdio.h>

static bool holds_file(struct survey *survey, pid_t pid, struct file_id file, int other_than_fd)
{
    vec_each (open, &survey_files(survey, pid, 0)->files)
        if (open->fd != other_than_fd && file_id_equal(open->file, file))
            return true;
    return false;
}

/* A pipe from the parent closes as that dies, and a signal handler writes to one whose ends are
 * both here. Any other pipe may bring what the process is waiting for. */
static bool is_for_control(struct survey *survey, const struct wait *wait, pid_t parent,
                           const struct descriptor *member)
{
    return member->waited_on == WAITED_ON_SIGNAL ||
           (member->waited_on == WAITED_ON_PIPE && !member->is_written &&
            (holds_file(survey, parent, member->file, -1) ||
             holds_file(survey, wait->pid, member->file, member->fd)));
}

/* The one member that is not for control, if it is a connection that was accepted. Or NULL. */
static struct descriptor *lone_connection(struct survey *survey, struct wait *wait,
                                          struct socket_peer *peer)
{
    struct procfs_task task;
    if (!procfs_live_task(wait->pid, wait->pid, &task) || task.thread_count != 1)
        return NULL;
    struct descriptor *found = NULL;
    char name[MAX_OBJECT_NAME];
    vec_each (member, &wait->descriptors) {
        if (!member->file.inode && !descriptor_read(wait->tid, member, name))
            return NULL;
        if (member->waited_on == WAITED_ON_SOCKET && !found)
            found = member;
        else if (!is_for_control(survey, wait, task.parent, member))
            return NULL;
    }
    return found &&
                   sockets_find(&survey->sockets, wait->tid, found->fd, found->file.inode, true,
                                peer) &&
                   peer->side == SIDE_SERVER
               ? found
               : NULL;
}

bool find_client(struct survey *survey, const struct sightings *sightings, struct wait *wait,
                 enum urgency urgency)
{
    struct client *client = &wait->client;
    struct socket_peer peer;
    struct descriptor *connection =
        client->blocker.pid ? NULL : lone_connection(survey, wait, &peer);
    client->is_ruled_out = !connection && !client->name[0];
    if (!connection)
        return true;
    bool is_remote = peer.waited_on == WAITED_ON_NETWORK;
    snprintf(client->name, sizeof client->name, "%s%s", is_remote ? "its client at " : "its client",
             is_remote ? peer.address : "");
    struct wait on_connection = {wait->pid,
                                 wait->tid,
                                 wait->start_ns,
                                 .waited_on = peer.waited_on,
                                 .descriptors = {connection, .count = 1},
                                 .urgency = urgency};
    connection->peer_inode = peer.inode;
    return !wait_may_have_peer(&on_connection) ||
           find_peer(survey, sightings, &on_connection, &client->blocker);
}
