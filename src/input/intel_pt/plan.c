#include "input/intel_pt/plan.h"

#include "source/intel_pt/packets.h"

#define PSB_SIZE 16

/* Past this a time is damage. It leaves room to add and subtract. */
#define LATEST_TIME_NS (UINT64_C(1) << 62)

uint64_t plan_time(const struct plan *plan, uint64_t tsc)
{
    const struct pt_capture *capture = plan->capture;
    uint64_t time_ns = capture->clock.pairs.count ? clock_map_to_ns(&capture->clock, tsc)
                       : capture->conversion.mult ? tsc_to_perf_ns(capture->conversion, tsc)
                                                  : 0;
    return time_ns < LATEST_TIME_NS ? time_ns : 0;
}

static uint64_t time_of_switch(const struct plan *plan, uint64_t perf_ns)
{
    struct tsc_conversion conversion = plan->capture->conversion;
    if (!plan->capture->clock.pairs.count || !conversion.mult || !perf_ns)
        return MIN(perf_ns, LATEST_TIME_NS);
    unsigned __int128 scaled = (unsigned __int128)(perf_ns - conversion.zero)
                               << (conversion.shift & 63);
    return plan_time(plan, (uint64_t)(scaled / conversion.mult));
}

struct pt_query_decoder *plan_open(const struct plan *plan, const struct period *period,
                                   int *status, uint64_t *address)
{
    struct pt_config config = plan->config;
    config.begin = (uint8_t *)period->bytes;
    config.end = config.begin + period->size;
    struct pt_query_decoder *decoder = pt_qry_alloc_decoder(&config);
    *address = 0;
    *status = decoder ? pt_qry_sync_set(decoder, address, 0) : -pte_nomem;
    if (*status < 0 || *status & pts_ip_suppressed)
        *address = 0;
    if (*status >= 0)
        return decoder;
    pt_qry_free_decoder(decoder);
    return NULL;
}

/* The query decoder reads ahead, so its first time may be a later one than the sync point's. */
static uint64_t read_start_time(const struct plan *plan, const struct period *period)
{
    struct pt_config config = plan->config;
    config.begin = (uint8_t *)period->bytes;
    config.end = config.begin + period->size;
    struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
    struct pt_packet packet = {.type = ppt_psb};
    int result = decoder ? pt_pkt_sync_set(decoder, 0) : -pte_nomem;
    while (result >= 0 && packet.type != ppt_tsc && packet.type != ppt_psbend)
        result = pt_pkt_next(decoder, &packet, sizeof packet);
    pt_pkt_free_decoder(decoder);
    return result >= 0 && packet.type == ppt_tsc ? plan_time(plan, packet.payload.tsc.tsc) : 0;
}

static void add_period(struct plan *plan, struct trace_origin *origin, struct period period,
                       bool *follows_loss)
{
    int status;
    uint64_t address;
    struct pt_query_decoder *decoder = plan_open(plan, &period, &status, &address);
    pt_qry_free_decoder(decoder);
    if (status < 0) {
        *follows_loss = true;
        return;
    }
    period.start_ns = read_start_time(plan, &period);
    period.is_first = !origin->last_period;
    if (origin->last_period) {
        struct period *last = &plan->periods.items[origin->last_period - 1];
        /* Snapshots of one ring may overlap. */
        if (*follows_loss && period.start_ns && period.start_ns <= last->start_ns)
            return;
        period.reached_ns = MAX(last->reached_ns, last->start_ns);
        last->ending = *follows_loss ? PERIOD_ENDS_IN_LOSS : PERIOD_GOES_ON;
        last->next_ns = period.start_ns;
        last->next_address = address;
    }
    *follows_loss = false;
    vec_push(&plan->periods, period);
    origin->last_period = plan->periods.count;
    plan->size += period.size;
}

static void add_trace(struct plan *plan, uint32_t index)
{
    const struct pt_trace *trace = &plan->capture->traces.items[index];
    struct trace_origin *origin =
        map_object(&plan->origins, plan->capture->is_per_core ? trace->cpu : (uint32_t)trace->tid,
                   sizeof *origin);
    size_t start = packets_find_sync(trace->bytes, trace->size, 0);
    bool follows_loss = trace->follows_loss;
    for (size_t end; start < trace->size; start = end) {
        end = packets_find_sync(trace->bytes, trace->size, start + PSB_SIZE);
        struct period period = {trace->bytes + start, end - start, origin, index,
                                .ending = PERIOD_IS_LAST};
        add_period(plan, origin, period, &follows_loss);
    }
}

void plan_make(struct plan *plan, const struct pt_capture *capture)
{
    *plan = (struct plan){.capture = capture};
    plan->is_cpu_known =
        packets_configure(&plan->config, &capture->hardware, (const uint8_t *)"", 0);
    for (size_t i = 0; capture->is_per_core && i < capture->switches.count; i++) {
        const struct pt_switch *change = &capture->switches.items[i];
        struct trace_origin *origin = map_object(&plan->origins, change->cpu, sizeof *origin);
        uint64_t last_ns = origin->timeslices.count ? vec_last(&origin->timeslices)->time_ns : 0;
        uint64_t time_ns = time_of_switch(plan, change->perf_ns);
        vec_push(&origin->timeslices,
                 (struct timeslice){MAX(time_ns, last_ns), change->pid, change->tid});
    }
    for (uint32_t i = 0; i < capture->traces.count; i++)
        add_trace(plan, i);
}

void plan_free(struct plan *plan)
{
    map_each (entry, &plan->origins)
        vec_free(&((struct trace_origin *)entry->pointer)->timeslices);
    map_free_objects(&plan->origins);
    vec_free(&plan->periods);
}
