/* Plans the functions of patch_shapes.S, applies each plan to a copy of the code, and disassembles
 * the result. What is expected is written as one line for each patch, and then the trampolines,
 * with a line for each place that something jumps to. A hook's three instructions show as one
 * <word>. */
#include <Zydis/Zydis.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "source/calls/layout.h"
#include "source/calls/patcher.h"
#include "unit.h"

/* How far from the module the plan is taken to be mapped. */
#define SHIFT 0x10000000u

static const char *library_path, *executable_path;

struct subject {
    struct module *module;
    Elf *elf;
    struct candidate_list functions;
    struct patcher *patcher;
    struct plan_draft draft;
    struct index_list labels; /* Offsets in the plan, in the order in which they were named. */
    FILE *text;
};

static void subject_open(struct subject *subject, const char *path)
{
    *subject = (struct subject){.module = module_new(path, open(path, O_RDONLY))};
    subject->elf = elf_open(subject->module->fd);
    subject->patcher = patcher_open(subject->module, subject->elf, &subject->functions);
}

static void subject_close(struct subject *subject)
{
    patcher_close(subject->patcher);
    elf_end(subject->elf);
    module_release(subject->module);
    vec_free(&subject->functions);
    vec_free(&subject->labels);
    vec_free(&subject->draft.code);
    vec_free(&subject->draft.patches);
    vec_free(&subject->draft.fixups);
    vec_free(&subject->draft.origins);
    vec_free(&subject->draft.islands);
}

/* The count of functions if there is none of that name. */
static size_t index_of(const struct subject *subject, const char *name)
{
    size_t index = 0;
    while (index < subject->functions.count &&
           strcmp(subject->functions.items[index].symbol, name) != 0)
        index++;
    return index;
}

static struct candidate *find(const struct subject *subject, const char *name)
{
    assert_true(index_of(subject, name) < subject->functions.count);
    return &subject->functions.items[index_of(subject, name)];
}

static void add_to_word(uint8_t *bytes, uint32_t amount)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    word += amount;
    memcpy(bytes, &word, sizeof word);
}

/* Traces only this function, with the id 5. */
static enum trace_verdict plan_for(struct subject *subject, const char *name)
{
    struct candidate *chosen = find(subject, name);
    vec_each (function, &subject->functions)
        if (function != chosen)
            function->verdict = VERDICT_NOT_CHOSEN;
    chosen->id = 5;
    if (chosen->verdict == VERDICT_TRACED)
        patcher_place(subject->patcher, index_of(subject, name));
    vec_at(&subject->draft.code, sizeof(struct plan_header) - 1);
    patcher_write(subject->patcher, &subject->draft);
    vec_each (offset, &subject->draft.fixups)
        add_to_word(subject->draft.code.items + *offset, -SHIFT);
    return chosen->verdict;
}

/* From 1; or 0 if nothing has jumped there. */
static size_t label_at(const struct subject *subject, uint32_t offset)
{
    for (size_t i = 0; i < subject->labels.count; i++)
        if (subject->labels.items[i] == offset)
            return i + 1;
    return 0;
}

static void print_address(struct subject *subject, uint64_t address)
{
    if (address >= SHIFT) {
        if (!label_at(subject, (uint32_t)(address - SHIFT)))
            vec_push(&subject->labels, (uint32_t)(address - SHIFT));
        fprintf(subject->text, "L%zu", label_at(subject, (uint32_t)(address - SHIFT)));
        return;
    }
    GElf_Shdr header;
    Elf_Data *table = elf_getdata(elf_section(subject->elf, ".symtab", &header), NULL);
    GElf_Sym symbol, best = {0};
    for (int i = 1; gelf_getsym(table, i, &symbol); i++)
        if (GELF_ST_TYPE(symbol.st_info) != STT_SECTION && symbol.st_value <= address &&
            symbol.st_value > best.st_value)
            best = symbol;
    fputs(elf_strptr(subject->elf, header.sh_link, best.st_name), subject->text);
    if (address != best.st_value)
        fprintf(subject->text, "+%" PRIu64, address - best.st_value);
}

/* Returns its size. */
static size_t print_instruction(struct subject *subject, const uint8_t *bytes, size_t size,
                                uint64_t address)
{
    ZydisDisassembledInstruction decoded;
    assert_true(ZYAN_SUCCESS(
        ZydisDisassembleIntel(ZYDIS_MACHINE_MODE_LONG_64, address, bytes, size, &decoded)));
    char *rest = decoded.text, *number = strstr(rest, "0x00000000");
    if (number) { /* Only addresses are this wide. */
        fprintf(subject->text, "%.*s", (int)(number - rest), rest);
        print_address(subject, strtoull(number, &rest, 16));
    }
    fputs(rest, subject->text);
    return decoded.info.length;
}

/* Returns its size, or 0 if no hook is called there. */
static size_t print_hook(struct subject *subject, uint32_t offset)
{
    static const char *const names[] = {[CALL_ENTER] = "enter",
                                        [CALL_EXIT] = "exit",
                                        [CALL_UNWOUND] = "unwound",
                                        [CALL_WATCH] = "watch",
                                        [CALL_UNWATCH] = "unwatch"};
    struct cursor code = cursor_over(subject->draft.code.items, subject->draft.code.count);
    cursor_take(&code, offset);
    if (code.left < 16 || memcmp(cursor_take(&code, 6).at, "\x48\x8d\x64\x24\x80\x68", 6) != 0)
        return 0;
    uint32_t what = cursor_u32(&code), kind = call_kind_of(what);
    assert_memory_equal(cursor_take(&code, 2).at, "\xff\x15", 2);
    assert_int_equal(offset + 16 + cursor_u32(&code),
                     kind <= CALL_EXIT ? offsetof(struct plan_header, hooks[HOOK_PLAIN])
                                       : offsetof(struct plan_header, hooks[HOOK_OTHER]));
    assert_int_equal(call_function_of(what), kind <= CALL_EXIT ? 5 : kind == CALL_WATCH ? 2 : 0);
    fprintf(subject->text, "<%s>", names[kind]);
    return 16;
}

static void print_patch(struct subject *subject, struct plan_patch patch)
{
    uint8_t code[2 + PATCH_MAX_SIZE];
    assert_int_equal(module_read_code(subject->module, patch.address - 2, code, 2 + patch.size),
                     2 + patch.size);
    assert_memory_equal(code + 2, patch.before, patch.size);
    if (patch.is_shifted)
        add_to_word(patch.after + patch.size - 4, SHIFT);
    memcpy(code + 2, patch.after, patch.size);
    /* Four bytes are the displacement of a jump whose opcode stays. */
    size_t opcode_size = patch.size != 4 ? 0 : code[0] == 0x0f ? 2 : 1;
    print_address(subject, patch.address - opcode_size);
    fputs(": ", subject->text);
    assert_int_equal(print_instruction(subject, code + 2 - opcode_size, opcode_size + patch.size,
                                       patch.address - opcode_size),
                     opcode_size + patch.size);
    fputs("\n", subject->text);
}

static void print_trampolines(struct subject *subject)
{
    const struct buffer *code = &subject->draft.code;
    for (uint32_t first = sizeof(struct plan_header), at = first; at < code->count;) {
        if (label_at(subject, at))
            fprintf(subject->text, "%sL%zu: ", at == first ? "" : "\n", label_at(subject, at));
        else
            fputs("; ", subject->text);
        at += print_hook(subject, at)
                  ?: print_instruction(subject, code->items + at, code->count - at, SHIFT + at);
    }
}

static int by_address(const void *a, const void *b)
{
    return ORDER(((const struct plan_patch *)a)->address, ((const struct plan_patch *)b)->address);
}

/* Closes the subject. */
static void assert_plan(struct subject *subject, const char *name, const char *expected)
{
    assert_int_equal(plan_for(subject, name), VERDICT_TRACED);
    vec_sort(&subject->draft.patches, by_address);
    char *text = NULL;
    size_t size;
    for (int pass = 0; pass < 2; pass++) { /* The first finds the targets of backward jumps. */
        free(text);
        subject->text = open_memstream(&text, &size);
        vec_each (patch, &subject->draft.patches)
            print_patch(subject, *patch);
        print_trampolines(subject);
        fclose(subject->text);
    }
    subject_close(subject);
    assert_owned_equal(text, expected);
}

static void assert_patched(const char *name, const char *expected)
{
    struct subject subject;
    subject_open(&subject, library_path);
    assert_plan(&subject, name, expected);
}

static void assert_refused(const char *name, enum trace_verdict verdict)
{
    struct subject subject;
    subject_open(&subject, library_path);
    if (plan_for(&subject, name) != verdict)
        fail_msg("%s has the verdict %d, not %d", name, find(&subject, name)->verdict, verdict);
    assert_int_equal(subject.draft.patches.count, 0);
    assert_int_equal(subject.draft.code.count, sizeof(struct plan_header));
    subject_close(&subject);
}

TEST(a_small_function_moves_whole)
{
    assert_patched("callee", "callee: jmp L1\n"
                             "L1: <enter>; mov eax, 0x01; <exit>; ret");
}

TEST(only_the_prologue_and_the_epilogue_move)
{
    assert_patched("framed", "framed: jmp L1\n"
                             "framed+14: jmp L2\n"
                             "L1: <enter>; push rbx; mov rbx, rdi; xor edi, edi; jmp framed+6\n"
                             "L2: add rax, 0x02; pop rbx; <exit>; ret");
}

TEST(endbr64_stays_in_place)
{
    assert_patched("has_endbr", "has_endbr+4: jmp L1\n"
                                "L1: <enter>; mov eax, 0x01; <exit>; ret");
}

TEST(moved_instructions_still_reach_their_data)
{
    assert_patched("reads_global",
                   "reads_global: jmp L1\n"
                   "L1: <enter>; mov eax, [global]; cmp dword ptr [global], 0x07; <exit>; ret");
}

TEST(a_moved_short_branch_is_widened_and_leads_to_the_copy)
{
    assert_patched("two_returns",
                   "two_returns: jmp L1\n"
                   "L1: <enter>; test edi, edi; jz L2; inc edi; mov eax, 0x01; <exit>; ret\n"
                   "L2: mov eax, 0x02; <exit>; ret");
}

TEST(a_long_branch_stays_and_is_redirected)
{
    assert_patched("far_branch", "far_branch: jmp L1\n"
                                 "far_branch+7: jz L2\n"
                                 "far_branch+15: jmp L2\n"
                                 "L1: <enter>; mov eax, 0x01; jmp far_branch+5\n"
                                 "L2: mov eax, 0x02; <exit>; ret");
}

TEST(a_loop_to_the_entry_skips_the_hook)
{
    assert_patched("loops_to_entry", "loops_to_entry: jmp L1\n"
                                     "loops_to_entry+8: jmp L2\n"
                                     "loops_to_entry+15: jmp L3\n"
                                     "L1: <enter>\n"
                                     "L4: sub edi, 0x100; jmp loops_to_entry+6\n"
                                     "L2: add esi, 0x03; jnle L4; jmp loops_to_entry+13\n"
                                     "L3: mov eax, 0x01; <exit>; ret");
}

TEST(a_short_jump_into_the_patched_bytes_moves_too)
{
    assert_patched("loops_into_patch", "loops_into_patch: jmp L1\n"
                                       "loops_into_patch+8: jmp L2\n"
                                       "loops_into_patch+15: jmp L3\n"
                                       "L1: <enter>; xor eax, eax\n"
                                       "L4: add eax, edi; dec esi; jmp loops_into_patch+6\n"
                                       "L2: add edx, 0x03; jnz L4; jmp loops_into_patch+13\n"
                                       "L3: mov eax, 0x01; <exit>; ret");
}

TEST(a_patch_may_take_the_padding_after_a_function)
{
    assert_patched("lone_return", "lone_return: jmp L1\n"
                                  "L1: <enter>; <exit>; ret");
}

TEST(a_short_jump_to_an_island_spares_a_call_from_moving)
{
    assert_patched("needs_island", "needs_island: jmp needs_island+19\n"
                                   "needs_island+14: jmp L1\n"
                                   "needs_island+19: jmp L2\n"
                                   "L2: <enter>; push rbx; mov ebx, edi; jmp needs_island+3\n"
                                   "L1: <exit>; ret");
    assert_patched("makes_its_own_island",
                   "makes_its_own_island: jmp makes_its_own_island+13\n"
                   "makes_its_own_island+8: jmp L1\n"
                   "makes_its_own_island+13: jmp L2\n"
                   "L2: <enter>; push rbx; mov ebx, edi; jmp makes_its_own_island+3\n"
                   "L1: mov eax, 0x01; mov ecx, 0x02; jmp makes_its_own_island+18");
}

TEST(a_moved_call_pushes_its_old_return_address)
{
    assert_patched("calls_at_once", "calls_at_once: jmp L1\n"
                                    "calls_at_once+6: jmp L2\n"
                                    "L1: <enter>; push rbx; call L3; int3\n"
                                    "L3: push rax; lea rax, [calls_at_once+6]; "
                                    "mov [rsp+0x08], rax; pop rax; jmp callee\n"
                                    "L2: mov eax, 0x01; pop rbx; <exit>; ret");
    assert_patched("calls_pointer_at_once", "calls_pointer_at_once: jmp L1\n"
                                            "calls_pointer_at_once+7: jmp L2\n"
                                            "L1: <enter>; push rbx; call L3; int3\n"
                                            "L3: push rax; lea rax, [calls_pointer_at_once+7]; "
                                            "mov [rsp+0x08], rax; pop rax; jmp [global]\n"
                                            "L2: mov eax, 0x01; pop rbx; <exit>; ret");
}

TEST(a_tail_call_is_an_exit)
{
    assert_patched("tail_call", "tail_call: jmp L1\n"
                                "L1: <enter>; mov edi, 0x01; <exit>; jmp callee");
    assert_patched("tail_call_by_pointer", "tail_call_by_pointer: jmp L1\n"
                                           "L1: <enter>; mov edi, 0x01; <exit>; jmp [global]");
    assert_patched("calls_itself_last",
                   "calls_itself_last: jmp L1\n"
                   "calls_itself_last+8: jmp L2\n"
                   "L1: <enter>; push rbx; sub edi, 0x100; jmp calls_itself_last+7\n"
                   "L2: <exit>; jmp calls_itself_last");
}

TEST(a_conditional_tail_call_is_an_exit_only_when_taken)
{
    assert_patched("maybe_tail_call", "maybe_tail_call: jmp L1\n"
                                      "L1: <enter>; test edi, edi; jz L2; <exit>; jmp tail_call\n"
                                      "L2: mov eax, 0x01; <exit>; ret");
}

TEST(tail_calls_are_listed_if_their_targets_are_known)
{
    struct subject subject;
    struct index_list targets = {0};
    subject_open(&subject, library_path);
    assert_true(patcher_tail_calls(subject.patcher, index_of(&subject, "framed"), &targets));
    assert_true(
        patcher_tail_calls(subject.patcher, index_of(&subject, "maybe_tail_call"), &targets));
    assert_false(
        patcher_tail_calls(subject.patcher, index_of(&subject, "tail_call_by_pointer"), &targets));
    assert_int_equal(targets.count, 1);
    assert_int_equal(targets.items[0], index_of(&subject, "tail_call"));
    vec_free(&targets);
    subject_close(&subject);
}

TEST(a_cold_fragment_is_part_of_its_function)
{
    struct subject subject;
    subject_open(&subject, library_path);
    assert_int_equal(index_of(&subject, "has_cold_part.cold"), subject.functions.count);
    assert_plan(&subject, "has_cold_part",
                "has_cold_part: jmp L1\n"
                "has_cold_part+7: jz L2\n"
                "has_cold_part+15: jmp L3\n"
                "has_cold_part.cold: jmp L2\n"
                "L1: <enter>; mov eax, 0x01; jmp has_cold_part+5\n"
                "L3: mov eax, 0x02; <exit>; ret\n"
                "L2: mov eax, 0x03; <exit>; ret");
}

TEST(a_switch_is_no_exit_and_its_cases_stay_reachable)
{
    assert_patched("switches", "switches: jmp L1\n"
                               "switches+21: jmp L2\n"
                               "L1: <enter>; lea rdx, [cases]; jmp switches+7\n"
                               "L2: xor eax, eax; <exit>; ret");
    struct subject subject;
    subject_open(&subject, executable_path);
    assert_plan(&subject, "switches_by_address",
                "switches_by_address: jmp L1\n"
                "switches_by_address+12: jmp L2\n"
                "L1: <enter>; mov eax, 0x01; jmp switches_by_address+5\n"
                "L2: mov ecx, 0x01; <exit>; ret");
}

TEST(where_a_longjmp_or_an_exception_arrives_has_a_hook_if_it_fits)
{
    assert_patched("calls_setjmp", "calls_setjmp: jmp L1\n"
                                   "calls_setjmp+10: jmp L2\n"
                                   "calls_setjmp+17: jmp L3\n"
                                   "L1: <enter>; mov edi, 0x01; jmp calls_setjmp+5\n"
                                   "L2: <unwound>; mov eax, 0x02; jmp calls_setjmp+15\n"
                                   "L3: mov eax, 0x03; <exit>; ret");
    assert_patched("catches", "catches: jmp L1\n"
                              "catches+12: jmp L2\n"
                              "L1: <enter>; mov edi, 0x01; jmp catches+5\n"
                              "L2: <unwound>; mov eax, 0x02; jmp catches+17");
    assert_patched("has_no_room_after_setjmp",
                   "has_no_room_after_setjmp: jmp L1\n"
                   "has_no_room_after_setjmp+12: jmp L2\n"
                   "L1: <enter>; mov edi, 0x01; jmp has_no_room_after_setjmp+5\n"
                   "L2: mov eax, 0x03; <exit>; ret");
}

TEST(a_timed_call_ends_at_a_return_and_not_at_a_tail_call)
{
    struct subject subject;
    subject_open(&subject, library_path);
    find(&subject, "maybe_tail_call")->watches = 2;
    find(&subject, "maybe_tail_call")->ends_watches = true;
    assert_plan(&subject, "maybe_tail_call",
                "maybe_tail_call: jmp L1\n"
                "L1: <watch>; <enter>; test edi, edi; jz L2; <exit>; jmp tail_call\n"
                "L2: mov eax, 0x01; <exit>; <unwatch>; ret");
}

TEST(each_place_in_a_trampoline_leads_back_to_its_origin)
{
    /* By offset in the trampoline: the offset in the function, and how much has been pushed. */
    static const struct plan_origin expected[] = {
        {0, 0, 0},  {4, 0, 0},   {5, 0, 128}, {10, 0, 136},  {16, 0, 0}, /* <enter>; push rbx */
        {17, 1, 0}, {23, 1, 8},  {24, 1, 16}, {36, 1, 16},   {37, 1, 8}, /* The moved call. */
        {42, 6, 0}, {47, 11, 0}, {48, 12, 0}, {53, 12, 128}, {64, 12, 0},
    };
    struct subject subject;
    subject_open(&subject, library_path);
    plan_for(&subject, "calls_at_once");
    for (const struct plan_origin *place = expected; place < expected + COUNT_OF(expected);
         place++) {
        const struct plan_origin *origin =
            plan_origin_find(subject.draft.origins.items, subject.draft.origins.count,
                             sizeof(struct plan_header) + place->at);
        assert_int_equal(origin->address - find(&subject, "calls_at_once")->start, place->address);
        assert_int_equal(origin->pushed, place->pushed);
    }
    subject_close(&subject);

    subject_open(&subject, library_path);
    plan_for(&subject, "needs_island");
    uint32_t start = find(&subject, "needs_island")->start;
    assert_int_equal(subject.draft.islands.count, 1);
    assert_int_equal(subject.draft.islands.items[0].at, start + 19);
    assert_int_equal(subject.draft.islands.items[0].address, start);
    subject_close(&subject);
}

TEST(a_function_with_no_room_for_a_jump_is_refused)
{
    assert_refused("too_short", VERDICT_NO_ROOM);
    assert_refused("short_with_no_island", VERDICT_NO_ROOM);
    assert_refused("starts_with_syscall", VERDICT_NO_ROOM);
    assert_refused("calls_through_stack", VERDICT_NO_ROOM);
    assert_refused("pointed_into", VERDICT_NO_ROOM);
}

TEST(functions_that_share_code_are_refused)
{
    assert_refused("jumped_into", VERDICT_SHARES_CODE);
    assert_refused("jumps_into_another", VERDICT_SHARES_CODE);
    assert_refused("called_in_middle", VERDICT_SHARES_CODE);
    assert_refused("has_second_entry", VERDICT_SHARES_CODE);
}

TEST(a_function_whose_branch_targets_are_unknown_is_refused)
{
    assert_refused("jumps_anywhere", VERDICT_UNKNOWN_JUMP);
    assert_refused("hides_its_cases", VERDICT_UNKNOWN_JUMP);
    assert_refused("adds_to_own_address", VERDICT_UNKNOWN_JUMP);
    assert_refused("adds_to_own_start", VERDICT_UNKNOWN_JUMP);
    assert_refused("has_bad_landing_pad", VERDICT_UNKNOWN_JUMP);
}

TEST(code_that_starts_with_a_frame_is_no_function)
{
    assert_refused("starts_with_frame", VERDICT_NOT_CALLED);
}

TEST(what_may_be_data_is_refused)
{
    assert_refused("has_bad_opcode", VERDICT_NOT_CODE);
    assert_refused("jumps_into_instruction", VERDICT_NOT_CODE);
    assert_refused("reads_itself", VERDICT_NOT_CODE);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    library_path = argv[1];
    executable_path = argv[2];
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_function_moves_whole),
        cmocka_unit_test(only_the_prologue_and_the_epilogue_move),
        cmocka_unit_test(endbr64_stays_in_place),
        cmocka_unit_test(moved_instructions_still_reach_their_data),
        cmocka_unit_test(a_moved_short_branch_is_widened_and_leads_to_the_copy),
        cmocka_unit_test(a_long_branch_stays_and_is_redirected),
        cmocka_unit_test(a_loop_to_the_entry_skips_the_hook),
        cmocka_unit_test(a_short_jump_into_the_patched_bytes_moves_too),
        cmocka_unit_test(a_patch_may_take_the_padding_after_a_function),
        cmocka_unit_test(a_short_jump_to_an_island_spares_a_call_from_moving),
        cmocka_unit_test(a_moved_call_pushes_its_old_return_address),
        cmocka_unit_test(a_tail_call_is_an_exit),
        cmocka_unit_test(a_conditional_tail_call_is_an_exit_only_when_taken),
        cmocka_unit_test(tail_calls_are_listed_if_their_targets_are_known),
        cmocka_unit_test(a_cold_fragment_is_part_of_its_function),
        cmocka_unit_test(a_switch_is_no_exit_and_its_cases_stay_reachable),
        cmocka_unit_test(where_a_longjmp_or_an_exception_arrives_has_a_hook_if_it_fits),
        cmocka_unit_test(a_timed_call_ends_at_a_return_and_not_at_a_tail_call),
        cmocka_unit_test(each_place_in_a_trampoline_leads_back_to_its_origin),
        cmocka_unit_test(a_function_with_no_room_for_a_jump_is_refused),
        cmocka_unit_test(functions_that_share_code_are_refused),
        cmocka_unit_test(a_function_whose_branch_targets_are_unknown_is_refused),
        cmocka_unit_test(code_that_starts_with_a_frame_is_no_function),
        cmocka_unit_test(what_may_be_data_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
