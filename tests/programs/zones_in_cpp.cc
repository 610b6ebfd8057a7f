// Zones in templates, inline functions and lambdas, left by an exception.
#include <rearview/trace.h>

template <typename T> inline void fail(T value)
{
    REARVIEW_ZONE("template");
    REARVIEW_COUNTER("value", value);
    throw value;
}

int main()
{
    try {
        REARVIEW_ZONE("try");
        [] {
            REARVIEW_ZONE_TEXT("lambda");
            fail(3);
        }();
    } catch (int) {
        REARVIEW_BEGIN("catch");
        REARVIEW_END();
    }
    REARVIEW_FRAME_END();
    REARVIEW_MARK("end");
    return rearview_is_on() ? 0 : 3;
}
