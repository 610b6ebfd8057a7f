/* goroutine SECONDS: works on a stack begun as Go's runtime begins one, with a made-up return
 * address just inside a function that never called it. -DGO gives it Go's marking section. */
#include "workload.h"

#ifdef GO
__attribute__((section(".gopclntab"), used)) static const char marking[] = "go";
#endif

void start_on(void *stack, void (*function)(void));
__asm__(".text\n"
        ".type start_on, @function\n"
        "start_on: lea goexit+1(%rip), %rax; mov %rdi, %rsp; push %rax; jmp *%rsi\n"
        ".size start_on, .-start_on\n"
        ".fill 16, 1, 0xcc\n"
        ".type goexit, @function\n"
        "goexit: .cfi_startproc; nop; ud2; .cfi_endproc\n"
        ".size goexit, .-goexit\n");

static double seconds;

FRAME void goroutine_body(void)
{
    spin(seconds);
    _exit(0);
}

int main(int argc, char **argv)
{
    static _Alignas(16) char stack[1 << 16];
    seconds = atof(argv[argc - 1]);
    start_on(stack + sizeof stack - 64, goroutine_body);
}
