#include "encoder.h"

#include <err.h>
#include <intel-pt.h>

#define MTC_TICKS (TSC_PER_CRYSTAL_TICK << MTC_PERIOD)

static void put(struct encoder *encoder, struct pt_packet packet)
{
    if (!encoder->libipt) {
        struct pt_config config;
        pt_config_init(&config);
        config.begin = encoder->packet;
        config.end = encoder->packet + sizeof encoder->packet;
        encoder->libipt = pt_alloc_encoder(&config);
    }
    pt_enc_sync_set(encoder->libipt, 0);
    int size = pt_enc_next(encoder->libipt, &packet);
    if (size < 0)
        errx(1, "cannot encode packet %d: %s", packet.type, pt_errstr(pt_errcode(size)));
    encoder->size += fwrite_unlocked(encoder->packet, 1, size, encoder->out);
}

static void put_cycles(struct encoder *encoder, uint64_t tsc)
{
    if (encoder->timing != TIMING_CYC || tsc <= encoder->counted_tsc)
        return;
    put(encoder, (struct pt_packet){ppt_cyc, .payload.cyc = {tsc - encoder->counted_tsc}});
    encoder->counted_tsc = tsc;
}

static void put_ip(struct encoder *encoder, enum pt_packet_type type, uint64_t ip)
{
    uint64_t changed = ip ^ encoder->last_ip;
    struct pt_packet_ip payload = {pt_ipc_sext_48, ip};
    if (!ip)
        payload.ipc = pt_ipc_suppressed;
    else if (!encoder->last_ip) /* After a restart, the decoder still has the one before. */
        payload.ipc = pt_ipc_sext_48;
    else if (!(changed >> 16))
        payload = (struct pt_packet_ip){pt_ipc_update_16, (uint16_t)ip};
    else if (!(changed >> 32))
        payload = (struct pt_packet_ip){pt_ipc_update_32, (uint32_t)ip};
    put(encoder, (struct pt_packet){type, .payload.ip = payload});
    encoder->last_ip = ip ?: encoder->last_ip;
}

static void flush_bits(struct encoder *encoder)
{
    if (!encoder->bit_count)
        return;
    put_cycles(encoder, encoder->bits_tsc);
    put(encoder, (struct pt_packet){ppt_tnt_8, .payload.tnt = {encoder->bit_count, encoder->bits}});
    for (uint64_t i = 0; i < encoder->deferred_count; i++)
        put_ip(encoder, ppt_tip, encoder->deferred[i]);
    encoder->bits = encoder->bit_count = encoder->deferred_count = 0;
}

static void put_bit(struct encoder *encoder, bool is_taken, uint64_t tsc)
{
    if (!encoder->bit_count)
        encoder->bits_tsc = tsc;
    encoder->bits = encoder->bits << 1 | is_taken;
    if (++encoder->bit_count == 6)
        flush_bits(encoder);
}

static void put_target(struct encoder *encoder, enum pt_packet_type type, uint64_t ip, uint64_t tsc)
{
    flush_bits(encoder);
    put_cycles(encoder, tsc);
    put_ip(encoder, type, ip);
}

static void put_mode(struct encoder *encoder)
{
    put(encoder, (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
}

static void pass_time(struct encoder *encoder, uint64_t tsc)
{
    if (encoder->timing < TIMING_MTC || !encoder->size)
        return;
    for (; encoder->next_mtc_tsc <= tsc; encoder->next_mtc_tsc += MTC_TICKS) {
        flush_bits(encoder);
        put_cycles(encoder, encoder->next_mtc_tsc);
        put(encoder,
            (struct pt_packet){ppt_mtc, .payload.mtc = {encoder->next_mtc_tsc / MTC_TICKS}});
    }
}

void encode_restart(struct encoder *encoder, uint64_t tsc)
{
    encoder->last_ip = encoder->return_count = 0;
    encoder->counted_tsc = tsc;
    encoder->next_mtc_tsc = (tsc / MTC_TICKS + 1) * MTC_TICKS;
    if (encoder->timing >= TIMING_TSC)
        put(encoder, (struct pt_packet){ppt_tsc, .payload.tsc = {tsc}});
    if (encoder->timing >= TIMING_MTC)
        put(encoder, (struct pt_packet){ppt_tma, .payload.tma = {tsc / TSC_PER_CRYSTAL_TICK,
                                                                 tsc % TSC_PER_CRYSTAL_TICK}});
    put(encoder, (struct pt_packet){ppt_cbr, .payload.cbr = {BUS_RATIO}});
}

void encode_sync(struct encoder *encoder, uint64_t ip, uint64_t tsc)
{
    if (encoder->is_enabled) {
        pass_time(encoder, tsc);
        flush_bits(encoder);
        put_cycles(encoder, tsc);
    }
    put(encoder, (struct pt_packet){.type = ppt_psb});
    encoder->synced_at = encoder->size;
    encode_restart(encoder, tsc);
    if (encoder->is_enabled) {
        put_mode(encoder);
        put_ip(encoder, ppt_fup, ip);
    }
    put(encoder, (struct pt_packet){.type = ppt_psbend});
}

static void disable(struct encoder *encoder, uint64_t tsc)
{
    put_target(encoder, ppt_tip_pgd, 0, tsc);
    encoder->is_enabled = false;
}

void encode_interrupt(struct encoder *encoder, uint64_t ip, uint64_t tsc)
{
    if (!encoder->is_enabled)
        return;
    put_target(encoder, ppt_fup, ip, tsc);
    disable(encoder, tsc);
}

void encode_overflow(struct encoder *encoder, uint64_t ip, uint64_t tsc)
{
    flush_bits(encoder);
    put(encoder, (struct pt_packet){.type = ppt_ovf});
    encoder->last_ip = encoder->return_count = 0;
    pass_time(encoder, tsc);
    put_ip(encoder, ppt_fup, ip);
    encoder->is_enabled = true;
}

static void push_return(struct encoder *encoder, const struct step *step)
{
    uint64_t next = step->from + step->size;
    if (step->kind == STEP_CALL && step->to == next)
        return;
    encoder->returns[encoder->return_top++ % RETURN_STACK_SIZE] = next;
    encoder->return_count += encoder->return_count < RETURN_STACK_SIZE;
}

static bool pop_return(struct encoder *encoder, uint64_t to)
{
    if (!encoder->return_count || !encoder->compresses_returns)
        return false;
    encoder->return_count--;
    return encoder->returns[--encoder->return_top % RETURN_STACK_SIZE] == to;
}

void encode_step(struct encoder *encoder, const struct step *step, uint64_t tsc)
{
    if (!encoder->is_enabled) {
        pass_time(encoder, tsc - 1);
        put_cycles(encoder, tsc - 1);
        put_mode(encoder);
        put_ip(encoder, ppt_tip_pge, step->from);
        encoder->is_enabled = true;
    } else if (encoder->size - encoder->synced_at >= encoder->sync_period) {
        encode_sync(encoder, step->from, tsc - 1);
    }
    pass_time(encoder, tsc);
    if (step->kind == STEP_CALL || step->kind == STEP_INDIRECT_CALL)
        push_return(encoder, step);
    bool is_indirect = step->kind == STEP_INDIRECT_CALL || step->kind == STEP_INDIRECT_JUMP;
    if (step->kind == STEP_CONDITIONAL)
        put_bit(encoder, step->to != step->from + step->size, tsc);
    else if (step->kind == STEP_RETURN && pop_return(encoder, step->to))
        put_bit(encoder, true, tsc);
    else if (is_indirect && encoder->defers_targets && encoder->bit_count &&
             encoder->deferred_count < MAX_DEFERRED)
        encoder->deferred[encoder->deferred_count++] = step->to;
    else if (is_indirect || step->kind == STEP_RETURN)
        put_target(encoder, ppt_tip, step->to, tsc);
    else if (step->kind == STEP_SYSTEM_CALL)
        disable(encoder, tsc);
    else if (step->kind == STEP_SIGNAL)
        encode_interrupt(encoder, step->from, tsc);
}

void encode_end(struct encoder *encoder)
{
    flush_bits(encoder);
    pt_free_encoder(encoder->libipt);
    fclose(encoder->out);
}
