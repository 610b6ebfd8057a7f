/* Writes the packets that a core would for a run of steps, tracing user code only. The rules are
 * those of Intel's manual, volume 3, "Intel Processor Trace". */
#pragma once

#include "steps.h"

/* The imagined CPU. Its core runs at the TSC's rate. */
#define TSC_PER_CRYSTAL_TICK 100
#define MTC_PERIOD 3
#define BUS_RATIO 20

enum timing { TIMING_OFF, TIMING_TSC, TIMING_MTC, TIMING_CYC };

#define RETURN_STACK_SIZE 64
#define MAX_DEFERRED 8

/* Set the first five fields, and leave the rest zero. */
struct encoder {
    FILE *out;
    enum timing timing;
    bool compresses_returns;
    bool defers_targets; /* Until the packet of conditional branches that is under way is full. */
    uint64_t sync_period;

    uint64_t size, synced_at;
    bool is_enabled;
    uint64_t last_ip;
    uint64_t bits, bit_count, bits_tsc;
    uint64_t deferred[MAX_DEFERRED], deferred_count;
    uint64_t counted_tsc, next_mtc_tsc;
    uint64_t returns[RETURN_STACK_SIZE], return_top, return_count;
    struct pt_encoder *libipt;
    uint8_t packet[32];
};

/* A sync point, before the instruction at `ip`. */
void encode_sync(struct encoder *encoder, uint64_t ip, uint64_t tsc);

/* The kernel turns tracing on again. That gives the time, but no sync point. */
void encode_restart(struct encoder *encoder, uint64_t tsc);

/* The step ends at `tsc`. It turns tracing on if need be. */
void encode_step(struct encoder *encoder, const struct step *step, uint64_t tsc);

/* The kernel takes over before the instruction at `ip`. */
void encode_interrupt(struct encoder *encoder, uint64_t ip, uint64_t tsc);

/* Packets were lost, and tracing goes on at `ip`. */
void encode_overflow(struct encoder *encoder, uint64_t ip, uint64_t tsc);

void encode_end(struct encoder *encoder);
