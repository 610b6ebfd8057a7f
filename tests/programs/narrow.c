/* A 32-bit x86 program that needs no C library: counts to ROUNDS in _start > outer > inner. */

__attribute__((noipa)) void inner(void)
{
    for (volatile unsigned round = 0; round < ROUNDS; round++)
        continue;
}

__attribute__((noipa)) void outer(void)
{
    inner();
}

__asm__(".text\n"
        ".globl _start\n"
        "_start:\n"
        ".cfi_startproc\n"
        ".cfi_undefined eip\n"
        "call outer\n"
        "mov $1, %eax\n" /* exit(0) */
        "xor %ebx, %ebx\n"
        "int $0x80\n"
        ".cfi_endproc\n");
