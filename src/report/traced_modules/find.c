/* Which functions --calls traced, and why not the others. The recording's description lists the
 * modules. The value is their sum, as a struct traced_module, without those that were refused. */
#include "report/find.h"

static void find(void *value, struct analysis *analysis)
{
    struct traced_module *sum = value;
    vec_each (module, &analysis->input->info.traced_modules)
        for (unsigned i = 0; !*module->refusal && i < VERDICT_END; i++)
            sum->counts[i] += module->counts[i];
}

const struct finder traced_modules_finder = {sizeof(struct traced_module), .find = find};
