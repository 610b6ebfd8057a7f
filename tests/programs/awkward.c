/* awkward: functions in x86-64 assembly that are hard or unsafe to patch. It calls them all, first
 * freely and then one instruction at a time. At each of those steps a handler makes a traced call
 * and takes a backtrace. With an argument, it only calls them, for that many seconds. */
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>

#include "workload.h"

#define FUNCTION(name, code)                                            \
    long name(long);                                                    \
    __asm__(".globl " #name "\n.type " #name ",@function\n" #name ":\n" \
            ".cfi_startproc\n" code "\n.cfi_endproc\n.size " #name ",.-" #name)
#define PUSH(reg) "push %" #reg "; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %" #reg ", 0;"
#define POP(reg) "pop %" #reg "; .cfi_adjust_cfa_offset -8; .cfi_restore %" #reg ";"

/* They are packed, so none has padding to lend. */
__asm__(".text");
FUNCTION(add_one, "lea 1(%rdi), %rax; nopl (%rax); ret");
FUNCTION(too_short, "ret");
FUNCTION(loops_to_entry, "1: dec %rdi; jg 1b; mov %rdi, %rax; ret");
FUNCTION(lone_return, "mov %rdi, %rax; test %rdi, %rdi; jz 1f; add $5, %rax; js 2f; 1: ret;"
                      "2: neg %rax; jmp 1b");
FUNCTION(calls_at_once, PUSH(rbx) "call add_one; add $1, %rax;" POP(rbx) "ret");
FUNCTION(needs_island, PUSH(rbx) "mov %rdi, %rbx; call add_one; lea 7(%rax,%rbx), %rdi;"
                                 "imul $1000, %rdi, %rdi; call add_one;" POP(rbx) "ret");
FUNCTION(through_pointer, PUSH(rbx) "call *pointer(%rip); add $1, %rax;" POP(rbx) "ret");
FUNCTION(maybe_tail_call, "test %rdi, %rdi; jnz add_one; mov seven(%rip), %rax; ret");
FUNCTION(sets_carry, "mov %rdi, %rax; cmp $2, %rdi; ret");
FUNCTION(reads_carry, PUSH(rbx) "stc; cld; call sets_carry; sbb %rax, %rax;" POP(rbx) "ret");

/* The second part has an FDE and no name, and counts on the red zone. */
FUNCTION(has_fragment, "mov %rdi, -8(%rsp); test %rdi, %rdi; jz .Lfragment; mov %rdi, %rax; ret");
__asm__(".Lfragment: .cfi_startproc; mov -8(%rsp), %rax; add $9, %rax; ret; .cfi_endproc");

FUNCTION(is_jumped_into, "inc %rdi; .Lmiddle: lea 1(%rdi), %rax; nopl (%rax); ret");
FUNCTION(jumps_into_another, "add $1000, %rdi; jmp .Lmiddle");
FUNCTION(holds_data, "mov 1f(%rip), %eax; ret; 1: .long 0x90909090");
FUNCTION(computes_jump, "lea 1f(%rip), %rax; and $1, %edi; lea (%rax,%rdi,2), %rax; jmp *%rax;"
                        "1: inc %edi; mov %edi, %eax; nopl (%rax); ret");

/* The table reads as a return and padding, and is where the next function would like its island. */
FUNCTION(reads_table,
         "lea .Ltable(%rip), %rax; mov 8(%rax), %rcx; mov 16(%rax), %rax; xor %rcx, %rax; ret");
__asm__(".Ltable: .fill 8, 1, 0xc3; .fill 128, 1, 0xcc");
FUNCTION(beside_table, PUSH(rbx) "mov %rdi, %rbx; call add_one; add $1, %rax;" POP(rbx) "ret");
__asm__(".data; pointer: .quad add_one; seven: .quad 7; .text");

/* Fills every register, calls a traced function that changes none, and stores them all. It is a
 * thread's first function and is left untraced, so that this is also the thread's first event. */
struct registers {
    uint64_t general[14];
    uint8_t vector[16][32];
    long double x87;
};

FUNCTION(changes_nothing, "nopl 0(%rax,%rax); nopl 0(%rax,%rax); ret");
#define EACH_GENERAL ".set n, 0; .irp r, rax,rbx,rcx,rdx,rsi,rbp,r8,r9,r10,r11,r12,r13,r14,r15;"
#define EACH_VECTOR ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15;"
#define ROUND_TRIP(name, move, reg)                                                             \
    FUNCTION(name,                                                                              \
             PUSH(rbx) PUSH(rbp) PUSH(r12) PUSH(r13) PUSH(r14) PUSH(r15) PUSH(rdi) EACH_GENERAL \
             "mov n(%rdi), %\\r; .set n, n + 8; .endr;" EACH_VECTOR move                        \
             " 112 + 32 * \\n(%rdi), %" reg "\\n; .endr; fldt 624(%rdi);"                       \
             "call changes_nothing; add $640, %rdi; fstpt 624(%rdi);" EACH_GENERAL              \
             "mov %\\r, n(%rdi); .set n, n + 8; .endr;" EACH_VECTOR move " %" reg               \
             "\\n, 112 + 32 * \\n(%rdi); .endr;" POP(rdi) POP(r15) POP(r14) POP(r13) POP(r12)   \
                 POP(rbp) POP(rbx) "ret")
ROUND_TRIP(round_trip_sse, "movdqu", "xmm");
ROUND_TRIP(round_trip_avx, "vmovdqu", "ymm");
_Static_assert(sizeof(struct registers) == 640, "the assembly knows this");

static void *round_trip(void *unused)
{
    static struct registers both[2];
    bool has_avx = __builtin_cpu_supports("avx");
    for (int turn = 0; turn < 2; turn++) {
        for (size_t i = 0; i < offsetof(struct registers, x87); i++)
            ((uint8_t *)both)[i] = has_avx || i < 112 || (i - 112) % 32 < 16 ? i * 7 + turn + 1 : 0;
        both[0].x87 = 1.25L + turn;
        (has_avx ? round_trip_avx : round_trip_sse)((long)both);
        TELL("registers %s", memcmp(both, both + 1, sizeof *both) ? "changed" : "kept");
    }
    return unused;
}

static long (*const functions[])(long) = {
    add_one,         loops_to_entry,  lone_return,        calls_at_once, needs_island,
    through_pointer, maybe_tail_call, reads_carry,        has_fragment,  is_jumped_into,
    holds_data,      computes_jump,   jumps_into_another, reads_table,   beside_table,
};

#define COUNT (sizeof functions / sizeof *functions)

static long results[COUNT][3], steps, whole_backtraces;
static void *root;

FRAME void call_all(void)
{
    too_short(0);
    for (size_t i = 0; i < COUNT; i++)
        for (int k = 0; k < 3; k++)
            results[i][k] = functions[i]((long[]){0, 3, -9}[k]);
}

static void print_results(void)
{
    for (size_t i = 0; i < COUNT; i++)
        TELL("%ld %ld %ld", results[i][0], results[i][1], results[i][2]);
}

FRAME void on_step(int signal)
{
    void *frames[32];
    steps += signal == SIGTRAP;
    whole_backtraces += frames[backtrace(frames, 32) - 1] == root;
}

FUNCTION(set_trap_flag, "pushf; .cfi_adjust_cfa_offset 8; andl $~0x100, (%rsp); or %edi, (%rsp);"
                        "popf; .cfi_adjust_cfa_offset -8; ret");

int main(int argc, char **argv)
{
    if (argc > 1) {
        FOR_CPU_SECONDS(atof(argv[1]))
        {
            for (int i = 0; i < 100; i++)
                call_all();
        }
        return 0;
    }
    pthread_t thread;
    pthread_create(&thread, NULL, round_trip, NULL);
    pthread_join(thread, NULL);
    call_all();
    print_results();

    void *frames[32];
    root = frames[backtrace(frames, 32) - 1];
    signal(SIGTRAP, on_step);
    set_trap_flag(0x100);
    call_all();
    set_trap_flag(0);
    print_results();
    TELL("%ld backtraces were cut", steps - whole_backtraces);
    fprintf(stderr, "steps: %ld\n", steps);
    return 0;
}
