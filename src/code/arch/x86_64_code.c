#include "code/arch/x86_64_code.h"

#include "base/map.h"
#include "base/vec.h"

#define LONGEST_INSTRUCTION 15
#define MOST_STEPS 4096
#define LARGEST_FRAME (1 << 24)
#define STACK_ALIGNMENT 16

enum { RSP = 4, RBP = 5, NO_REGISTER = 16 };
enum { MAP_0F = 0x100, MAP_0F38 = 0x200, MAP_0F3A = 0x300, IS_VECTOR = 0x1000 };

struct instruction {
    unsigned size;
    unsigned opcode; /* With its map. */
    bool is_wide;
    bool is_memory; /* The operand is at `base` + `displacement`, and not `base` itself. */
    unsigned reg, base;
    int64_t displacement, immediate;
};

/* What follows each opcode: m is a ModRM byte; b, w, z, v and q are immediates of 1, 2, 2 or 4, up
 * to 8, and 8 bytes; B and Z are a ModRM byte and b or z. x is not decoded. */
static const char one_byte_operands[] = "mmmmbzxxmmmmbzxx"
                                        "mmmmbzxxmmmmbzxx"
                                        "mmmmbzxxmmmmbzxx"
                                        "mmmmbzxxmmmmbzxx"
                                        "xxxxxxxxxxxxxxxx"
                                        "................"
                                        "xxxmxxxxzZbB...."
                                        "bbbbbbbbbbbbbbbb"
                                        "BZxBmmmmmmmmmmmm"
                                        "..........x....."
                                        "qqqq....bz......"
                                        "bbbbbbbbvvvvvvvv"
                                        "BBw.xxBZx.xx.bxx"
                                        "mmmmxxx.mmmmmmmm"
                                        "bbbbbbbbzzxb...."
                                        "xxxx..mm......mm";
static const char two_byte_operands[] = "mmmmx.....x.xmxx"
                                        "mmmmmmmmmmmmmmmm"
                                        "mmmmxxxxmmmmmmmm"
                                        "......x.xxxxxxxx"
                                        "mmmmmmmmmmmmmmmm"
                                        "mmmmmmmmmmmmmmmm"
                                        "mmmmmmmmmmmmmmmm"
                                        "BBBBmmm.mmmmmmmm"
                                        "zzzzzzzzzzzzzzzz"
                                        "mmmmmmmmmmmmmmmm"
                                        "...mBmxx...mBmmm"
                                        "mmmmmmmmmmBmmmmm"
                                        "mmBmBBBm........"
                                        "mmmmmmmmmmmmmmmm"
                                        "mmmmmmmmmmmmmmmm"
                                        "mmmmmmmmmmmmmmmm";

static int64_t take_signed(struct cursor *code, unsigned size)
{
    unsigned unused = 64 - 8 * size;
    return size ? (int64_t)(cursor_fixed(code, size) << unused) >> unused : 0;
}

static void take_operand(struct cursor *code, unsigned rex, struct instruction *out)
{
    uint8_t modrm = cursor_u8(code);
    unsigned mod = modrm >> 6, base = modrm & 7;
    bool has_index = false;
    out->reg = (modrm >> 3 & 7) | (rex & 4) << 1;
    out->is_memory = mod != 3;
    if (out->is_memory && base == RSP) {
        uint8_t sib = cursor_u8(code);
        base = sib & 7;
        has_index = (sib >> 3 & 7) != RSP || rex & 2;
    }
    bool lacks_base = mod == 0 && base == RBP;
    out->base = lacks_base || has_index ? NO_REGISTER : base | (rex & 1) << 3;
    out->displacement = take_signed(code, mod == 1 ? 1 : mod == 2 || lacks_base ? 4 : 0);
}

/* Takes what follows the first byte after the prefixes, up to the opcode. */
static unsigned take_opcode(struct cursor *code, uint8_t first)
{
    if (first == 0x0f) {
        uint8_t second = cursor_u8(code);
        return second == 0x38   ? MAP_0F38 | cursor_u8(code)
               : second == 0x3a ? MAP_0F3A | cursor_u8(code)
                                : MAP_0F | second;
    }
    if (first != 0xc4 && first != 0xc5 && first != 0x62)
        return first;
    unsigned map = cursor_u8(code) & 7; /* VEX or EVEX */
    cursor_take(code, first == 0xc5 ? 0 : first == 0xc4 ? 1 : 2);
    return IS_VECTOR | (first == 0xc5 ? MAP_0F : map << 8) | cursor_u8(code);
}

static char operands_of(unsigned opcode)
{
    unsigned map = opcode & 0xf00;
    if (!map)
        return opcode & IS_VECTOR ? 'x' : one_byte_operands[opcode];
    return map == MAP_0F ? two_byte_operands[opcode & 0xff] : map == MAP_0F3A ? 'B' : 'm';
}

static bool decode(struct cursor code, struct instruction *out)
{
    size_t before = code.left;
    bool is_narrow = false;
    uint8_t byte;
    while ((byte = cursor_u8(&code)) &&
           strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte))
        is_narrow |= byte == 0x66;
    unsigned rex = byte >> 4 == 4 ? byte : 0;
    *out = (struct instruction){.opcode = take_opcode(&code, rex ? cursor_u8(&code) : byte),
                                .is_wide = rex & 8,
                                .reg = NO_REGISTER,
                                .base = NO_REGISTER};
    char operands = operands_of(out->opcode);
    if (strchr("mBZ", operands))
        take_operand(&code, rex, out);
    if ((out->opcode == 0xf6 || out->opcode == 0xf7) && out->reg % 8 < 2) /* test */
        operands = out->opcode == 0xf6 ? 'b' : 'z';
    if (out->opcode >> 4 == 5) /* push and pop */
        out->base = (out->opcode & 7) | (rex & 1) << 3;
    unsigned size = operands == 'q' || (operands == 'v' && out->is_wide) ? 8
                    : strchr("zZv", operands) ? (is_narrow && !out->is_wide ? 2 : 4)
                    : operands == 'w'         ? 2
                                              : strchr("bB", operands) != NULL;
    out->immediate = take_signed(&code, size);
    out->size = (unsigned)(before - code.left);
    return !code.failed && operands != 'x' && out->size <= LONGEST_INSTRUCTION;
}

enum flow { FLOW_ON, FLOW_CALL, FLOW_BRANCH, FLOW_JUMP, FLOW_RETURN, FLOW_LOST };

static enum flow flow_of(const struct instruction *in)
{
    unsigned opcode = in->opcode, group = opcode == 0xff ? in->reg % 8 : 0;
    if (opcode == 0xe8 || group == 2)
        return FLOW_CALL;
    if (opcode >> 4 == 7 || opcode >> 4 == (MAP_0F | 0x80) >> 4 || opcode >> 2 == 0xe0 >> 2)
        return FLOW_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb)
        return FLOW_JUMP;
    if (opcode == 0xc3)
        return FLOW_RETURN;
    bool traps = opcode == 0xcc || opcode == 0xf4 || opcode == (MAP_0F | 0x0b);
    return traps || group == 4 || opcode == 0xc2 ? FLOW_LOST : FLOW_ON;
}

uint64_t x86_64_function_size(struct cursor code)
{
    uint64_t size = 0, limit = code.left, furthest = 0;
    for (struct instruction in; decode(code, &in);) {
        cursor_take(&code, in.size);
        size += in.size;
        enum flow flow = flow_of(&in);
        uint64_t target = size + (uint64_t)in.immediate;
        /* A jump with no condition may be a tail call, unless it is a short one. */
        if ((flow == FLOW_BRANCH || in.opcode == 0xeb) && target < limit)
            furthest = MAX(furthest, target);
        if (flow >= FLOW_JUMP && size > furthest)
            break;
    }
    return size;
}

/* A value in terms of the registers where the path began; or the word that is stored there. */
struct value {
    enum { UNKNOWN, FROM_SP, FROM_FP } origin;
    bool is_loaded;
    int64_t offset;
};

/* One way through the code, from the pc towards a return. */
struct path {
    uint64_t pc;
    struct value sp, fp;
    struct value pushed_at, pushed_fp;
    struct value sp_at_call; /* The last. */
};

static struct value plus(struct value value, int64_t offset)
{
    return value.is_loaded ? (struct value){0}
                           : (struct value){value.origin, false, value.offset + offset};
}

static void load_fp(struct path *path, struct value from)
{
    bool was_pushed =
        from.origin == path->pushed_at.origin && from.offset == path->pushed_at.offset;
    path->fp = was_pushed ? path->pushed_fp : (struct value){from.origin, true, from.offset};
}

static struct value value_of(const struct path *path, unsigned reg, int64_t offset)
{
    return reg == RSP || reg == RBP ? plus(reg == RSP ? path->sp : path->fp, offset)
                                    : (struct value){0};
}

static void assign(struct path *path, unsigned reg, struct value value)
{
    if (reg == RSP || reg == RBP)
        *(reg == RSP ? &path->sp : &path->fp) = value;
}

/* Follows the instructions that compilers use on rsp. Other writes to rbp do not matter, since the
 * caller's rbp is restored before the return. */
static void simulate(struct path *path, const struct instruction *in)
{
    unsigned opcode = in->opcode, operand = in->is_memory ? NO_REGISTER : in->base;
    unsigned group = in->reg % 8;
    if (opcode >> 3 == 0x50 >> 3 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && group == 6)) {
        path->sp = plus(path->sp, -8);
        if (operand == RBP && !path->pushed_at.origin) {
            path->pushed_at = path->sp;
            path->pushed_fp = path->fp;
        }
    } else if (opcode >> 3 == 0x58 >> 3 || opcode == 0x9d || opcode == 0x8f || opcode == 0xc9) {
        if (opcode == 0xc9) /* leave */
            path->sp = plus(path->fp, 0);
        if (operand == RBP || opcode == 0xc9)
            load_fp(path, path->sp);
        path->sp = operand == RSP ? (struct value){0} : plus(path->sp, 8);
    } else if ((opcode == 0x81 || opcode == 0x83) && operand == RSP && group != 7) {
        path->sp = group == 0 || group == 5 ? plus(path->sp, group ? -in->immediate : in->immediate)
                                            : (struct value){0};
    } else if (opcode == 0x89) {
        assign(path, operand, value_of(path, in->reg, 0));
    } else if (opcode == 0x8d || (opcode == 0x8b && !in->is_memory)) {
        assign(path, in->reg, value_of(path, in->base, in->displacement));
    } else if (opcode == 0x8b && in->reg == RBP) {
        load_fp(path, value_of(path, in->base, in->displacement));
    } else if (((opcode == 0x01 || opcode == 0x29 || opcode == 0x21) && operand == RSP) ||
               ((opcode == 0x03 || opcode == 0x2b || opcode == 0x8b) && in->reg == RSP)) {
        path->sp = (struct value){0};
    }
}

static bool conclude(const struct path *path, struct inferred_frame *frame)
{
    struct value cfa = plus(path->sp, 8), fp = path->fp;
    if (!cfa.origin || cfa.offset <= 0 || cfa.offset > LARGEST_FRAME)
        return false;
    /* After a call that never returns, a path runs on into the next function. That one's CFA is 8
     * above the call's stack pointer, and the ABI aligns both to 16. */
    if (path->sp_at_call.origin == cfa.origin &&
        (cfa.offset - path->sp_at_call.offset) % STACK_ALIGNMENT)
        return false;
    bool is_saved = fp.is_loaded && fp.origin == cfa.origin && fp.offset < cfa.offset &&
                    cfa.offset - fp.offset <= INT16_MAX;
    *frame =
        (struct inferred_frame){.cfa_offset = (int32_t)cfa.offset,
                                .fp_below_cfa = (int16_t)(is_saved ? cfa.offset - fp.offset : 0),
                                .is_from_fp = cfa.origin == FROM_FP,
                                .keeps_fp = fp.origin == FROM_FP && !fp.is_loaded && !fp.offset};
    return true;
}

bool x86_64_infer_frame(struct code_reader reader, uint64_t pc, bool is_in_call,
                        struct inferred_frame *frame)
{
    VEC(struct path) paths = {0};
    struct map seen = {0};
    vec_push(&paths, (struct path){.pc = pc,
                                   .sp.origin = FROM_SP,
                                   .fp.origin = FROM_FP,
                                   .sp_at_call.origin = is_in_call ? FROM_SP : UNKNOWN});
    uint8_t block[512];
    uint64_t block_start = 0;
    size_t block_size = 0;
    bool is_found = false;
    while (paths.count && !is_found && seen.count < MOST_STEPS) {
        struct path path = paths.items[--paths.count];
        if (map_number(&seen, path.pc))
            continue;
        map_set_number(&seen, path.pc, 1);
        if (path.pc - block_start >= block_size ||
            block_size - (path.pc - block_start) < LONGEST_INSTRUCTION)
            block_size = reader.read(reader.context, block_start = path.pc, block, sizeof block);
        size_t at = path.pc - block_start;
        struct instruction in;
        if (!decode(cursor_over(block + at, block_size - at), &in))
            continue;
        enum flow flow = flow_of(&in);
        is_found = flow == FLOW_RETURN && conclude(&path, frame);
        simulate(&path, &in);
        path.pc += in.size;
        if (flow == FLOW_CALL) {
            /* Another function's prologue lies between two calls that are aligned differently. */
            if (path.sp_at_call.origin == path.sp.origin &&
                (path.sp.offset - path.sp_at_call.offset) % STACK_ALIGNMENT)
                continue;
            path.sp_at_call = path.sp;
        }
        if (flow == FLOW_BRANCH || flow == FLOW_JUMP) {
            vec_push(&paths, path);
            vec_last(&paths)->pc += (uint64_t)in.immediate;
        }
        if (flow < FLOW_JUMP)
            vec_push(&paths, path);
    }
    vec_free(&paths);
    map_free(&seen);
    return is_found;
}

bool x86_64_frame_after(struct cursor code, struct inferred_frame *frame)
{
    struct path path = {.sp.origin = FROM_SP, .fp.origin = FROM_FP};
    for (struct instruction in; code.left; cursor_take(&code, in.size)) {
        if (!decode(code, &in))
            return false;
        simulate(&path, &in);
    }
    if (path.sp.origin != FROM_SP || path.sp.offset > 0 || path.sp.offset < -LARGEST_FRAME)
        return false;
    bool is_pushed = path.pushed_at.origin == FROM_SP;
    *frame = (struct inferred_frame){.cfa_offset = (int32_t)(8 - path.sp.offset),
                                     .fp_below_cfa =
                                         (int16_t)(is_pushed ? 8 - path.pushed_at.offset : 0),
                                     .keeps_fp = !is_pushed};
    return true;
}

void x86_64_mark_reachable(struct cursor code, uint64_t from, uint8_t *marks)
{
    VEC(uint64_t) pending = {0};
    vec_push(&pending, from);
    for (unsigned steps = 0; pending.count && steps < MOST_STEPS; steps++) {
        uint64_t at = pending.items[--pending.count];
        struct cursor rest = code;
        struct instruction in;
        cursor_take(&rest, at);
        if (!decode(rest, &in))
            continue;
        enum flow flow = flow_of(&in);
        uint64_t next = at + in.size;
        uint64_t targets[] = {
            flow == FLOW_BRANCH || flow == FLOW_JUMP ? next + (uint64_t)in.immediate : UINT64_MAX,
            flow < FLOW_JUMP ? next : UINT64_MAX};
        for (size_t i = 0; i < COUNT_OF(targets); i++) {
            if (targets[i] >= code.left)
                continue;
            if (!marks[targets[i]])
                vec_push(&pending, targets[i]);
            marks[targets[i]] |= CODE_REACHED;
        }
    }
    vec_free(&pending);
}
