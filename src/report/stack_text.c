#include "report/stack_text.h"

#include "base/import_path.h"
#include "base/text.h"
#include "event/plumbing.h"

#define ARROW " > "
#define GAP "..."
#define WIDEST_NAME 56

/* Of a longer stack, only the outermost call and this many at the leaf can be shown. */
#define MOST_FRAMES 128

struct shown_frame {
    char *label;
    size_t width;
    enum frame_rank rank;
    bool is_kept;
};

NAMED_VEC(shown_frames, struct shown_frame);

static bool is_in_libc(const struct catalog *catalog, uint32_t stack)
{
    return strstr(stack_module(catalog, stack)->path, "/libc.so");
}

static struct shown_frame frame_of(const struct catalog *catalog, uint32_t stack, size_t widest)
{
    /* The C library's lines would take the room of the program's. */
    char *label = stack_label(
        catalog, is_in_libc(catalog, stack) ? catalog->stacks.items[stack].plain : stack);
    const char *shorter = without_import_path(label);
    memmove(label, shorter, strlen(shorter) + 1);
    return (struct shown_frame){label, MIN(text_width(label), widest), frame_rank(catalog, stack),
                                false};
}

/* Says whether the kept frames fit, and prints them if `out` is not NULL. */
static bool lay_out(const struct shown_frames *frames, struct room room, FILE *out)
{
    size_t used = 0, line = 1;
    vec_each (frame, frames) {
        bool is_first = frame == frames->items;
        if (!frame->is_kept && !is_first && !frame[-1].is_kept)
            continue;
        size_t width = frame->is_kept ? frame->width : strlen(GAP);
        bool wraps = !is_first && used + strlen(ARROW) + width > room.width;
        line += wraps;
        used = (wraps ? strlen(ARROW) - 1 : is_first ? 0 : used + strlen(ARROW)) + width;
        if (!out)
            continue;
        if (wraps && line <= room.lines)
            fprintf(out, "\n%*s%s", room.indent, "", &ARROW[1]);
        else if (!is_first)
            fputs(ARROW, out);
        text_print(out, frame->is_kept ? frame->label : GAP, width);
    }
    return line <= room.lines;
}

static bool try_to_keep(struct shown_frames *frames, struct shown_frame *frame, struct room room)
{
    if (frame->is_kept || !frame->label)
        return frame->is_kept;
    frame->is_kept = true;
    return frame->is_kept = lay_out(frames, room, NULL);
}

/* The leaf matters most, then the program's innermost frame and the call that it made, then the
 * head and a blocked thread's last call, and then the rest by rank, from the leaf up. */
static void choose(struct shown_frames *frames, struct room room)
{
    vec_each (frame, frames)
        frame->is_kept = frame->label;
    if (!frames->count || lay_out(frames, room, NULL))
        return;
    struct shown_frame *own = NULL;
    vec_each (frame, frames) {
        frame->is_kept = frame == vec_last(frames);
        own = frame->rank == FRAME_OF_PROGRAM ? frame : own;
    }
    if (own)
        try_to_keep(frames, own, room);
    try_to_keep(frames, frames->items, room);
    if (own && own != vec_last(frames))
        try_to_keep(frames, own + 1, room);
    if (frames->count > 1 && strcmp(vec_last(frames)->label, BLOCKED_FRAME) == 0)
        try_to_keep(frames, vec_last(frames) - 1, room);
    for (enum frame_rank rank = 0; rank < FRAME_RANK_END; rank++)
        for (size_t i = frames->count; i--;)
            if (frames->items[i].rank == rank && !try_to_keep(frames, &frames->items[i], room))
                return;
}

void print_calls(FILE *out, const struct catalog *catalog, size_t skipped, uint32_t last,
                 struct room room)
{
    struct stack_path path = {0};
    catalog_path(catalog, last, &path);
    struct shown_frames frames = {0};
    size_t head = MIN(skipped, path.count - 1);
    for (size_t i = head; i < path.count; i++) {
        if (i == head + 1 && path.count - i > MOST_FRAMES) {
            vec_push(&frames, (struct shown_frame){.rank = FRAME_RANK_END});
            i = path.count - MOST_FRAMES;
        }
        vec_push(&frames, frame_of(catalog, path.items[i],
                                   head + 1 == path.count ? room.width : WIDEST_NAME));
    }
    choose(&frames, room);
    lay_out(&frames, room, out);
    vec_each (frame, &frames)
        free(frame->label);
    vec_free(&frames);
    vec_free(&path);
}

void print_stack(FILE *out, const struct catalog *catalog, uint32_t first, uint32_t last,
                 struct room room)
{
    /* With lines, the program's call into the C library is the one to see. */
    while (catalog->stacks.items[last].plain != last && is_in_libc(catalog, last) &&
           is_in_libc(catalog, catalog->stacks.items[last].parent))
        last = catalog->stacks.items[last].parent;
    uint32_t startup = last;
    while (startup && !stack_is_startup(catalog, startup))
        startup = catalog->stacks.items[startup].parent;
    size_t above_first = first ? catalog->stacks.items[first].depth - 1 : 0;
    print_calls(out, catalog, MAX(above_first, catalog->stacks.items[startup].depth), last, room);
}
