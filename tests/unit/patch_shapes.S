/* Functions for test_patcher.c, which are planned for and never run. Nothing is aligned, so the only
 * padding is what is written here. */
    .intel_syntax noprefix
    .text

.macro function name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

/* Starts with code that cannot move, so that no short jump reaches another case's padding. */
.macro case name
    .cfi_startproc
    .fill 70, 2, 0x050f /* syscall */
    ret
    .cfi_endproc
    function \name
.endm

.macro save register
    push \register
    .cfi_adjust_cfa_offset 8
.endm

.macro restore register
    pop \register
    .cfi_adjust_cfa_offset -8
.endm

case callee
    mov eax, 1
    ret
end callee

case framed
    save rbx
    mov rbx, rdi
    xor edi, edi
    call callee
    add rax, rbx
    add rax, 2
    restore rbx
    ret
end framed

case has_endbr
    endbr64
    mov eax, 1
    ret
end has_endbr

case reads_global
    mov eax, [rip + global]
    cmp dword ptr [rip + global], 7 /* Its displacement is not its last field. */
    ret
end reads_global

case two_returns
    test edi, edi
    {disp8} jz 1f
    inc edi
    mov eax, 1
    ret
1:  mov eax, 2
    ret
end two_returns

case far_branch
    mov eax, 1
    cmp edi, esi
    {disp32} jz 1f
    syscall
1:  mov eax, 2
    ret
end far_branch

case loops_to_entry
1:  sub edi, 0x100
    syscall
    add esi, 3
    {disp8} jg 1b
    syscall
    mov eax, 1
    ret
end loops_to_entry

/* The loop's target is within the five bytes that the entry's jump takes. */
case loops_into_patch
    xor eax, eax
1:  add eax, edi
    dec esi
    syscall
    add edx, 3
    {disp8} jnz 1b
    syscall
    mov eax, 1
    ret
end loops_into_patch

case lone_return
    ret
end lone_return
    .fill 4, 1, 0xcc

case needs_island
    save rbx
    mov ebx, edi
    call callee
    mov eax, 1
    restore rbx
    ret
end needs_island
    .fill 9, 1, 0xcc

/* With no padding, the island takes the place of a run that is moved to make room for it. */
case makes_its_own_island
    save rbx
    mov ebx, edi
    call callee
    mov eax, 1
    mov ecx, 2
    ud2
end makes_its_own_island

case calls_at_once
    save rbx
    call callee
    mov eax, 1
    restore rbx
    ret
end calls_at_once

case calls_pointer_at_once
    save rbx
    call [rip + global]
    mov eax, 1
    restore rbx
    ret
end calls_pointer_at_once

case tail_call
    mov edi, 1
    {disp32} jmp callee
end tail_call

case maybe_tail_call
    test edi, edi
    {disp32} jnz tail_call
    mov eax, 1
    ret
end maybe_tail_call

case tail_call_by_pointer
    mov edi, 1
    jmp [rip + global]
end tail_call_by_pointer

case calls_itself_last
    save rbx
    sub edi, 0x100
    restore rbx
    {disp32} jmp calls_itself_last
end calls_itself_last

case has_cold_part
    mov eax, 1
    test edi, edi
    {disp32} jz has_cold_part.cold
    syscall
    mov eax, 2
    ret
end has_cold_part

case has_cold_part.cold
    mov eax, 3
    ret
end has_cold_part.cold

/* The first case falls into the second, which only the table shows to be a branch target. */
case switches
    lea rdx, [rip + cases]
    movsxd rax, dword ptr [rdx + rdi * 4]
    add rax, rdx
    jmp rax
.Lfirst:
    mov ecx, 1
.Lsecond:
    xor eax, eax
    ret
end switches
    .fill 2, 1, 0xcc

#ifdef FIXED_ADDRESS
case switches_by_address
    mov eax, 1
    jmp [addresses + rdi * 8]
.Lonly:
    mov ecx, 1
    ret
end switches_by_address
#endif

case _setjmp
    xor eax, eax
    ret
end _setjmp

case calls_setjmp
    mov edi, 1
    call _setjmp
    mov eax, 2
    syscall
    mov eax, 3
    ret
end calls_setjmp

case has_no_room_after_setjmp
    mov edi, 1
    call _setjmp
    syscall
    mov eax, 3
    ret
end has_no_room_after_setjmp

case catches
    .cfi_lsda 0x1b, exception_table
    mov edi, 1
.Ltry:
    call callee
    ud2
.Lcatch:
    mov eax, 2
    ud2
end catches

/* These cannot be traced. */

case too_short
    ret
end too_short

case short_with_no_island
    xor eax, eax
    ret
end short_with_no_island

case starts_with_syscall
    syscall
    mov eax, 1
    ret
end starts_with_syscall

case calls_through_stack
    call [rsp + 0x100]
    mov eax, 1
    ret
end calls_through_stack

/* A pointer in data leads to its second byte. */
case pointed_into
    cld
.Lpointed_at:
    mov eax, 1
    ret
end pointed_into

case jumped_into
    mov eax, 1
.Lmiddle:
    add eax, 0x100
    ret
end jumped_into

case jumps_into_another
    mov eax, 2
    {disp32} jmp .Lmiddle
end jumps_into_another

case called_in_middle
    mov eax, 1
    call 1f
1:  mov eax, 2
    ret
end called_in_middle

case has_second_entry
    mov eax, 1
    .type second_entry, @function
second_entry:
    add eax, 0x100
    ret
    .size second_entry, . - second_entry
end has_second_entry

case jumps_anywhere
    save rbx
    mov eax, 1
    jmp rdi
end jumps_anywhere

case hides_its_cases
    mov eax, 1
    jmp rdi
    mov eax, 2
    ret
end hides_its_cases

case adds_to_own_address
    lea rax, [rip + 1f]
    add rax, rdi
    jmp rax
1:  mov eax, 1
    ret
end adds_to_own_address

case adds_to_own_start
    lea rax, [rip + adds_to_own_start]
    add rax, rdi
    jmp rax
end adds_to_own_start

case has_bad_landing_pad
    .cfi_lsda 0x1b, bad_exception_table
    mov eax, 1
    ret
end has_bad_landing_pad

case starts_with_frame
    .cfi_def_cfa_offset 16
    mov eax, 1
    restore rbx
    ret
end starts_with_frame

case has_bad_opcode
    mov eax, 1
    ret
    .byte 0x06
end has_bad_opcode

case jumps_into_instruction
    mov eax, 1
    jz 1f + 1
1:  lock inc dword ptr [rdi]
    mov eax, 2
    ret
end jumps_into_instruction

case reads_itself
    mov eax, [rip + reads_itself]
    ret
end reads_itself

case last
    ret
end last

    .section .rodata
cases:
    .long .Lfirst - cases, .Lsecond - cases, 0

/* No base, no types, and one call site in uleb128: its start, length, landing pad and action. */
exception_table:
    .byte 0xff, 0xff, 1, 4, .Ltry - catches, 5, .Lcatch - catches, 0
bad_exception_table:
    .byte 0xff, 0xff, 1, 4, 0, 5, 2, 0

    .data
    .p2align 3
    .type global, @object
global:
    .quad 0, .Lpointed_at
#ifdef FIXED_ADDRESS
addresses:
    .quad .Lonly
#endif

    .section .note.GNU-stack, "", @progbits
