/* Tells whether a softirq is delivering a packet that the thread beneath it has sent.
 *
 * The loopback device puts each packet in its CPU's backlog through netif_rx(). So does veth, again
 * at each hop. A tracepoint costs about 2% of a send, so only that one is used, and the rest is
 * read from the backlog when a packet ends a wait. Network cards' packets pay nothing. */
#pragma once

#include "processors.h"

#define NAPI_STATE_SCHED 1
#define COUNTS_BACKLOG bpf_core_field_exists(((struct softnet_data *)0)->input_queue_tail)

static __always_inline struct softnet_data *softnet_of(struct cpu *cpu, struct task_struct *current)
{
    return per_cpu_variable(cpu, current, setup.softnet_offset);
}

/* The backlog is scheduled and on no list while it is being polled. It is a queue, so the packet is
 * the one in hand if just those that came after it remain. A packet that was steered here (RPS) or
 * dropped upsets the count. It is not static, so that it is verified only once. */
__noinline int delivers_own_packet(void)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (!COUNTS_BACKLOG || !cpu || cpu->sender != (uint64_t)current)
        return false;
    struct softnet_data *softnet = softnet_of(cpu, current);
    uint32_t remaining =
        BPF_CORE_READ(softnet, process_queue.qlen) + BPF_CORE_READ(softnet, input_pkt_queue.qlen);
    if (BPF_CORE_READ(softnet, input_queue_tail) != cpu->last_number) {
        cpu->has_miscounted = true;
        return false;
    }
    return remaining == cpu->last_number - cpu->sent_number &&
           BPF_CORE_READ(softnet, backlog.state) & NAPI_STATE_SCHED &&
           BPF_CORE_READ(softnet, backlog.poll_list.next) == &softnet->backlog.poll_list;
}

static __always_inline bool may_go_to_another_cpu(struct sk_buff *packet)
{
    struct netdev_rx_queue *queue = packet->dev->_rx;
    struct netdev_rx_queue___tagged *tagged = (void *)queue;
    if (bpf_core_field_exists(queue->rps_flow_table))
        return queue->rps_map || queue->rps_flow_table;
    return !bpf_core_field_exists(tagged->rps_flow_table) || queue->rps_map ||
           tagged->rps_flow_table;
}

SEC("tp_btf/netif_rx")
int BPF_PROG(on_packet, struct sk_buff *packet)
{
    struct task_struct *current = bpf_get_current_task_btf();
    struct cpu *cpu = this_cpu();
    if (!COUNTS_BACKLOG || !cpu)
        return 0;
    if (context_of(cpu, current) != IN_TASK &&
        ((uint64_t)packet != cpu->sent || !delivers_own_packet())) {
        cpu->last_number++;
        return 0;
    }
    if (!cpu->sent || cpu->has_miscounted) {
        struct softnet_data *softnet = softnet_of(cpu, current);
        cpu->last_number = BPF_CORE_READ(softnet, input_queue_tail);
    }
    cpu->sent = (uint64_t)packet;
    cpu->sent_number = ++cpu->last_number;
    cpu->sender = may_go_to_another_cpu(packet) ? 0 : (uint64_t)current;
    return 0;
}
