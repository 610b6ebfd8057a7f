#include "calls/request.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/unix_socket.h"
#include "calls/plans.h"
#include "calls/writer.h"
#include "trace/channel_client.h"
#include "trace/segment.h"

/* The program goes on untraced once the recorder is found stopped, or its heartbeat has been still
 * for so many polls. */
#define POLL_MS 20
#define MAX_STILL_POLLS 250

/* The heartbeat at which that last happened. Nobody waits again until it changes. */
static uint64_t stalled_heartbeat = UINT64_MAX;

/* The C library's formatting may not be ready to use. */
static bool is_stopped(pid_t pid)
{
    char path[32], stat[64], *end = stpcpy(path, "/proc/");
    for (int unit = 1000000000; unit; unit /= 10)
        if (pid >= unit)
            *end++ = (char)('0' + pid / unit % 10);
    stpcpy(end, "/stat");
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t at = pread(fd, stat, sizeof stat, 0) - 3;
    close(fd);
    while (at > 0 && stat[at] != ')')
        at--;
    return at > 0 && stat[at + 2] == 'T';
}

static bool wait_for(int socket)
{
    uint64_t heartbeat = segment->heartbeat;
    for (unsigned polls = 0; polls < MAX_STILL_POLLS; polls++) {
        if (poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, POLL_MS) > 0)
            return true;
        if (segment->heartbeat != heartbeat)
            polls = 0;
        else if (is_stopped(unix_peer(socket).pid))
            break;
        heartbeat = segment->heartbeat;
    }
    stalled_heartbeat = heartbeat;
    return false;
}

/* `fd` gets the descriptor that comes with the bytes, or -1. */
static bool receive(int socket, void *bytes, size_t size, int *fd)
{
    *fd = -1;
    return wait_for(socket) && unix_receive(socket, bytes, size, fd) == (ssize_t)size;
}

static void apply_replies(int socket, const struct plan_request *request, bool has_threads)
{
    struct plan_reply reply;
    for (int fd; receive(socket, &reply, sizeof reply, &fd) && reply.module < request->count;) {
        uint32_t result = plans_apply(fd, reply.size, request->biases[reply.module], has_threads);
        if (fd >= 0)
            close(fd);
        send(socket, &result, sizeof result, MSG_NOSIGNAL);
    }
}

bool request_plans(const struct plan_request *request, bool has_threads)
{
    if (!segment_is_on() || segment->heartbeat == stalled_heartbeat)
        return false;
    int socket =
        channel_send(&segment->recorder, CHANNEL_PLAN_REQUEST, request, sizeof *request, -1);
    if (socket < 0)
        return false;
    struct plan_settings settings = {0};
    int budget_fd;
    if (receive(socket, &settings, sizeof settings, &budget_fd)) {
        writer_configure(&settings, budget_fd);
        if (budget_fd >= 0)
            close(budget_fd);
        apply_replies(socket, request, has_threads);
    }
    close(socket);
    return settings.wants_libraries;
}
