/* swapper API WAY: an OpenGL program that calls a swap function, which it finds in that way:
 * "dlsym", or else the name to give to the API's GetProcAddress. For each byte on stdin it draws 10
 * frames. If the byte is 's', the sixth sleeps for 300 ms. For 'e' it waits that long in an event
 * loop instead, and for 'p' in a plain poll(). */
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glx.h>
#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>

#include "workload.h"

static void *display, *surface;
static void (*swap)(void *display, void *surface, void *rectangles, long count);

static void open_glx(const char *way)
{
    Display *x = display = XOpenDisplay(NULL);
    XVisualInfo *visual = glXChooseVisual(x, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    Window root = DefaultRootWindow(x);
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(x, root, visual->visual, 0)};
    Window window = XCreateWindow(x, root, 0, 0, 16, 16, 0, visual->depth, InputOutput,
                                  visual->visual, CWColormap | CWBorderPixel, &attributes);
    glXMakeCurrent(x, window, glXCreateContext(x, visual, NULL, True));
    surface = (void *)window;
    swap = strcmp(way, "dlsym") ? (void *)glXGetProcAddress((const GLubyte *)way)
                                : dlsym(dlopen("libGL.so.1", RTLD_NOW), "glXSwapBuffers");
}

static void open_egl(const char *way)
{
    EGLConfig config;
    display = eglGetPlatformDisplay(EGL_PLATFORM_SURFACELESS_MESA, NULL, NULL);
    eglInitialize(display, NULL, NULL);
    eglChooseConfig(display, (EGLint[]){EGL_SURFACE_TYPE, EGL_PBUFFER_BIT, EGL_NONE}, &config, 1,
                    &(EGLint){0});
    surface = eglCreatePbufferSurface(display, config, NULL);
    eglMakeCurrent(display, surface, surface, eglCreateContext(display, config, NULL, NULL));
    swap = strcmp(way, "dlsym") ? (void *)eglGetProcAddress(way)
                                : dlsym(dlopen("libEGL.so.1", RTLD_NOW), "eglSwapBuffers");
}

FRAME void stay_away(int command)
{
    if (command == 'e')
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 300);
    else if (command == 'p')
        poll(NULL, 0, 300);
    else
        nap(0.3);
}

int main(int argc, char **argv)
{
    (strcmp(argv[1], "glx") == 0 ? open_glx : open_egl)(argv[argc - 1]);
    TELL("ready");
    for (int command, rounds = 1; (command = getchar()) != EOF; rounds++) {
        for (int i = 0; i < 10; i++) {
            uint64_t before_ns = now_ns(CLOCK_MONOTONIC);
            swap(display, surface, NULL, 0);
            if (strchr("sep", command) && i == 5) {
                uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
                stay_away(command);
                uint64_t end_ns = now_ns(CLOCK_MONOTONIC);
                swap(display, surface, NULL, 0);
                TELL("{\"times\": [%" PRIu64 ", %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]}", before_ns,
                     start_ns, end_ns, now_ns(CLOCK_MONOTONIC));
                i++;
            }
        }
        TELL("drew %d", rounds);
    }
    return 0;
}
