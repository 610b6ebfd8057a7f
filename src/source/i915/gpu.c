#include "source/i915/gpu.h"

#include <errno.h>
#include <fcntl.h>
#include <libdrm/i915_drm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "source/i915/metrics.h"

#define INTEL_VENDOR 0x8086
#define DRM_MAJOR 226
#define FIRST_RENDER_NODE 128
#define MAX_CARDS 64
#define LAST_CARD 127
#define KERNEL_ENOTSUPP 524 /* Not meant for programs, but i915 gives it. */

#ifndef I915_PARAM_OA_TIMESTAMP_FREQUENCY /* Linux 6.2 */
#define I915_PARAM_OA_TIMESTAMP_FREQUENCY 57
#endif

int gpu_ioctl(const struct gpu *gpu, unsigned long request, void *argument)
{
    int result;
    do {
        result = ioctl(gpu->fd, request, argument);
    } while (result < 0 && (errno == EINTR || errno == EAGAIN));
    return result;
}

static uint32_t pci_field(const char *stem, int minor, const char *name)
{
    char text[32];
    file_read_text(text, sizeof text, "/sys/class/drm/%s%d/device/%s", stem, minor, name);
    return (uint32_t)strtoul(text, NULL, 16);
}

struct link {
    char text[256];
};

/* Empty if there is none. */
static struct link link_of(int minor, const char *name)
{
    struct link link = {0};
    char path[40];
    snprintf(path, sizeof path, "/sys/dev/char/%d:%d", DRM_MAJOR, minor);
    int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        (void)!readlinkat(folder, name, link.text, sizeof link.text - 1);
        close(folder);
    }
    return link;
}

/* Cards and render nodes are numbered apart: a boot console can take card0 and have no node. */
static int sibling_of(int minor, int first)
{
    struct link device = link_of(minor, "device");
    for (int other = first; *device.text && other < first + MAX_CARDS; other++)
        if (strcmp(link_of(other, "device").text, device.text) == 0)
            return other;
    return -1;
}

void gpu_list(FILE *out)
{
    fputs("Available devices:\n", out);
    for (int card = 0; card < MAX_CARDS; card++) {
        if (pci_field("card", card, "vendor") != INTEL_VENDOR)
            continue;
        uint32_t pci_id = pci_field("card", card, "device");
        const struct oa_chip *chip = oa_chip_find(pci_id);
        fprintf(out, "   %d: %s (0x%04x)\n", card, chip ? chip->name : "unknown", pci_id);
    }
}

static uint32_t parameter(const struct gpu *gpu, int name, uint32_t fallback)
{
    int value = 0;
    struct drm_i915_getparam request = {.param = name, .value = &value};
    return gpu_ioctl(gpu, DRM_IOCTL_I915_GETPARAM, &request) == 0 ? (uint32_t)value : fallback;
}

static uint32_t frequency_limit_hz(const struct gpu *gpu, const char *end)
{
    char text[32] = "";
    if (*gpu->folder &&
        file_read_text(text, sizeof text, "%s/gt/gt0/rps_%s_freq_mhz", gpu->folder, end) <= 0)
        file_read_text(text, sizeof text, "%s/gt_%s_freq_mhz", gpu->folder, end);
    return (uint32_t)(strtoul(text, NULL, 10) * 1000000);
}

static bool query_topology(struct gpu *gpu)
{
    struct drm_i915_query_item item = {.query_id = DRM_I915_QUERY_TOPOLOGY_INFO};
    struct drm_i915_query query = {.num_items = 1, .items_ptr = (uintptr_t)&item};
    if (gpu_ioctl(gpu, DRM_IOCTL_I915_QUERY, &query) < 0 || item.length <= 0 ||
        item.length > OA_MAX_TOPOLOGY_SIZE)
        return false;
    gpu->device.topology_size = (size_t)item.length;
    item.data_ptr = (uintptr_t)gpu->device.topology;
    return gpu_ioctl(gpu, DRM_IOCTL_I915_QUERY, &query) == 0 && item.length > 0;
}

static struct diagnosis describe(struct gpu *gpu, int node)
{
    struct oa_device *device = &gpu->device;
    int card = sibling_of(node, 0);
    if (card >= 0)
        snprintf(gpu->folder, sizeof gpu->folder, "/sys/dev/char/%d:%d", DRM_MAJOR, card);
    device->pci_id = parameter(gpu, I915_PARAM_CHIPSET_ID, pci_field("renderD", node, "device"));
    device->chip = oa_chip_find(device->pci_id);
    if (!device->chip)
        return diagnosis_make("absent", "",
                              "Intel has no metric sets for this GPU (PCI id 0x%04x); they cover "
                              "Haswell to Meteor Lake and Arrow Lake, less some GT1 models",
                              device->pci_id);
    device->layout = oa_layout_find(device->chip->format);
    device->revision = parameter(gpu, I915_PARAM_REVISION, 0);
    device->min_hz = frequency_limit_hz(gpu, "min");
    device->max_hz = frequency_limit_hz(gpu, "max");
    gpu->perf_revision = parameter(gpu, I915_PARAM_PERF_REVISION, 1);
    gpu->register_hz = parameter(gpu, I915_PARAM_CS_TIMESTAMP_FREQUENCY, 0);
    device->timestamp_hz =
        parameter(gpu, I915_PARAM_OA_TIMESTAMP_FREQUENCY, (uint32_t)gpu->register_hz);
    if (!gpu->register_hz || !device->timestamp_hz || !query_topology(gpu))
        return diagnosis_make("absent", "",
                              "the kernel does not give the GPU's clock rate and topology, which "
                              "takes Linux 4.17 or later");
    return (struct diagnosis){0};
}

static struct diagnosis open_node(struct gpu *gpu, int node)
{
    char path[32];
    struct link link = link_of(node, "device/driver");
    const char *driver = path_base(link.text);
    snprintf(path, sizeof path, "/dev/dri/renderD%d", node);
    *gpu = (struct gpu){.fd = open(path, O_RDWR | O_CLOEXEC)};
    int failure = errno;
    char name[16] = "";
    struct drm_version version = {.name = name, .name_len = sizeof name - 1};
    if (gpu->fd >= 0 && gpu_ioctl(gpu, DRM_IOCTL_VERSION, &version) == 0 && *name)
        driver = name;
    if (strcmp(driver, "xe") == 0)
        return diagnosis_make("absent", "",
                              "the Intel GPU is run by the xe driver, and Rearview reads OA "
                              "counters only from i915; IGT's xe-perf-recorder records this one");
    errno = failure;
    if (gpu->fd < 0 && is_denial(errno))
        return diagnosis_make("render-group", "sudo usermod -aG render $USER",
                              "there is no permission to open %s", path);
    if (gpu->fd < 0)
        return diagnosis_make("device", "docker run --device /dev/dri ...", "cannot open %s: %m",
                              path);
    return describe(gpu, node);
}

int gpu_parse_card(const char *text, int *card, struct error *err)
{
    uint64_t number;
    *card = GPU_ANY_CARD;
    if (!text)
        return 0;
    if (parse_count(text + (strncmp(text, "card", 4) == 0 ? 4 : 0), &number, err) < 0 ||
        number > LAST_CARD)
        return error_usage(
            err, "'%s' is not a card's number; rearview i915 record -d list has them", text);
    *card = (int)number;
    return 0;
}

struct diagnosis gpu_open(struct gpu *gpu, int card)
{
    struct diagnosis result =
        card == GPU_ANY_CARD ? diagnosis_make("absent", "", "there is no Intel GPU on this machine")
                             : diagnosis_make("absent", "rearview i915 record -d list",
                                              "there is no Intel GPU at /dev/dri/card%d", card);
    int wanted = card == GPU_ANY_CARD ? -1 : sibling_of(card, FIRST_RENDER_NODE);
    *gpu = (struct gpu){.fd = -1};
    for (int node = FIRST_RENDER_NODE; result.cause && node < FIRST_RENDER_NODE + MAX_CARDS;
         node++) {
        if ((card != GPU_ANY_CARD && node != wanted) ||
            pci_field("renderD", node, "vendor") != INTEL_VENDOR)
            continue;
        struct diagnosis tried = open_node(gpu, node);
        if (tried.cause)
            gpu_close(gpu);
        /* Prefer a cause that the user can fix. */
        if (!tried.cause || strcmp(result.cause, "absent") == 0)
            result = tried;
    }
    return result;
}

void gpu_close(struct gpu *gpu)
{
    file_close(&gpu->fd);
}

struct diagnosis gpu_denial(int error)
{
    if (error == KERNEL_ENOTSUPP)
        return diagnosis_make("absent", "",
                              "this kernel's i915 driver has no OA support for this GPU; Arc needs "
                              "Linux 6.2 or later");
    if (!is_denial(error))
        return (struct diagnosis){0};
    return diagnosis_make("i915-paranoid", "sudo sysctl dev.i915.perf_stream_paranoid=0",
                          "there is no permission to record the GPU's counters, which takes root "
                          "or CAP_PERFMON while dev.i915.perf_stream_paranoid is 1");
}

struct diagnosis gpu_probe(pid_t unused)
{
    (void)unused;
    struct gpu gpu;
    struct oa_sets sets = {0};
    struct error err;
    struct diagnosis result = gpu_open(&gpu, GPU_ANY_CARD);
    if (result.cause)
        return result;
    /* No configuration has this id, and the kernel checks the permission first. */
    uint64_t id = UINT32_MAX;
    if (gpu_ioctl(&gpu, DRM_IOCTL_I915_PERF_REMOVE_CONFIG, &id) < 0)
        result = gpu_denial(errno);
    if (!result.cause && oa_sets_load(&sets, gpu.device.chip, NULL, &err) < 0) {
        char *command = strstr(err.text, OA_GET_IT_WITH);
        if (command)
            *command = '\0';
        result = diagnosis_make("oa-metrics", command ? command + strlen(OA_GET_IT_WITH) : "", "%s",
                                err.text);
    }
    oa_sets_free(&sets);
    gpu_close(&gpu);
    return result;
}
