/* fibre SECONDS START: works on a stack of its own. Its first return address is the one that
 * makecontext gives it, or is "made-up", "zero" or "unmapped". */
#include <string.h>
#include <ucontext.h>

#include "workload.h"

void start_on(void *stack, void (*function)(void), const void *return_address);
extern const char fibre_exit[];
__asm__(".text\n"
        ".type start_on, @function\n"
#ifdef __x86_64__
        "start_on: mov %rdi, %rsp; push %rdx; jmp *%rsi\n"
#else
        "start_on: mov sp, x0; mov x30, x2; br x1\n"
#endif
        ".size start_on, .-start_on\n"
        ".fill 16, 1, 0\n"
        ".type fibre_exit, @function\n"
        "fibre_exit: .cfi_startproc; nop; nop; .cfi_endproc\n"
        ".size fibre_exit, .-fibre_exit\n");

static double seconds;

FRAME void fibre_work(void)
{
    spin(seconds);
}

FRAME void fibre_body(void)
{
    fibre_work();
    _exit(0);
}

int main(int argc, char **argv)
{
    static _Alignas(16) char stack[1 << 16];
    seconds = atof(argv[1]);
    if (strcmp(argv[2], "makecontext") == 0) {
        ucontext_t fibre;
        getcontext(&fibre);
        fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&fibre, fibre_body, 0);
        setcontext(&fibre);
    }
    start_on(stack + sizeof stack - 64, fibre_body,
             strcmp(argv[2], "made-up") == 0 ? fibre_exit
             : strcmp(argv[2], "zero") == 0  ? NULL
                                             : (void *)4096);
}
