#include "source/intel_pt/packets.h"

#include <stdatomic.h>

#include "base/map.h"
#include "base/units.h"
#include "base/worker.h"

#define PAGE_BITS 12

/* A recorder waits for the scan, which does about 100 MB a second on a core. */
#define BYTES_PER_SCANNER MIB
#define MAX_SCANNERS 16

struct scan {
    const struct pt_capture *capture;
    atomic_size_t next_trace, next_scanner;
    struct map pages[MAX_SCANNERS]; /* Each scanner's. */
};

bool packets_configure(struct pt_config *config, const struct pt_hardware *hardware,
                       const uint8_t *bytes, size_t size)
{
    pt_config_init(config);
    config->begin = (uint8_t *)bytes;
    config->end = config->begin + size;
    config->cpuid_0x15_ebx = hardware->tsc_ratio_numerator;
    config->cpuid_0x15_eax = hardware->tsc_ratio_denominator;
    config->mtc_freq = PT_CONFIG_MTC_PERIOD(hardware->config);
    config->nom_freq = (uint8_t)hardware->max_nonturbo_ratio;
    struct pt_cpu cpu = {pcv_intel, (uint16_t)hardware->family, (uint8_t)hardware->model,
                         (uint8_t)hardware->stepping};
    if (cpu.family != hardware->family || cpu.model != hardware->model ||
        pt_cpu_errata(&config->errata, &cpu) < 0) {
        /* Nearly every CPU has this one, and its workaround does no harm on the others. */
        config->errata.bdm70 = 1;
        return false;
    }
    config->cpu = cpu;
    return true;
}

size_t packets_find_sync(const uint8_t *bytes, size_t size, size_t from)
{
    static const char psb[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";
    const size_t psb_size = sizeof psb - 1;
    const uint8_t *found = from < size ? memmem(bytes + from, size - from, psb, psb_size) : NULL;
    if (!found)
        return size;
    /* The packet before may end in the same two bytes, but none that follows begins with them. */
    size_t at = (size_t)(found - bytes);
    while (size - at >= psb_size + 2 && memcmp(bytes + at + psb_size, psb, 2) == 0)
        at += 2;
    return at;
}

static uint64_t expand_address(struct pt_packet_ip packet, uint64_t last)
{
    switch (packet.ipc) {
    case pt_ipc_update_16:
        return last >> 16 << 16 | packet.ip;
    case pt_ipc_update_32:
        return last >> 32 << 32 | packet.ip;
    case pt_ipc_update_48:
        return last >> 48 << 48 | packet.ip;
    case pt_ipc_sext_48:
        return (uint64_t)((int64_t)(packet.ip << 16) >> 16);
    case pt_ipc_full:
        return packet.ip;
    default:
        return last;
    }
}

static void find_pages(const struct pt_capture *capture, const struct pt_trace *trace,
                       struct map *pages)
{
    struct pt_config config;
    packets_configure(&config, &capture->hardware, trace->bytes, trace->size);
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    while (decoder && pt_pkt_sync_forward(decoder) >= 0) {
        uint64_t address = 0;
        for (struct pt_packet packet; pt_pkt_next(decoder, &packet, sizeof packet) >= 0;) {
            if (packet.type == ppt_psb || packet.type == ppt_ovf)
                address = 0;
            if (packet.type != ppt_tip && packet.type != ppt_tip_pge && packet.type != ppt_fup &&
                packet.type != ppt_tip_pgd)
                continue;
            address = expand_address(packet.payload.ip, address);
            if (!map_number(pages, address >> PAGE_BITS))
                map_set_number(pages, address >> PAGE_BITS, 1);
        }
    }
    pt_pkt_free_decoder(decoder);
}

static void scan_traces(void *context)
{
    struct scan *scan = context;
    const struct pt_capture *capture = scan->capture;
    struct map *pages = &scan->pages[scan->next_scanner++];
    for (size_t i; (i = scan->next_trace++) < capture->traces.count;)
        if (capture->traces.items[i].size)
            find_pages(capture, &capture->traces.items[i], pages);
}

static int by_start(const void *a, const void *b)
{
    return ORDER(((const struct code_range *)a)->start, ((const struct code_range *)b)->start);
}

/* A branch from one file to another is indirect, so the trace has its target. */
void packets_find_binaries(const struct pt_capture *capture, bool *is_used)
{
    struct scan scan = {.capture = capture};
    size_t size = 0;
    vec_each (trace, &capture->traces)
        size += trace->size;
    size_t scanners = MIN(MIN(size / BYTES_PER_SCANNER, capture->traces.count), MAX_SCANNERS);
    worker_run_everywhere("pt-scan", scanners, scan_traces, &scan);
    struct fde_table pages = {0};
    for (size_t i = 0; i < scan.next_scanner; i++) {
        map_each (entry, &scan.pages[i])
            vec_push(&pages, (struct code_range){entry->key << PAGE_BITS, 1 << PAGE_BITS});
        map_free(&scan.pages[i]);
    }
    vec_sort(&pages, by_start);
    vec_each (mapping, &capture->mappings) {
        size_t rank = vec_rank(&pages, start, mapping->end - 1);
        is_used[mapping->binary] |=
            capture->binaries.items[mapping->binary].module->fd < 0 ||
            (rank && pages.items[rank - 1].start >> PAGE_BITS >= mapping->start >> PAGE_BITS);
    }
    vec_free(&pages);
}
