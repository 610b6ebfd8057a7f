#include "recorder/exit_connector.h"

#include <arpa/inet.h>
#include <linux/cn_proc.h>
#include <linux/connector.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "base/vec.h"

/* The inode of the first PID namespace. The connector's ids are those of that one. */
#define PROC_PID_INIT_INO 0xeffffffcu

#define EVENT_EXIT 0x80000000u /* PROC_EVENT_EXIT, whose enum has moved between versions. */
#define EVENT_OFFSET (NLMSG_HDRLEN + sizeof(struct cn_msg))
#define AT(field) (EVENT_OFFSET + offsetof(struct proc_event, field))

/* Soon enough, the id can be another process's. */
#define MEMORY_NS (500 * MILLISECOND)
#define MAX_DEATHS 1024

struct heard {
    pid_t pid;
    int wait_status;
    uint64_t time_ns;
};

struct exit_connector {
    int fd;
    VEC(struct heard) deaths; /* Oldest first. */
};

/* A filter loads words as big-endian. */
static int keep_only_deaths(int fd)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT(what)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, htonl(EVENT_EXIT), 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, AT(event_data.exit.exit_code)),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, htonl(0x7f), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    struct sock_fprog filter = {COUNT_OF(steps), steps};
    return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
}

static ssize_t ask(int fd, enum proc_cn_mcast_op operation)
{
    uint8_t bytes[EVENT_OFFSET + sizeof operation];
    struct nlmsghdr header = {.nlmsg_len = sizeof bytes, .nlmsg_type = NLMSG_DONE};
    struct cn_msg message = {.id = {CN_IDX_PROC, CN_VAL_PROC}, .len = sizeof operation};
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + NLMSG_HDRLEN, &message, sizeof message);
    memcpy(bytes + EVENT_OFFSET, &operation, sizeof operation);
    return send(fd, bytes, sizeof bytes, 0);
}

struct exit_connector *exit_connector_open(void)
{
    struct stat namespace;
    if (stat("/proc/self/ns/pid", &namespace) < 0 || namespace.st_ino != PROC_PID_INIT_INO)
        return NULL;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_CONNECTOR);
    struct sockaddr_nl address = {AF_NETLINK, .nl_groups = CN_IDX_PROC};
    if (fd < 0)
        return NULL;
    if (keep_only_deaths(fd) < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        ask(fd, PROC_CN_MCAST_LISTEN) < 0) {
        close(fd);
        return NULL;
    }
    struct exit_connector *connector = must_calloc(1, sizeof *connector);
    connector->fd = fd;
    return connector;
}

void exit_connector_close(struct exit_connector *connector)
{
    if (!connector)
        return;
    ask(connector->fd, PROC_CN_MCAST_IGNORE); /* Older kernels would go on making the events. */
    close(connector->fd);
    vec_free(&connector->deaths);
    free(connector);
}

void exit_connector_read(struct exit_connector *connector, uint64_t now_ns)
{
    size_t old = 0;
    while (old < connector->deaths.count &&
           connector->deaths.items[old].time_ns + MEMORY_NS < now_ns)
        old++;
    if (old)
        vec_remove(&connector->deaths, 0, old);
    while (connector->deaths.count < MAX_DEATHS) {
        struct proc_event event;
        uint8_t bytes[EVENT_OFFSET + sizeof event] = {0};
        struct sockaddr_nl sender = {0};
        if (recvfrom(connector->fd, bytes, sizeof bytes, 0, (struct sockaddr *)&sender,
                     &(socklen_t){sizeof sender}) < 0)
            return;
        memcpy(&event, bytes + EVENT_OFFSET, sizeof event);
        pid_t pid = event.event_data.exit.process_pid;
        if (sender.nl_pid == 0 && pid == event.event_data.exit.process_tgid)
            vec_push(&connector->deaths,
                     (struct heard){pid, (int)event.event_data.exit.exit_code, now_ns});
    }
}

int exit_connector_take(struct exit_connector *connector, pid_t pid)
{
    vec_each (death, &connector->deaths) {
        if (death->pid == pid) {
            death->pid = 0;
            return death->wait_status;
        }
    }
    return 0;
}
