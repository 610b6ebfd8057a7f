/* namesakes: has functions of its own that are called as the C library's are, and fails if any is
 * used. Its thread, its child and the library that it loads each wake the tracer. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

__asm__(
    ".text; .irp name, socket, connect, send, sendmsg, recvmsg, getsockopt, poll, close, fcntl64,"
    "fstat64, pread64, pwrite64, mmap64, mremap, munmap, mprotect, madvise, getpid, gettid,"
    "sigaltstack, sigfillset, pthread_sigmask, pthread_mutex_lock, pthread_setcancelstate,"
    "memcmp, strlen, strnlen, stpcpy; .globl \\name; \\name:\n.endr; ud2");

static void *in_thread(void *unused)
{
    puts("in a thread");
    return unused;
}

int main(void)
{
    pthread_t thread;
    int status;
    if (fork() == 0)
        _exit(0);
    wait(&status);
    pthread_create(&thread, NULL, in_thread, NULL);
    pthread_join(thread, NULL);
    printf("%d %d\n", status, !dlopen("libm.so.6", RTLD_NOW));
    return 0;
}
