#include "code/runtimes/v8/maglev.h"

struct maglev_call maglev_find_call(struct cursor table, uint32_t offset)
{
    cursor_u32(&table);
    uint32_t count = cursor_u32(&table), sizes = cursor_u32(&table);
    cursor_u32(&table);
    bool has_points = sizes & 1;
    size_t registers_size = sizes >> 1 & 7, offset_size = sizes >> 4 & 7,
           point_size = sizes >> 7 & 7;
    while (has_points && count-- && table.left) {
        /* The second and third are one too high, so that 0 can mean none. */
        uint64_t call = cursor_fixed(&table, offset_size), point = cursor_fixed(&table, point_size);
        uint64_t exit = cursor_fixed(&table, offset_size);
        cursor_take(&table, 1 + registers_size);
        if (point && (call == offset || exit - 1 == offset))
            return (struct maglev_call){(uint32_t)call, (uint32_t)point - 1};
    }
    return (struct maglev_call){0};
}

/* How many operands each opcode has. */
static const char operand_counts[] = "643321343331003311101111111111111111101111121";

enum {
    LAST_INTERPRETED_FRAME = 1, /* Its second operand is its function. */
    BEGIN = 14,                 /* So is the next. Its first operand leads back to the basis. */
    MATCH = 44, /* So many steps are as in the basis. Higher opcodes hold that count. */
    MOST_STEPS = 1 << 16,
};

struct step {
    uint8_t opcode;
    uint64_t first, second;
};

static struct step take_step(struct cursor *in)
{
    struct step step = {.opcode = cursor_u8(in)};
    if (step.opcode > MATCH)
        return (struct step){MATCH, step.opcode - (MATCH + 1u), 0};
    for (int i = 0; i < operand_counts[step.opcode] - '0'; i++) {
        uint64_t operand = cursor_varint(in);
        step.first = i == 0 ? operand : step.first;
        step.second = i == 1 ? operand : step.second;
    }
    return step;
}

static bool is_begin(struct step step)
{
    return step.opcode == BEGIN || step.opcode == BEGIN + 1;
}

size_t translation_functions(struct cursor translations, uint32_t offset,
                             uint32_t literals[DEEPEST_INLINING])
{
    struct cursor in = translations, basis = translations;
    cursor_take(&in, offset);
    struct step begin = take_step(&in);
    cursor_take(&basis, offset - begin.first);
    if (!is_begin(begin) || !is_begin(take_step(&basis)))
        return 0;
    size_t count = 0;
    uint64_t matches = 0;
    for (int steps = 0; (in.left || matches) && steps < MOST_STEPS; steps++) {
        struct step step = matches ? (struct step){MATCH, matches, 0} : take_step(&in);
        struct step same = take_step(&basis);
        if (is_begin(step))
            break;
        if (step.opcode == MATCH) {
            if (basis.failed || !step.first)
                return 0;
            matches = step.first - 1;
            step = same;
        }
        if (step.opcode > LAST_INTERPRETED_FRAME)
            continue;
        if (count == DEEPEST_INLINING)
            return 0;
        literals[count++] = (uint32_t)(step.second >> 1); /* The low bit is a sign. */
    }
    return in.failed ? 0 : count;
}
