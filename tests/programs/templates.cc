// templates SECONDS: spins in a member of a class template.
#include "workload.h"

namespace shop
{
template <typename T> struct Basket {
    FRAME void total(double seconds) const
    {
        spin(seconds);
    }
};
} // namespace shop

int main(int argc, char **argv)
{
    shop::Basket<int>().total(atof(argv[argc - 1]));
    return 0;
}
