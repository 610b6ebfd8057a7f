/* fuzzer --TARGET [LIBFUZZER'S ARGUMENTS]: with no target, it lists them. */
#include "targets.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static fuzz_function *run;

/* libFuzzer passes over arguments that begin with two dashes. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    run = fuzz_choose(*argc > 1 && strncmp((*argv)[1], "--", 2) == 0 ? (*argv)[1] + 2 : "");
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    run(cursor_over(bytes, size));
    return 0;
}
