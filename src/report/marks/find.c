/* The markers in the range. The value is a struct event_list, in time order. */
#include "report/find.h"

static void find(void *value, struct analysis *analysis)
{
    *(struct event_list *)value = analysis->totals->marks;
}

const struct finder marks_finder = {sizeof(struct event_list), .find = find};
