/* Follows a CPython thread's frames through its memory. The same code runs in the recorder, in the
 * timer's library and, as eBPF, in the kernel. Whoever includes it defines python_fetch(). */
#pragma once

#include "frames.h"

struct python_reader;

static bool python_fetch(struct python_reader *reader, uint64_t address, void *bytes,
                         uint32_t size);

/* 0 if it cannot be read. */
static inline uint64_t python_word(struct python_reader *reader, uint64_t address)
{
    uint64_t word;
    return python_fetch(reader, address, &word, sizeof word) ? word : 0;
}

static inline bool python_fetch_object(struct python_reader *reader, uint64_t address,
                                       struct python_object *object, uint32_t size)
{
    return python_fetch(reader, address, object, size % sizeof *object);
}

/* A narrower member is in the low bits of the result. */
static inline uint64_t python_member(const struct python_object *object, uint32_t offset)
{
    return object->words[offset / 8 % PYTHON_OBJECT_WORDS] >> offset % 8 * 8;
}

static inline uint64_t python_mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
}

/* Memory that is freed is soon used again for the same kind of object, so a code object's pointers
 * alone could match by chance. The hash of its name stands for that text. */
static inline uint64_t python_identity(const struct python_layout *layout,
                                       const struct python_object *code, uint64_t name_hash)
{
    uint64_t hash = python_mix(name_hash, python_member(code, layout->code_name));
    hash = python_mix(hash, python_member(code, layout->code_file));
    hash = python_mix(hash, python_member(code, layout->code_lines));
    hash = python_mix(hash, (uint32_t)python_member(code, layout->code_first_line));
    return name_hash ? hash | 1 : 0;
}

/* Leaves the code object in `object`. */
static inline uint64_t python_identify(struct python_reader *reader,
                                       const struct python_layout *layout, uint64_t code,
                                       struct python_object *object)
{
    if (!python_fetch_object(reader, code, object, layout->code_size))
        return 0;
    uint64_t name = python_member(object, layout->code_name);
    return python_identity(layout, object, python_word(reader, name + layout->text_hash));
}

/* The innermost frame of a thread state; 0 if it has none. */
static inline uint64_t python_innermost(struct python_reader *reader,
                                        const struct python_layout *layout, uint64_t thread)
{
    uint64_t frame = python_word(reader, thread + layout->thread_frame);
    /* From 3.15 each has a root that is no call, and keeps that when it is freed. */
    if (layout->minor >= 15 && !python_word(reader, frame + layout->frame_previous))
        return 0;
    return layout->has_cframe ? python_word(reader, frame + layout->cframe_frame) : frame;
}

/* As the loop starts, it links its _PyCFrame in before it has filled that in. */
static inline bool python_may_be_linking(const struct python_layout *layout, uint64_t pc)
{
    return layout->has_cframe && pc - layout->loop < PYTHON_PROLOGUE_SIZE;
}

/* The innermost frame of the loop before that one. */
static inline uint64_t python_innermost_before(struct python_reader *reader,
                                               const struct python_layout *layout, uint64_t thread)
{
    uint64_t cframe = python_word(reader, thread + layout->thread_frame);
    uint64_t previous = python_word(reader, cframe + layout->cframe_frame + sizeof cframe);
    return python_word(reader, previous + layout->cframe_frame);
}

/* For a frame that has no caller. A generator has none while it yields, or is about to resume. */
static inline bool python_is_root(const struct python_frame *frame)
{
    return frame->flags && !(frame->flags & PYTHON_FRAME_IS_RESUMED);
}

/* Fills in all but the identity of the frame that `object` holds. Returns its caller's address. */
static inline uint64_t python_decode(const struct python_layout *layout, uint64_t address,
                                     const struct python_object *object, struct python_frame *frame)
{
    enum { TAG_BITS = 3, GENERATOR_OWNER = 1, FIRST_SHIM_OWNER = 3 };
    uint64_t position = python_member(object, layout->frame_position);
    uint8_t owner = (uint8_t)python_member(object, layout->frame_owner);
    uint8_t is_entry = (uint8_t)python_member(object, layout->frame_owner - 1U); /* In 3.11. */
    frame->address = address;
    frame->code = python_member(object, layout->frame_code) & ~(uint64_t)TAG_BITS;
    frame->identity = 0;
    if (layout->minor < 11) {
        frame->offset = (int32_t)((uint32_t)position << (layout->minor == 10));
        frame->flags = PYTHON_FRAME_IS_ENTRY;
    } else {
        frame->offset = (int32_t)(position - frame->code - layout->code_size);
        frame->flags = layout->minor > 11 ? (owner >= FIRST_SHIM_OWNER ? PYTHON_FRAME_IS_SHIM : 0)
                       : !is_entry        ? 0
                       : owner == GENERATOR_OWNER ? PYTHON_FRAME_IS_ENTRY | PYTHON_FRAME_IS_RESUMED
                                                  : PYTHON_FRAME_IS_ENTRY;
    }
    return python_member(object, layout->frame_previous);
}
