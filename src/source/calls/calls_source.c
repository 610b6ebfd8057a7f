#include "source/calls/calls_source.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/parts.h"
#include "event/clock.h"
#include "source/calls/planner.h"
#include "source/inprocess/reception.h"
#include "source/inprocess/timebase.h"

#define MAX_CLIENTS 512
#define PATIENCE_NS (10 * SECOND)

/* The counter's rate is known to within far less, even from the first millisecond. */
#define RATE_MARGIN 0.995

#define SMALLEST_RING (128 * KIB)

/* A program that waits for plans. */
struct client {
    int fd;
    uint64_t since_ns;
    bool has_asked, is_waiting; /* For the outcome of the next plan. */
    struct wanted_plans wanted;
    size_t next;
};

struct calls_source {
    struct source source;
    const struct source_config *config;
    struct planner *planner;
    struct timebase timebase;
    int listener;
    VEC(struct client) clients;
};

static bool calls_is_wanted(const struct source_config *config)
{
    return call_options_are_on(&config->calls);
}

static int calls_prepare(const struct source_config *config, struct launch_environment *environment,
                         struct error *err)
{
    (void)config;
    char *path = part_path("calls", TRACER_FILE, err);
    if (!path)
        return -1;
    int result = 0;
    if (strpbrk(path, ":;")) {
        result = error_set(err,
                           "%s cannot be preloaded from a path with ':' or ';'; install "
                           "Rearview elsewhere",
                           path);
    } else if (strchr(path, ' ')) { /* LD_PRELOAD is split at spaces too. */
        launch_environment_prepend(environment, "LD_PRELOAD", TRACER_FILE);
        launch_environment_prepend(environment, "LD_LIBRARY_PATH", dirname(path));
    } else {
        launch_environment_prepend(environment, "LD_PRELOAD", path);
    }
    /* A program with AddressSanitizer would refuse to start behind a preloaded library. */
    launch_environment_prepend(environment, "ASAN_OPTIONS", "verify_asan_link_order=0");
    free(path);
    return result;
}

static int listen_for_programs(void)
{
    const struct invitation *invitation = reception_invitation();
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, PLAN_SOCKET_PREFIX "%.*s",
                 (int)sizeof invitation->socket, invitation->socket);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    close(fd);
    return -1;
}

static void wake_for(const struct calls_source *self, int fd)
{
    epoll_ctl(self->source.fd, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
}

static struct source *calls_open(const struct source_config *config, const struct source_host *host,
                                 struct error *err)
{
    int listener = listen_for_programs();
    if (listener < 0) {
        error_fill(err, false, "--calls cannot listen for the program's requests: %m");
        return NULL;
    }
    struct calls_source *self = must_calloc(1, sizeof *self);
    *self = (struct calls_source){
        .source = {.type = &calls_source_type, .fd = epoll_create1(EPOLL_CLOEXEC)},
        .config = config,
        .planner = planner_new(config, host),
        .listener = listener};
    timebase_open(&self->timebase, config->clock);
    wake_for(self, listener);
    wake_for(self, planner_fd(self->planner));
    if (timebase_best_clock() != RING_CLOCK_COUNTER)
        source_note(host, "the kernel does not trust this CPU's cycle counter, so the times of "
                          "traced calls may be off");
    return &self->source;
}

static int calls_check(struct source *source, struct error *err)
{
    (void)err;
    struct calls_source *self = (struct calls_source *)source;
    planner_plan_ahead(self->planner, self->config->pid);
    return 0;
}

static struct plan_settings settings_of(struct calls_source *self)
{
    const struct source_config *config = self->config;
    timebase_update(&self->timebase);
    double rate = timebase_ticks_per_ns(&self->timebase, RING_CLOCK_COUNTER) * RATE_MARGIN;
    struct plan_settings settings = {.ring_size = SMALLEST_RING,
                                     .min_duration =
                                         (uint64_t)((double)config->calls.min_duration_ns * rate),
                                     .wants_libraries = planner_wants_libraries(self->planner)};
    while (settings.ring_size < RING_MAX_SIZE && settings.ring_size * 4 <= config->memory_bytes)
        settings.ring_size *= 2;
    for (size_t i = 0; i < config->triggers.count; i++)
        settings.thresholds[i] = (uint64_t)((double)config->triggers.items[i].threshold_ns * rate);
    return settings;
}

static bool send_reply(const struct client *client, struct plan_reply reply, int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec part = {&reply, sizeof reply};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control;
        message.msg_controllen = sizeof control;
        struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
        *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    }
    return sendmsg(client->fd, &message, MSG_NOSIGNAL) > 0;
}

static bool take_request(struct calls_source *self, struct client *client,
                         const struct plan_request *request)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (memcmp(request->secret, reception_invitation()->secret, sizeof request->secret) != 0 ||
        request->count > PLAN_MAX_MODULES ||
        getsockopt(client->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    client->has_asked = true;
    planner_request(self->planner, peer.pid, request, &client->wanted);
    struct plan_settings settings = settings_of(self);
    return send(client->fd, &settings, sizeof settings, MSG_NOSIGNAL) > 0;
}

/* Goes as far as it can without waiting. False once the client is done with. */
static bool serve(struct calls_source *self, struct client *client, uint64_t now_ns)
{
    if (!client->has_asked) {
        struct plan_request request;
        ssize_t size = recv(client->fd, &request, sizeof request, 0);
        if (size < 0 && errno == EAGAIN)
            return now_ns - client->since_ns < PATIENCE_NS;
        if (size != sizeof request || !take_request(self, client, &request))
            return false;
    }
    for (; client->next < client->wanted.count; client->next++) {
        const struct wanted_plan *wanted = &client->wanted.items[client->next];
        const struct call_plan *plan = plan_job_result(wanted->job);
        if (!plan)
            return true;
        if (plan->fd < 0)
            continue;
        if (!client->is_waiting &&
            !send_reply(client, (struct plan_reply){wanted->module, plan->size}, plan->fd))
            return false;
        uint32_t result;
        ssize_t size = recv(client->fd, &result, sizeof result, 0);
        client->is_waiting = size < 0 && errno == EAGAIN;
        if (size != sizeof result || result >= PLAN_RESULT_END)
            return client->is_waiting;
        planner_take_result(self->planner, wanted->job, result);
    }
    send_reply(client, (struct plan_reply){.module = PLAN_NO_MORE}, -1);
    return false;
}

static void drop_client(struct client *client)
{
    close(client->fd);
    vec_free(&client->wanted);
}

static uint64_t calls_drain(struct source *source)
{
    struct calls_source *self = (struct calls_source *)source;
    uint64_t now_ns = clock_now_ns(self->config->clock);
    struct epoll_event events[16];
    if (epoll_wait(source->fd, events, COUNT_OF(events), 0) <= 0 && !self->clients.count)
        return UINT64_MAX;
    planner_collect(self->planner);
    for (int fd; self->clients.count < MAX_CLIENTS &&
                 (fd = accept4(self->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0;) {
        wake_for(self, fd);
        vec_push(&self->clients, (struct client){.fd = fd, .since_ns = now_ns});
    }
    size_t kept = 0;
    vec_each (client, &self->clients) {
        if (serve(self, client, now_ns))
            self->clients.items[kept++] = *client;
        else
            drop_client(client);
    }
    self->clients.count = kept;
    return UINT64_MAX;
}

static uint64_t calls_flush(struct source *source, uint64_t deadline_ns)
{
    (void)deadline_ns;
    return calls_drain(source);
}

static void calls_close(struct source *source)
{
    struct calls_source *self = (struct calls_source *)source;
    close(self->listener);
    vec_each (client, &self->clients)
        drop_client(client);
    vec_free(&self->clients);
    planner_free(self->planner);
    timebase_close(&self->timebase);
    close(source->fd);
    free(self);
}

const struct source_type calls_source_type = {
    .is_wanted = calls_is_wanted,
    .prepare = calls_prepare,
    .open = calls_open,
    .check = calls_check,
    .drain = calls_drain,
    .flush = calls_flush,
    .close = calls_close,
};
