#include "code/runtimes/v8/positions.h"

struct js_position js_position_unpack(uint64_t packed)
{
    bool is_in_script = !(packed & 1); /* Otherwise it is in V8's own source. */
    return (struct js_position){is_in_script ? (uint32_t)(packed >> 1 & 0x3fffffff) - 1
                                             : NO_POSITION,
                                packed >> 31 & 0xffff};
}

static uint64_t take_signed(struct cursor *table)
{
    uint64_t code = cursor_varint(table);
    return code >> 1 ^ -(code & 1);
}

/* Each entry is two steps: in the code, with flags below it, and in the packed position. */
struct js_position js_position_at(const struct v8_version *version, struct cursor table,
                                  uint32_t offset)
{
    uint64_t packed = 0;
    for (uint64_t at = 0; table.left;) {
        at += (uint32_t)(cursor_varint(&table) >> (version->has_position_flags ? 2 : 1));
        if (at > offset)
            break;
        packed += take_signed(&table);
    }
    return js_position_unpack(table.failed ? 0 : packed);
}
