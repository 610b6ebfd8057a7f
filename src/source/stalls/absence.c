#include "source/stalls/absence.h"

/* A thread that has run for longer since a pass has come back from that call. */
#define LONGEST_ENTRY_NS (500 * MICROSECOND)

void absence_begin(struct absence *absence, uint64_t time_ns)
{
    absence->start_ns = absence->sure_ns = time_ns;
    absence->away_ns = 0;
    absence->is_start_guessed = absence->has_unread_wait = absence->was_unwatched = false;
}

static bool is_mostly_blocked(const struct absence *absence, uint64_t time_ns)
{
    bool is_away = absence->wait_since_ns && absence->verdict == VERDICT_AWAY;
    uint64_t away_ns = absence->away_ns + (is_away ? minus(time_ns, absence->wait_since_ns) : 0);
    return away_ns >= minus(time_ns, absence->start_ns) / 2;
}

/* A late recorder cannot tell one request from many, except within a single wait. */
static void check_gap(struct absence *absence, uint64_t time_ns)
{
    time_ns = absence->wait_since_ns ?: time_ns;
    uint64_t gap_ns = minus(time_ns, MAX(absence->looked_ns, absence->start_ns));
    if (!absence->needs_looks ||
        gap_ns <= triggers_limit_ns(absence->triggers, absence->trigger) / 2)
        return;
    if (absence->has_skipped_wait)
        absence->sure_ns = MAX(absence->sure_ns, time_ns);
    else
        absence->was_unwatched = true;
}

void absence_look(struct absence *absence, bool is_telling, uint64_t time_ns)
{
    if (!is_telling)
        check_gap(absence, time_ns);
    absence->looked_ns = time_ns;
}

static struct span *span_of(struct absence *absence, uint64_t time_ns)
{
    if (!span_is_open(&absence->span))
        absence->span = span_begin(absence->triggers, absence->trigger, absence->pid, absence->tid,
                                   absence->start_ns);
    bool was_doubted = absence->start_ns == absence->doubted_until_ns;
    absence->span.is_whole &= !was_doubted;
    /* The wait that passed for idle may have been one more of those. */
    absence->span.is_open_at_start |=
        was_doubted || (absence->is_start_guessed && absence->has_unread_wait);
    check_gap(absence, time_ns);
    absence->span.sure_ns = absence->sure_ns;
    absence->span.may_be_several = absence->was_unwatched || (!absence->has_breakpoint &&
                                                              !is_mostly_blocked(absence, time_ns));
    return &absence->span;
}

void absence_cut(struct absence *absence, uint64_t time_ns)
{
    absence->span.is_whole = false;
    span_cut(&absence->span, time_ns);
    absence_begin(absence, 0);
}

static void end(struct absence *absence, uint64_t time_ns)
{
    if (absence->start_ns && !absence->blind_since_ns)
        span_end(span_of(absence, time_ns), time_ns);
    absence_cut(absence, time_ns);
}

static bool has_come_back(const struct absence *absence, uint64_t time_ns)
{
    uint64_t running_ns = absence->running_since_ns ? minus(time_ns, absence->running_since_ns) : 0;
    return !absence->has_just_passed || absence->ran_ns + running_ns > LONGEST_ENTRY_NS;
}

void absence_judge(struct absence *absence, enum wait_verdict verdict)
{
    absence->verdict = verdict;
    if (verdict == VERDICT_AWAY && absence->start_ns && absence->blind_since_ns)
        absence->sure_ns = absence->wait_since_ns;
    else if (verdict == VERDICT_IDLE && has_come_back(absence, absence->wait_since_ns))
        end(absence, absence->wait_since_ns);
    else if (verdict == VERDICT_IDLE)
        absence_cut(absence, absence->wait_since_ns);
}

static void end_wait(struct absence *absence, uint64_t time_ns)
{
    bool is_unread = absence->verdict == VERDICT_UNKNOWN;
    if (is_unread)
        absence_judge(absence, absence->may_be_idle ? VERDICT_IDLE : VERDICT_AWAY);
    if (absence->verdict == VERDICT_IDLE) {
        absence_begin(absence, time_ns);
        absence->is_start_guessed = is_unread;
        absence->has_unread_wait = is_unread && absence->follows_no_pass;
    } else {
        absence->away_ns += minus(time_ns, absence->wait_since_ns);
        absence->has_unread_wait |= is_unread;
    }
    absence->wait_since_ns = 0;
    absence->has_just_passed = false;
}

void absence_set_state(struct absence *absence, enum thread_state state, uint64_t time_ns)
{
    time_ns = MAX(time_ns, absence->doubted_until_ns);
    if (absence->wait_since_ns)
        end_wait(absence, time_ns);
    if (absence->running_since_ns)
        absence->ran_ns += minus(time_ns, absence->running_since_ns);
    absence->running_since_ns = state == THREAD_RUNNING ? time_ns : 0;
    if (state == THREAD_BLOCKED) {
        absence->wait_since_ns = time_ns;
        absence->verdict = VERDICT_UNKNOWN;
        absence->follows_no_pass =
            absence->has_breakpoint && !absence->blind_since_ns && has_come_back(absence, time_ns);
        absence->may_be_idle = !absence->sees_every_pass || !absence->follows_no_pass ||
                               time_ns - absence->other_hit_ns <= LONGEST_ENTRY_NS;
    } else if (state == THREAD_GONE || state == THREAD_UNKNOWN) {
        absence_cut(absence, time_ns);
    }
}

void absence_pass(struct absence *absence, uint64_t time_ns)
{
    if (time_ns < absence->doubted_until_ns)
        return;
    /* A sampler that polls dates a wait only roughly. The thread's wait then begins here. */
    bool is_blocked = absence->wait_since_ns;
    if (is_blocked)
        absence_set_state(absence, THREAD_RUNNING, time_ns);
    end(absence, time_ns);
    absence_begin(absence, time_ns);
    absence->has_just_passed = true;
    absence->running_since_ns = time_ns;
    absence->ran_ns = 0;
    if (is_blocked)
        absence_set_state(absence, THREAD_BLOCKED, time_ns);
}

void absence_set_blind(struct absence *absence, bool is_blind, uint64_t time_ns)
{
    if (!is_blind && absence->blind_since_ns && absence->start_ns) {
        absence->sure_ns = MAX(absence->sure_ns, absence->wait_since_ns ?: time_ns);
        absence->has_just_passed |= !absence->wait_since_ns;
        absence->running_since_ns = absence->running_since_ns ? time_ns : 0;
        absence->ran_ns = 0;
    }
    absence->blind_since_ns = is_blind ? absence->blind_since_ns ?: time_ns : 0;
}

void absence_doubt(struct absence *absence, struct range stretch)
{
    bool is_blocked = absence->wait_since_ns;
    absence->span.is_whole = false;
    span_cut_between(&absence->span, stretch.start_ns, stretch.end_ns);
    absence->wait_since_ns = absence->running_since_ns = 0;
    absence->has_just_passed = true;
    absence->ran_ns = 0;
    absence->doubted_until_ns = stretch.end_ns;
    absence_begin(absence, stretch.end_ns);
    absence_set_state(absence, is_blocked ? THREAD_BLOCKED : THREAD_RUNNING, stretch.end_ns);
}

bool absence_is_under_way(const struct absence *absence)
{
    return absence->start_ns &&
           (!absence->wait_since_ns || absence->verdict == VERDICT_AWAY || !absence->may_be_idle);
}

void absence_tick(struct absence *absence, uint64_t now_ns)
{
    bool is_away = absence->wait_since_ns
                       ? absence->verdict == VERDICT_AWAY
                       : !absence->blind_since_ns && has_come_back(absence, now_ns);
    if (absence->start_ns && is_away)
        span_extend(span_of(absence, now_ns), now_ns, NULL);
    else if (absence->start_ns && absence->wait_since_ns && !absence->may_be_idle)
        span_extend(span_of(absence, absence->wait_since_ns), absence->wait_since_ns, NULL);
}
