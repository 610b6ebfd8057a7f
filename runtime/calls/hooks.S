/* What trampolines call: see code/patch_plan.h. A compiler that knows which registers a callee leaves
 * alone keeps values in them, so all are saved, and the flags too. */
#include <asm/unistd.h>

#include "calls/writer.h"

#define FRAME 136 /* HOOK_FRAME */

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

/* Several times faster than pushf and popf. */
.macro save_basics
    save %rax
    lahf
    seto %al
    push %rax
    .cfi_adjust_cfa_offset 8
    save %rcx
    save %rdx
    save %rsi
.endm

#define WHAT 48
#define PROGRAM_SP (WHAT + FRAME)

.macro restore_basics_and_return
    restore %rsi
    restore %rdx
    restore %rcx
    pop %rax
    .cfi_adjust_cfa_offset -8
    add $127, %al
    sahf
    restore %rax
    ret $FRAME
.endm

.macro begin name
    .p2align 6
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    endbr64
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .text

/* The same as record() in writer.c, where nothing is dropped or taken back. */
begin rearview_trace_call
    .hidden rearview_trace_call
    save_basics
    mov writer@gottpoff(%rip), %rsi
    mov %fs:WRITER_HEADER(%rsi), %rcx
    mov RING_HEAD(%rcx), %rax
    cmp RING_LIMIT(%rcx), %rax
    jae .Lin_c
    rdtsc
    shl $32, %rdx
    or %rax, %rdx
    mov $16, %eax
    xadd %rax, RING_HEAD(%rcx)
    and %fs:WRITER_EVENTS_MASK(%rsi), %rax
    add %fs:WRITER_EVENTS(%rsi), %rax
    lea PROGRAM_SP(%rsp), %ecx
    mov %ecx, 8(%rax)
    and %fs:WRITER_SHADOW_MASK(%rsi), %rcx
    add %fs:WRITER_SHADOW(%rsi), %rcx
    mov WHAT(%rsp), %esi
    mov %esi, 12(%rax)
    mov %rdx, (%rax)
    mov %rdx, (%rcx)
    lea PROGRAM_SP(%rsp), %eax
    mov %eax, 8(%rcx)
    mov %esi, 12(%rcx)
    restore_basics_and_return
end rearview_trace_call

begin rearview_trace_event
    .hidden rearview_trace_event
    save_basics
.Lin_c:
    save %rdi
    mov WHAT + 8(%rsp), %edi
    lea PROGRAM_SP + 8(%rsp), %rsi
    save %r8
    save %r9
    save %r10
    save %r11
    save %rbp
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    and $-16, %rsp
    call writer_note
    mov %rbp, %rsp
    .cfi_def_cfa_register %rsp
    restore %rbp
    restore %r11
    restore %r10
    restore %r9
    restore %r8
    restore %rdi
    restore_basics_and_return
end rearview_trace_event

/* These go on to the real function by a jump. A frame of ours would be part of the saved context,
 * which may be resumed more than once. `note` returns that function. */
.macro interpose name, note
begin \name
    save %rdi
    save %rsi
    lea 24(%rsp), %rdx
    save %rdx
    call \note
    restore %rdx
    restore %rsi
    restore %rdi
    jmp *%rax
end \name
.endm

interpose swapcontext, stacks_note_swap
interpose setcontext, stacks_note_set

/* See restrictions.c. This leaves no frame either, since the call may be clone or vfork. */
begin syscall
    cmp $__NR_prctl, %edi
    je restricting_syscall
    cmp $__NR_seccomp, %edi
    je restricting_syscall
    cmpq $0, next_syscall(%rip)
    je restricting_syscall
    jmp *next_syscall(%rip)
end syscall

    .section .note.GNU-stack, "", @progbits
