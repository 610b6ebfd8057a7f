/* A library to be built with frame pointers and no unwind tables, as JIT code and assembly are. */
#include "workload.h"

FRAME void bare_inner(void (*callback)(void))
{
    callback();
}

FRAME void bare_outer(void (*callback)(void))
{
    bare_inner(callback);
}
