/* Preloads the call tracer, and hands it the plans that it asks for. The calls that it then sees
 * come through the in-process source: see call_rings.h. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "base/parts.h"
#include "base/unix_socket.h"
#include "event/clock.h"
#include "source/calls/module_kind.h"
#include "source/calls/options.h"
#include "source/calls/planner.h"
#include "source/calls/ring_budget.h"
#include "source/calls/untraced.h"
#include "source/inprocess/timebase.h"
#include "source/intel_pt/options.h"

/* While so many wait for plans, further programs run untraced. */
#define MAX_CLIENTS 4096

/* The counter's rate is known to within far less, even from the first millisecond. */
#define RATE_MARGIN 0.995

#define SMALLEST_RING (128 * KIB)

/* A program that waits for plans. */
struct client {
    int fd;
    bool owes_result; /* Of the next plan, which has been sent. */
    struct wanted_plans wanted;
    size_t next;
};

struct calls_source {
    struct source source;
    const struct source_config *config;
    struct planner *planner;
    struct untraced untraced;
    struct timebase timebase;
    VEC(struct client) clients;
};

#define FIELD(member) offsetof(struct call_options, member)

static const struct option_spec option_table[] = {
    {0, "calls", "PATTERN", OPTION_MAYBE_TEXTS, FIELD(chosen),
     "Trace every call in the command, or in MODULE:FUNC globs: 'libz*:*'"},
    {0, "no-calls", "PATTERN", OPTION_TEXTS, FIELD(excluded), "Leave these functions untraced"},
    {0, "min-duration", "TIME", OPTION_DURATION, FIELD(min_duration_ns),
     "Drop shorter calls, so that the history of calls reaches further"},
    {0},
};

static bool calls_is_wanted(const void *options)
{
    return ((const struct call_options *)options)->chosen.count;
}

/* The file that execvp() would run, or -1. */
static int open_program(const char *name)
{
    if (strchr(name, '/'))
        return file_open_regular(name);
    int fd = -1;
    char *folders = must_strdup(getenv("PATH") ?: "/bin:/usr/bin"), *rest = folders;
    for (const char *folder; fd < 0 && (folder = strsep(&rest, ":"));) {
        char *path = must_format("%s/%s", *folder ? folder : ".", name);
        fd = access(path, X_OK) == 0 ? file_open_regular(path) : -1;
        free(path);
    }
    free(folders);
    return fd;
}

static int share_ring_budget(struct call_options *options, struct error *err)
{
    size_t size = sizeof *options->ring_bytes;
    int fd = memfd_create(RING_BUDGET_MEMFD_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *shared = MAP_FAILED;
    if (fd >= 0 && ftruncate(fd, (off_t)size) == 0 &&
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0)
        shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        return error_set(err, "--calls cannot make memory to share with the program: %m");
    options->ring_bytes = shared;
    options->ring_bytes_fd = fd;
    return 0;
}

static int calls_configure(void *context, const struct source_config *config, struct error *err)
{
    struct call_options *options = context;
    if (!options->chosen.count)
        return options->excluded.count || options->min_duration_ns
                   ? error_usage(err, "--no-calls and --min-duration need --calls")
                   : 0;
    if (!config->command || config->scope.kind != SCOPE_PROCESSES)
        return error_usage(err, "--calls patches a program as it starts, so it needs -- COMMAND, "
                                "and no other target");
    if (source_options(config, &pt_source_type))
        return error_usage(err, "--calls changes the program's code in memory, so --intel-pt could "
                                "not be decoded; choose one of them");
    int fd = open_program(config->command[0]);
    const char *refusal = fd >= 0 ? program_preload_refusal(fd) : NULL;
    file_close(&fd);
    if (refusal)
        return error_set(err,
                         "--calls cannot trace %s: %s; without --calls it can still be sampled",
                         config->command[0], refusal);
    return share_ring_budget(options, err);
}

static int calls_prepare(struct launch_environment *environment, struct error *err)
{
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

static void wake_for(const struct calls_source *self, int fd)
{
    epoll_ctl(self->source.fd, EPOLL_CTL_ADD, fd,
              &(struct epoll_event){.events = EPOLLIN | EPOLLET});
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
    struct plan_settings settings = {
        .ring_size = SMALLEST_RING,
        .min_duration = (uint64_t)((double)call_options_of(config)->min_duration_ns * rate),
        .wants_libraries = planner_wants_libraries(self->planner)};
    while (settings.ring_size < RING_MAX_SIZE && settings.ring_size * 4 <= config->memory_bytes)
        settings.ring_size *= 2;
    for (size_t i = 0; i < config->triggers.count; i++)
        settings.thresholds[i] = (uint64_t)((double)config->triggers.items[i].limit_ns * rate);
    return settings;
}

static void take_request(void *context, struct channel_message *message)
{
    struct calls_source *self = context;
    const struct plan_request *request = message->body;
    if (request->count > PLAN_MAX_MODULES || self->clients.count == MAX_CLIENTS)
        return;
    struct client client = {.fd = message->connection};
    message->connection = -1;
    planner_request(self->planner, message->pid, request, &client.wanted);
    struct plan_settings settings = settings_of(self);
    if (!unix_send(client.fd, &(struct iovec){&settings, sizeof settings}, 1,
                   call_options_of(self->config)->ring_bytes_fd))
        note_send(self->untraced.notes,
                  "some calls are not traced: a program that loaded code while "
                  "the recorder was stopped did not wait for its patches");
    wake_for(self, client.fd);
    vec_push(&self->clients, client);
}

static struct source *calls_open(const struct source_config *config, const struct source_host *host,
                                 struct error *err)
{
    _Static_assert(sizeof(struct plan_request) <= CHANNEL_MAX_BODY, "it is one message");
    struct calls_source *self = must_calloc(1, sizeof *self);
    if (channel_subscribe(host->channel, CHANNEL_PLAN_REQUEST, sizeof(struct plan_request),
                          take_request, self) < 0) {
        error_fill(err, false, "--calls cannot listen for the program's requests: %m");
        free(self);
        return NULL;
    }
    *self = (struct calls_source){
        .source = {.type = &calls_source_type, .fd = epoll_create1(EPOLL_CLOEXEC)},
        .config = config,
        .planner = planner_new(config, host),
        .untraced = {.notes = host->notes}};
    timebase_open(&self->timebase, config->clock);
    wake_for(self, planner_fd(self->planner));
    if (timebase_best_clock() != RING_CLOCK_COUNTER)
        source_note(host, "the kernel does not trust this CPU's cycle counter, so the times of "
                          "traced calls may be off");
    return &self->source;
}

static bool send_reply(const struct client *client, struct plan_reply reply, int fd)
{
    return unix_send(client->fd, &(struct iovec){&reply, sizeof reply}, 1, fd);
}

/* Sends the plans that are ready and takes their results, without waiting. Returns false once the
 * client has had them all, or has gone. */
static bool serve(struct calls_source *self, struct client *client)
{
    for (; client->next < client->wanted.count; client->next++) {
        const struct wanted_plan *wanted = &client->wanted.items[client->next];
        const struct call_plan *plan = plan_job_result(wanted->job);
        if (!plan)
            return true;
        if (plan->fd < 0)
            continue;
        if (!client->owes_result &&
            !send_reply(client, (struct plan_reply){wanted->module, plan->size}, plan->fd))
            return false;
        uint32_t result;
        ssize_t size = recv(client->fd, &result, sizeof result, 0);
        client->owes_result = size < 0 && errno == EAGAIN;
        if (size != sizeof result || result >= PLAN_RESULT_END)
            return client->owes_result;
        planner_take_result(self->planner, wanted->job, result);
    }
    send_reply(client, (struct plan_reply){.module = PLAN_NO_MORE}, -1);
    return false;
}

static void drop_client(struct client *client)
{
    close(client->fd);
    wanted_plans_free(&client->wanted);
}

static uint64_t calls_drain(struct source *source)
{
    struct calls_source *self = (struct calls_source *)source;
    struct epoll_event events[16];
    untraced_tick(&self->untraced, clock_now_ns(self->config->clock));
    if (epoll_wait(source->fd, events, COUNT_OF(events), 0) <= 0 && !self->clients.count)
        return UINT64_MAX;
    planner_collect(self->planner);
    size_t kept = 0;
    vec_each (client, &self->clients) {
        if (serve(self, client))
            self->clients.items[kept++] = *client;
        else
            drop_client(client);
    }
    self->clients.count = kept;
    return UINT64_MAX;
}

static void calls_follow(struct source *source, const struct task_change *change)
{
    untraced_follow(&((struct calls_source *)source)->untraced, change);
}

static void calls_close(struct source *source)
{
    struct calls_source *self = (struct calls_source *)source;
    vec_each (client, &self->clients)
        drop_client(client);
    vec_free(&self->clients);
    planner_free(self->planner);
    untraced_free(&self->untraced);
    timebase_close(&self->timebase);
    close(source->fd);
    free(self);
}

const struct source_type calls_source_type = {
    .options = option_table,
    .options_size = sizeof(struct call_options),
    .is_wanted = calls_is_wanted,
    .configure = calls_configure,
    .prepare = calls_prepare,
    .open = calls_open,
    .check = calls_check,
    .drain = calls_drain,
    .follow = calls_follow,
    .close = calls_close,
};
