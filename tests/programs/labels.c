/* labels: jumps by a table of distances to labels that are each fallen into as well. */
#include <stdio.h>

#define KEEP(x) __asm__ volatile("" : "+r"(x))

__attribute__((noipa)) static int enter_at(int label, int x)
{
    static const int distances[] = {0, &&add - &&triple, &&flip - &&triple, &&end - &&triple};
    if (x != 77)
        goto *(&&triple + distances[label]);
triple:
    x *= 3;
    KEEP(x);
add:
    x += 5;
    KEEP(x);
flip:
    x ^= 9;
    KEEP(x);
end:
    return x;
}

int main(void)
{
    for (int i = 0; i < 4; i++)
        printf("%d\n", enter_at(i, i + 1));
    return 0;
}
