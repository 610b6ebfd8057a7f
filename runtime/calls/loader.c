/* Starts the tracer, and follows the loader as it brings modules and takes them away.
 *
 * The library is linked with -z initfirst, so this runs before any other constructor could start a
 * thread. A later library is patched from the function that the loader calls for debuggers, which
 * comes before any of that library's code has run. To wrap dlopen() instead would change who its
 * caller is, and so where it looks. */
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/single_threaded.h>
#include <unistd.h>

#include "calls/instrumented.h"
#include "calls/plans.h"
#include "calls/request.h"
#include "calls/stacks.h"
#include "calls/unwinding.h"
#include "calls/writer.h"

#define MAX_MODULES 4096

struct known_module {
    uint64_t bias;
    const void *dynamic;
    bool is_loaded;
};

static struct known_module known[MAX_MODULES];
static size_t known_count;

static struct known_module *find_known(const struct link_map *map)
{
    for (size_t i = 0; i < known_count; i++)
        if (known[i].dynamic == map->l_ld && known[i].bias == map->l_addr)
            return &known[i];
    return NULL;
}

static void forget_unloaded(void)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        struct known_module *module = find_known(map);
        if (module)
            module->is_loaded = true;
    }
    size_t kept = 0;
    for (size_t i = 0; i < known_count; i++) {
        if (known[i].is_loaded)
            known[kept++] = (struct known_module){known[i].bias, known[i].dynamic, false};
        else
            plans_forget(known[i].bias);
    }
    known_count = kept;
}

/* Returns whether the recorder wants a request for each later one too. */
static bool patch_new_modules(bool has_threads)
{
    static struct plan_request request;
    bool wants_more = false;
    request.count = 0;
    request.has_executable = !known_count;
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
        if (known_count < MAX_MODULES && !find_known(map)) {
            known[known_count++] = (struct known_module){map->l_addr, map->l_ld, false};
            if (map->l_ld != _DYNAMIC && map->l_addr != _r_debug.r_ldbase)
                request.biases[request.count++] = map->l_addr;
        }
        if (request.count == PLAN_MAX_MODULES || (request.count && !map->l_next)) {
            wants_more = request_plans(&request, has_threads);
            request.count = request.has_executable = 0;
        }
    }
    return wants_more;
}

/* A handler might run code that is half patched. */
static bool update(bool has_threads)
{
    int error = errno;
    sigset_t all, mask;
    writer_pause();
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    forget_unloaded();
    bool wants_more = patch_new_modules(has_threads);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    errno = error;
    writer_resume();
    return wants_more;
}

/* A program that names _r_debug has a stale copy of it. The loader's own is in DT_DEBUG. */
static const struct r_debug *debug_state = &_r_debug;

static void find_debug_state(void)
{
    for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            debug_state = (const struct r_debug *)entry->d_un.d_ptr;
}

static void loader_has_changed(void)
{
    if (debug_state->r_state == RT_CONSISTENT)
        update(false);
}

/* Replaces the loader's r_brk function, which is empty, with a jump to ours. Anything else there is
 * a debugger's, and is left alone. */
#ifdef __x86_64__

static void follow_loader(void)
{
    const uint8_t *code = (const uint8_t *)debug_state->r_brk;
    code += memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
    uint8_t jump[5] = {0xe9};
    int64_t distance = (intptr_t)loader_has_changed - (intptr_t)(code + sizeof jump);
    bool is_padded = code[1] == 0x66 || code[1] == 0x0f || code[1] == 0x90 || code[1] == 0xcc;
    memcpy(jump + 1, &distance, 4);
    if (code[0] == 0xc3 && is_padded && (uintptr_t)code % 16 <= 16 - sizeof jump &&
        distance == (int32_t)distance)
        code_overwrite((uintptr_t)code, jump, sizeof jump);
}

#else

static void follow_loader(void)
{
    enum { REACH = 1 << 27 };
    const uint32_t bti = 0xd503245f, ret = 0xd65f03c0, branch = 0x14000000;
    const uint32_t *code = (const uint32_t *)debug_state->r_brk;
    code += *code == bti;
    int64_t distance = (intptr_t)loader_has_changed - (intptr_t)code;
    uint32_t jump = branch | (uint32_t)(distance >> 2 & 0x3ffffff);
    if (*code == ret && distance > -REACH && distance < REACH)
        code_overwrite((uintptr_t)code, &jump, sizeof jump);
}

#endif

__attribute__((constructor)) static void rearview_start_tracer(int argc, char **argv,
                                                               char **environment)
{
    (void)argc, (void)argv;
    int error = errno;
    /* The C library's own constructor has yet to do this. */
    if (!environ)
        environ = environment;
    stacks_open();
    instrumented_open();
    unwinding_open();
    find_debug_state();
    if (writer_open() && update(!__libc_single_threaded))
        follow_loader();
    errno = error;
}
