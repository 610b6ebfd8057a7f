// Calls each of a few functions with awkward names once. The first argument says which it is.
#include "workload.h"

static volatile long sink;

namespace shop
{
struct Cart {
    FRAME static void add(int which)
    {
        sink = which;
    }
    FRAME static void add(long which, const char *)
    {
        sink = which;
    }
};

template <typename T> FRAME void total(T which)
{
    sink = which;
}
} // namespace shop

// As rustc mangles engine::physics::step and engine::render, in its two schemes.
FRAME void legacy(long which) __asm__("_ZN6engine7physics4step17h0123456789abcdefE");
FRAME void v0(long which) __asm__("_RNvCs1234_6engine6render");
void legacy(long which)
{
    sink = which;
}
void v0(long which)
{
    sink = which;
}

int main()
{
    shop::Cart::add(1);
    shop::Cart::add(2, "");
    shop::total<long>(3);
    legacy(4);
    v0(5);
    return getppid() == -1;
}
