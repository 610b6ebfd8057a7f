#include "commands/other_commands.h"

#include <string.h>

#include "commands/command_buffer.h"

/* Such commands take only integers, handles and pointers, and at most 15 of them. Every ABI that
 * Linux has for Vulkan lets a function pass on more of these than it was given. */
/* clang-format off */
#define WORDS(type) \
    type a, type b, type c, type d, type e, type f, type g, type h, type i, type j, type k, \
    type l, type m, type n, type o
/* clang-format on */

typedef void command(VkCommandBuffer handle, WORDS(uint64_t));

static command *prepare(VkCommandBuffer handle, unsigned slot)
{
    struct device *device = device_of(handle);
    command_buffer_note_action(command_buffer_find(device, handle));
    return (command *)device->other_commands[slot];
}

/* A slot is written as two hexadecimal digits. */
#define WRAPPER(slot)                                                          \
    static void rearview_vkCmd_##slot(VkCommandBuffer handle, WORDS(uint64_t)) \
    {                                                                          \
        prepare(handle, 0x##slot)(handle, WORDS());                            \
    }
#define POINTER(slot) rearview_vkCmd_##slot,

/* clang-format off */
#define SIXTEEN(X, n) \
    X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7) \
    X(n##8) X(n##9) X(n##a) X(n##b) X(n##c) X(n##d) X(n##e) X(n##f)
#define SLOTS(X) \
    SIXTEEN(X, 0) SIXTEEN(X, 1) SIXTEEN(X, 2) SIXTEEN(X, 3) \
    SIXTEEN(X, 4) SIXTEEN(X, 5) SIXTEEN(X, 6) SIXTEEN(X, 7)

SLOTS(WRAPPER)
static command *const wrappers[MAX_OTHER_COMMANDS] = {SLOTS(POINTER)};
/* clang-format on */

static bool has_prefix(const char *name, const char *prefix)
{
    return strncmp(name, prefix, strlen(prefix)) == 0;
}

/* Commands that only set state may lie between the parts of a pass. Draws are always within one. */
static bool is_action(const char *name)
{
    static const char *const others[] = {"vkCmdSet", "vkCmdBind", "vkCmdPush", "vkCmdDraw"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (has_prefix(name, others[i]))
            return false;
    return has_prefix(name, "vkCmd");
}

PFN_vkVoidFunction other_commands_wrap(struct device *device, const char *name,
                                       PFN_vkVoidFunction next)
{
    if (!next || !is_action(name))
        return next;
    for (unsigned slot = 0; slot < MAX_OTHER_COMMANDS; slot++) {
        PFN_vkVoidFunction known = NULL;
        if (atomic_compare_exchange_strong(&device->other_commands[slot], &known, next) ||
            known == next)
            return (PFN_vkVoidFunction)wrappers[slot];
    }
    return next;
}

bool other_commands_are_seen(const struct device *device)
{
    return !device->other_commands[MAX_OTHER_COMMANDS - 1];
}
