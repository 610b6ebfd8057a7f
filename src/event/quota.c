#include "event/quota.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/units.h"

/* Each share is well above what the densest real recordings need. Every thread and marker has a
 * number or a time of its own, which does not compress to less than a byte; a stack copy of 64 KiB
 * may compress to 20. The first allowance holds Intel PT's rings, which a tight loop can fill with
 * next to nothing. */
static const struct {
    const char *what;
    uint64_t allowance, share;
    bool is_size;
} kinds[QUOTA_KIND_END] = {
    [QUOTA_UNPACKED_BYTES] = {"of unpacked data", 320 * MIB, 8192, true},
    [QUOTA_EVENTS] = {"events and table entries", 4000000, 1024, false},
    [QUOTA_THREADS] = {"threads", 100000, 1, false},
    [QUOTA_TRACKS] = {"tracks", 100000, 1, false},
    [QUOTA_MARKS] = {"markers and triggers", 100000, 1, false},
    [QUOTA_FRAMES] = {"different stack frames", 2000000, 256, false},
    [QUOTA_NAMES] = {"different names", 1000000, 8, false},
    [QUOTA_NAME_BYTES] = {"of different names", 64 * MIB, 1024, true},
    [QUOTA_MAPPINGS] = {"inherited mappings", 4000000, 64, false},
};

int quota_begin(struct quota *quota, struct error *err)
{
    *quota = (struct quota){.scale = 1};
    const char *text = getenv(QUOTA_VARIABLE);
    if (!text || !*text)
        return 0;
    char *end;
    double scale = strtod(text, &end);
    if (*end || !(scale > 0))
        return error_set(err, QUOTA_VARIABLE " is '%s'; it takes a factor, such as 10", text);
    quota->scale = scale;
    return 0;
}

void quota_review(struct quota *quota, enum quota_kind kind)
{
    double allowed =
        (double)kinds[kind].allowance + (double)kinds[kind].share * (double)quota->file_bytes;
    quota->allowed[kind] = (uint64_t)MIN(allowed * quota->scale, 0x1p62);
    if (quota->used[kind] > quota->allowed[kind] && !quota->is_exceeded) {
        quota->is_exceeded = true;
        quota->exceeded = kind;
    }
}

int quota_check(const struct quota *quota, const char *file_name, struct error *err)
{
    if (!quota->is_exceeded)
        return 0;
    enum quota_kind kind = quota->exceeded;
    return error_set(err,
                     "%s expands too far for its size, to more than %s %s; if you trust it and "
                     "have the memory, set " QUOTA_VARIABLE "=%g to allow more",
                     file_name,
                     (kinds[kind].is_size ? format_size : format_count)(quota->allowed[kind]).text,
                     kinds[kind].what, quota->scale * 10);
}
