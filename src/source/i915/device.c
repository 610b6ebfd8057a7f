#include "source/i915/device.h"

#include <ctype.h>

#include "base/units.h"

#define SLOWEST_HZ 1000
#define FASTEST_HZ (2 * SECOND)

/* No GPU comes near these, and they bound the work that a file can ask for. */
#define MAX_SLICES 16
#define MAX_SUBSLICES 64
#define MAX_EUS 32

/* From DG2 on, the kernel shows one slice, where the hardware has one for each four subslices. */
#define SUBSLICES_PER_GT_SLICE 4

void oa_device_put(const struct oa_device *device, struct buffer *out)
{
    struct buffer payload = {0};
    const uint32_t fields[] = {(uint32_t)device->timestamp_hz,
                               0,
                               device->pci_id,
                               device->revision,
                               device->min_hz,
                               device->max_hz,
                               device->engine_class,
                               device->engine_instance,
                               device->layout->format};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        buffer_u32(&payload, fields[i]);
    buffer_bytes(&payload, device->set_name, sizeof device->set_name);
    buffer_bytes(&payload, device->set_uuid, sizeof device->set_uuid);
    oa_record_put(out, OA_RECORD_VERSION, &(uint32_t){htole32(OA_FILE_VERSION)}, sizeof(uint32_t));
    oa_record_put(out, OA_RECORD_DEVICE, payload.items, payload.count);
    oa_record_put(out, OA_RECORD_TOPOLOGY, device->topology, device->topology_size);
    vec_free(&payload);
}

/* Anything but printable ASCII becomes a question mark. */
static void read_name(struct cursor *payload, char *name, size_t size)
{
    struct cursor bytes = cursor_take(payload, size);
    for (size_t i = 0; i + 1 < bytes.left && bytes.at[i]; i++)
        name[i] = bytes.at[i] >= ' ' && bytes.at[i] <= '~' ? (char)bytes.at[i] : '?';
}

static int read_description(struct oa_device *device, struct cursor payload, struct error *err)
{
    *device = (struct oa_device){.timestamp_hz = cursor_u64(&payload)};
    uint32_t format;
    uint32_t *fields[] = {&device->pci_id, &device->revision,     &device->min_hz,
                          &device->max_hz, &device->engine_class, &device->engine_instance,
                          &format};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = cursor_u32(&payload);
    read_name(&payload, device->set_name, sizeof device->set_name);
    read_name(&payload, device->set_uuid, sizeof device->set_uuid);
    device->chip = oa_chip_find(device->pci_id);
    device->layout = oa_layout_find(format);
    if (payload.failed || device->timestamp_hz < SLOWEST_HZ || device->timestamp_hz > FASTEST_HZ)
        return error_set(err, "has a damaged description of its GPU");
    return device->layout ? 0
                          : error_set(err,
                                      "has OA reports of format %u, and Rearview reads formats 5, "
                                      "10, 12 and 14",
                                      format);
}

int oa_device_read(struct oa_device *device, struct oa_reader *reader, struct error *err)
{
    device->layout = NULL;
    for (struct oa_record record;
         oa_reader_next(reader, &record) && record.type != OA_RECORD_SAMPLE;) {
        uint32_t version = record.type == OA_RECORD_VERSION ? cursor_u32(&record.payload) : 0;
        if (record.type == OA_RECORD_VERSION && version != OA_FILE_VERSION)
            return error_set(err, "has version %u of IGT's format, and Rearview reads version %d",
                             version, OA_FILE_VERSION);
        if (record.type == OA_RECORD_DEVICE && read_description(device, record.payload, err) < 0)
            return -1;
        if (record.type == OA_RECORD_TOPOLOGY && device->layout) {
            device->topology_size = MIN(record.payload.left, sizeof device->topology);
            if (device->topology_size)
                memcpy(device->topology, record.payload.at, device->topology_size);
            return 0;
        }
    }
    return error_set(err, "is cut off or damaged before the description of its GPU ends");
}

struct topology {
    unsigned slices, subslices, eus; /* The most there can be of each, within the one before. */
    unsigned subslice_offset, subslice_stride, eu_offset, eu_stride;
    struct cursor masks;
};

static struct topology read_topology(const struct oa_device *device)
{
    struct topology topology = {.masks = cursor_over(device->topology, device->topology_size)};
    unsigned flags;
    unsigned *fields[] = {&flags,
                          &topology.slices,
                          &topology.subslices,
                          &topology.eus,
                          &topology.subslice_offset,
                          &topology.subslice_stride,
                          &topology.eu_offset,
                          &topology.eu_stride};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = cursor_u16(&topology.masks);
    if (topology.slices > MAX_SLICES || topology.subslices > MAX_SUBSLICES ||
        topology.eus > MAX_EUS)
        topology.slices = 0;
    return topology;
}

/* The first `count` bits at that offset. */
static uint64_t mask_at(const struct topology *topology, uint64_t offset, unsigned count)
{
    struct cursor masks = topology->masks;
    cursor_take(&masks, offset);
    return count ? cursor_fixed(&masks, howmany(count, 8)) & (UINT64_MAX >> (64 - count)) : 0;
}

static uint64_t subslices_of(const struct topology *topology, uint64_t slice)
{
    if (slice >= topology->slices || !(mask_at(topology, 0, topology->slices) >> slice & 1))
        return 0;
    return mask_at(topology, topology->subslice_offset + slice * topology->subslice_stride,
                   topology->subslices);
}

static bool take_number(const char **text, const char *prefix, uint64_t *number)
{
    size_t size = strlen(prefix);
    if (strncmp(*text, prefix, size) != 0 || !isdigit((unsigned char)(*text)[size]))
        return false;
    *number = strtoull(*text + size, (char **)text, 10);
    return true;
}

/* GtSlice1, GtSlice1XeCore2 or GtSlice1DualSubslice2. */
static bool find_presence(const struct oa_device *device, const struct topology *topology,
                          const char *name, uint64_t *value)
{
    uint64_t slice, subslice;
    if (!take_number(&name, "GtSlice", &slice))
        return false;
    uint64_t mask = subslices_of(topology, slice);
    if (device->layout->tick_shift && topology->slices == 1 && slice < MAX_SLICES)
        mask = subslices_of(topology, 0) >> slice * SUBSLICES_PER_GT_SLICE &
               ((1 << SUBSLICES_PER_GT_SLICE) - 1);
    if (take_number(&name, "XeCore", &subslice) || take_number(&name, "DualSubslice", &subslice))
        mask = subslice < MAX_SUBSLICES ? mask >> subslice & 1 : 0;
    *value = mask != 0;
    return !*name;
}

bool oa_device_value(const struct oa_device *device, const char *name, uint64_t *value)
{
    struct topology topology = read_topology(device);
    unsigned bits_per_slice = device->chip && device->chip->generation < 11 ? 3 : 8;
    uint64_t slice_mask = mask_at(&topology, 0, topology.slices), subslice_mask = 0, eus = 0;
    for (uint64_t slice = 0; slice < topology.slices; slice++) {
        uint64_t mask = subslices_of(&topology, slice);
        subslice_mask |= slice * bits_per_slice < 64 ? mask << slice * bits_per_slice : 0;
        for (; mask; mask &= mask - 1) {
            uint64_t subslice = slice * topology.subslices + (unsigned)__builtin_ctzll(mask);
            eus += (unsigned)__builtin_popcountll(mask_at(
                &topology, topology.eu_offset + subslice * topology.eu_stride, topology.eus));
        }
    }
    uint64_t first_half = subslice_mask & ((UINT64_C(1) << MIN(topology.subslices / 2, 32)) - 1);

    /* Each generation's files have their own names for the same things. */
    const struct {
        const char *names[5];
        uint64_t value;
    } values[] = {
        {{"EuCoresTotalCount", "VectorEngineTotalCount"}, eus},
        {{"EuSlicesTotalCount", "SliceTotalCount"}, (unsigned)__builtin_popcountll(slice_mask)},
        {{"EuSubslicesTotalCount", "EuDualSubslicesTotalCount", "XeCoreTotalCount",
          "VectorEnginePerXeCoreCount"},
         (unsigned)__builtin_popcountll(subslice_mask)},
        {{"EuDualSubslicesSlice0123Count"}, (unsigned)__builtin_popcountll(first_half)},
        {{"EuThreadsCount", "VectorEngineThreadsCount"},
         device->chip ? device->chip->threads_per_eu : 0},
        {{"SliceMask", "GtSliceMask"}, slice_mask},
        {{"SubsliceMask", "DualSubsliceMask", "GtSubsliceMask", "GtDualSubsliceMask"},
         subslice_mask},
        {{"XeCoreMask", "GtXeCoreMask"}, subslice_mask},
        {{"GpuTimestampFrequency"}, device->timestamp_hz},
        {{"GpuMinFrequency"}, device->min_hz},
        {{"GpuMaxFrequency"}, device->max_hz},
        {{"SkuRevisionId"}, device->revision},
        {{"QueryMode"}, 0},
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        for (const char *const *known = values[i].names; *known; known++) {
            if (strcmp(*known, name) == 0) {
                *value = values[i].value;
                return true;
            }
        }
    }
    return find_presence(device, &topology, name, value);
}
