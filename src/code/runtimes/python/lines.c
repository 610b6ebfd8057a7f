#include "code/runtimes/python/lines.h"

/* Each pair says how far on a new line begins, and how far on that line is. */
static uint32_t line_in_3_9(struct cursor in, uint32_t line, uint64_t offset)
{
    for (uint64_t start = 0; in.left && (start += cursor_u8(&in)) <= offset;)
        line += (uint32_t)(int8_t)cursor_u8(&in);
    return line;
}

/* Each pair has the size of a stretch of bytecode, and how far on its line is. */
static uint32_t line_in_3_10(struct cursor in, uint32_t line, uint64_t offset)
{
    enum { NO_LINE = -128 };
    for (uint64_t end = 0; in.left;) {
        end += cursor_u8(&in);
        int8_t step = (int8_t)cursor_u8(&in);
        line += step == NO_LINE ? 0 : (uint32_t)step;
        if (offset < end)
            return step == NO_LINE ? 0 : line;
    }
    return 0;
}

/* Six bits to a byte, least first, with the sign in the lowest bit. */
static uint32_t signed_varint(struct cursor *in)
{
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 6) {
        uint8_t byte = cursor_u8(in);
        value |= (uint32_t)(byte & 63) << shift;
        if (!(byte & 64))
            break;
    }
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* Only the first byte of an entry has its top bit set. It has the entry's form, and how many
 * instructions that covers. Columns are skipped. */
static uint32_t line_from_3_11(struct cursor in, uint32_t line, uint64_t offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14, NO_LINE = 15 };
    for (uint64_t end = 0; in.left;) {
        uint8_t first = cursor_u8(&in);
        if (!(first & 0x80))
            continue;
        unsigned form = first >> 3 & 15;
        if (form == NO_COLUMNS || form == LONG)
            line += signed_varint(&in);
        else if (form > SAME_LINE && form != NO_LINE)
            line += form - SAME_LINE;
        end += 2 * ((first & UINT64_C(7)) + 1);
        if (offset < end)
            return form == NO_LINE ? 0 : line;
    }
    return 0;
}

uint32_t python_line(unsigned minor, struct cursor table, uint32_t first_line, int32_t offset)
{
    if (offset < 0)
        return first_line;
    return (minor == 9    ? line_in_3_9
            : minor == 10 ? line_in_3_10
                          : line_from_3_11)(table, first_line, (uint64_t)offset);
}
