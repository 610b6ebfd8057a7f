/* requests_in_a_row SECONDS: makes short calls of serve() with no pause for that long, then one
 * long one. Prints when the long one ran, and the longest of the others. */
#include "workload.h"

FRAME void serve(int microseconds)
{
    spin(microseconds / 1e6);
}

int main(int argc, char **argv)
{
    uint64_t longest = 0, start = now_ns(CLOCK_MONOTONIC);
    for (int left = (int)(atof(argv[argc - 1]) * 2000); left > 0; left--) {
        serve(500);
        uint64_t end = now_ns(CLOCK_MONOTONIC);
        longest = end - start > longest ? end - start : longest;
        start = end;
    }
    serve(400000);
    TELL("{\"long\": [%" PRIu64 ", %" PRIu64 "], \"longest_other\": %" PRIu64 "}", start,
         now_ns(CLOCK_MONOTONIC), longest);
    return 0;
}
