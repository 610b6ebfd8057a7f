#include "source/vulkan/vulkan_source.h"

#include <libgen.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "../runtime/vulkan/notice.h"
#include "base/alloc.h"
#include "base/parts.h"

#define LAYER_NAME "VK_LAYER_REARVIEW_timing"
#define MAX_NOTICES_AT_ONCE 64

struct vulkan_source {
    struct source source;
    const struct source_host *host;
    bool has_device, has_said_none, has_said_uncalibrated;
};

int vulkan_check_options(const struct source_config *config, bool has_command, struct error *err)
{
    if (!config->vulkan)
        return 0;
    if (!has_command)
        return error_usage(err,
                           "--vulkan needs a command to start, because a layer cannot be added "
                           "to a running program: rearview record --vulkan -- COMMAND");
#ifdef HAVE_VULKAN
    return 0;
#else
    return error_set(err, "this build has no Vulkan layer; install Vulkan's headers "
                          "(libvulkan-dev) and build again with -Dvulkan=enabled");
#endif
}

static bool is_wanted(const struct source_config *config)
{
    return config->vulkan;
}

/* Abstract sockets are shared by PID namespaces that share a network. Returns the address's size.
 */
static socklen_t notice_address(struct sockaddr_un *address)
{
    struct stat pids = {0};
    stat("/proc/self/ns/pid", &pids);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path + 1, sizeof address->sun_path - 1,
                          "rearview-vulkan-%llu-%d", (unsigned long long)pids.st_ino, getpid());
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static int prepare(const struct source_config *config, struct launch_environment *environment,
                   struct error *err)
{
    (void)config;
    char *manifest = part_path("vulkan", "VkLayer_rearview.json", err);
    if (!manifest)
        return -1;
    const char *folder = dirname(manifest);
    int result = 0;
    if (strchr(folder, ':'))
        result = error_set(err,
                           "the Vulkan loader cannot search %s, which has a colon in it; install "
                           "Rearview elsewhere",
                           folder);
    /* The first variable makes the loader ignore the second, and all its usual folders. */
    launch_environment_prepend(
        environment, getenv("VK_LAYER_PATH") ? "VK_LAYER_PATH" : "VK_ADD_LAYER_PATH", folder);
    launch_environment_prepend(environment, "VK_INSTANCE_LAYERS", LAYER_NAME);
    struct sockaddr_un address;
    notice_address(&address);
    launch_environment_set(environment, VULKAN_NOTICE_VARIABLE, address.sun_path + 1);
    free(manifest);
    return result;
}

static struct source *open_source(const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    (void)config;
    struct sockaddr_un address;
    socklen_t size = notice_address(&address);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0) {
        error_fill(err, false, "cannot listen for the Vulkan layer on @%s: %m",
                   address.sun_path + 1);
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    host->expect_gpu(host->context);
    struct vulkan_source *vulkan = must_calloc(1, sizeof *vulkan);
    vulkan->source = (struct source){.type = &vulkan_source_type, .fd = fd};
    vulkan->host = host;
    return &vulkan->source;
}

static uint64_t drain(struct source *source)
{
    struct vulkan_source *vulkan = (struct vulkan_source *)source;
    char notice = 0;
    for (int i = 0; i < MAX_NOTICES_AT_ONCE && recv(source->fd, &notice, 1, 0) >= 0; i++) {
        vulkan->has_device = true;
        if (notice != VULKAN_NOTICE_UNCALIBRATED_DEVICE || vulkan->has_said_uncalibrated)
            continue;
        vulkan->has_said_uncalibrated = true;
        source_note(vulkan->host,
                    "the Vulkan driver lacks VK_EXT_calibrated_timestamps, so GPU work "
                    "has its true length but only an estimated start");
    }
    return UINT64_MAX;
}

static uint64_t flush(struct source *source, uint64_t deadline_ns)
{
    (void)deadline_ns;
    struct vulkan_source *vulkan = (struct vulkan_source *)source;
    uint64_t until_ns = drain(source);
    if (!vulkan->has_device && !vulkan->has_said_none) {
        vulkan->has_said_none = true;
        source_note(vulkan->host,
                    "--vulkan saw no Vulkan device before the first file was saved; if the command "
                    "made one, VK_LOADER_DEBUG=layer shows why the layer was not loaded");
    }
    return until_ns;
}

static void close_source(struct source *source)
{
    close(source->fd);
    free(source);
}

const struct source_type vulkan_source_type = {
    .is_wanted = is_wanted,
    .prepare = prepare,
    .open = open_source,
    .drain = drain,
    .flush = flush,
    .close = close_source,
};
