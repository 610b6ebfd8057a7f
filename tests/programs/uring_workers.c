/* uring_workers SECONDS: waits beside many of io_uring's threads, which never run user code.
 * Where io_uring is denied it waits alone. */
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "workload.h"

FRAME static void wait_here(double seconds)
{
    nap(seconds);
}

int main(int argc, char **argv)
{
    int rings = 0;
    for (int i = 0; i < 40; i++) {
        struct io_uring_params params = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 1};
        rings += syscall(SYS_io_uring_setup, 1, &params) >= 0;
    }
    TELL("{\"rings\": %d}", rings);
    nap(0.1);
    wait_here(argc > 1 ? atof(argv[1]) : 0.3);
    return 0;
}
