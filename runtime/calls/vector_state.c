#include "calls/vector_state.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <stdbool.h>
#include <stdint.h>

/* x87, SSE, AVX and AVX-512. Nothing that we call uses the rest. */
#define COMPONENTS 0xe7
#define AREA_SIZE 2688
#define HEADER_WORD (512 / 8)
#define HEADER_WORDS 8

static bool has_xsave;

void vector_state_init(void)
{
    unsigned eax, ebx, ecx, edx;
    has_xsave = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && ecx & bit_OSXSAVE;
}

void with_vector_state_kept(void (*function)(void))
{
    _Alignas(64) volatile uint64_t area[AREA_SIZE / 8];
    for (unsigned i = 0; i < HEADER_WORDS; i++)
        area[HEADER_WORD + i] = 0;
    if (has_xsave)
        __asm__ volatile("xsave64 (%0)" : : "r"(area), "a"(COMPONENTS), "d"(0) : "memory");
    else
        __asm__ volatile("fxsave64 (%0)" : : "r"(area) : "memory");
    function();
    if (has_xsave)
        __asm__ volatile("xrstor64 (%0)" : : "r"(area), "a"(COMPONENTS), "d"(0) : "memory");
    else
        __asm__ volatile("fxrstor64 (%0)" : : "r"(area) : "memory");
}

#else

/* Here the only hooks are those of -finstrument-functions, which are ordinary calls. */
void vector_state_init(void)
{
}

void with_vector_state_kept(void (*function)(void))
{
    function();
}

#endif
