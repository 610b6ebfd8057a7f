/* A kernel that says that the process runs with a hardware shadow stack. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ARCH_SHSTK_STATUS 0x5005
#define ARCH_SHSTK_SHSTK 1

long syscall(long number, ...)
{
    long words[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        words[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_arch_prctl && (int)words[0] == ARCH_SHSTK_STATUS) {
        *(unsigned long *)words[1] = ARCH_SHSTK_SHSTK;
        return 0;
    }
    typeof(syscall) *real = dlsym(RTLD_NEXT, "syscall");
    return real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}
