/* --vulkan: has the Vulkan loader put our layer into the command. The layer's events come through
 * librearview like any program's, so this source only tells the user if the layer never ran. */
#include <libgen.h>

#include "base/alloc.h"
#include "base/parts.h"
#include "source/source.h"

#define LAYER_NAME "VK_LAYER_REARVIEW_timing"

struct vulkan_source {
    struct source source;
    const struct source_host *host;
    bool has_device;
};

extern const struct source_type vulkan_source_type;

static const struct option_spec option_table[] = {
    {0, "vulkan", NULL, OPTION_FLAG, 0,
     "Time the command's GPU work and frames, with a Vulkan layer"},
    {0},
};

static bool is_wanted(const void *options)
{
    return *(const bool *)options;
}

static int configure(void *options, const struct source_config *config, struct error *err)
{
    if (!is_wanted(options))
        return 0;
    if (!config->command)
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

static int prepare(struct launch_environment *environment, struct error *err)
{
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
    free(manifest);
    return result;
}

static void take_device(void *context, struct channel_message *message)
{
    struct vulkan_source *vulkan = context;
    bool is_calibrated = *(const uint8_t *)message->body;
    vulkan->has_device = true;
    if (!is_calibrated)
        source_note(vulkan->host,
                    "the Vulkan driver lacks VK_EXT_calibrated_timestamps, so GPU work "
                    "has its true length but only an estimated start");
}

static struct source *open_source(const struct source_config *config,
                                  const struct source_host *host, struct error *err)
{
    (void)config;
    struct vulkan_source *vulkan = must_calloc(1, sizeof *vulkan);
    *vulkan =
        (struct vulkan_source){.source = {.type = &vulkan_source_type, .fd = -1}, .host = host};
    if (channel_subscribe(host->channel, CHANNEL_VULKAN_DEVICE, 1, take_device, vulkan) < 0) {
        error_fill(err, false, "cannot listen for the Vulkan layer: %m");
        free(vulkan);
        return NULL;
    }
    host->expect_gpu(host->context);
    return &vulkan->source;
}

static uint64_t flush(struct source *source, uint64_t deadline_ns)
{
    (void)deadline_ns;
    struct vulkan_source *vulkan = (struct vulkan_source *)source;
    if (!vulkan->has_device)
        source_note(vulkan->host,
                    "--vulkan saw no Vulkan device before the first file was saved; if the command "
                    "made one, VK_LOADER_DEBUG=layer shows why the layer was not loaded");
    return UINT64_MAX;
}

static void close_source(struct source *source)
{
    free(source);
}

const struct source_type vulkan_source_type = {
    .options = option_table,
    .options_size = sizeof(bool),
    .is_wanted = is_wanted,
    .configure = configure,
    .prepare = prepare,
    .open = open_source,
    .flush = flush,
    .close = close_source,
};
