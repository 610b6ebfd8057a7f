/* swapper API WAY [SECONDS]: an OpenGL program that calls a swap function, which it finds in that
 * way: "dlsym", or else the name to give to the API's GetProcAddress. For each byte on stdin it
 * draws 10 frames. If the byte is 's', the sixth sleeps for 50 ms. For 'e' it waits for 300 ms in
 * an event loop instead, and for 'p' in a plain poll().
 *
 * For 'f' it swaps as fast as it can, but for two slow frames of SECONDS, which sleep and
 * compute. Then another thread does the swapping for as long.
 *
 * For 'h' it draws in a second thread, which waits on a condition variable for 100 ms
 * twice: for the main thread to leave its event loop, and for a third thread to finish. */
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glx.h>
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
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
        nap(0.05);
}

/* Prints each frame that took over a quarter of `slow_ns`. */
static void timed_swap(uint64_t slow_ns, bool is_planted)
{
    static uint64_t before_ns;
    uint64_t next_ns = now_ns(CLOCK_MONOTONIC);
    swap(display, surface, NULL, 0);
    uint64_t after_ns = now_ns(CLOCK_MONOTONIC);
    if (before_ns && after_ns - before_ns > slow_ns / 4)
        TELL("[%" PRIu64 ", %" PRIu64 ", %d]", before_ns, after_ns, is_planted);
    before_ns = next_ns;
}

static void swap_for(uint64_t length_ns, uint64_t slow_ns)
{
    for (uint64_t end_ns = now_ns(CLOCK_MONOTONIC) + length_ns; now_ns(CLOCK_MONOTONIC) < end_ns;)
        timed_swap(slow_ns, false);
}

static void *take_turn(void *slow_ns)
{
    swap_for((uintptr_t)slow_ns, (uintptr_t)slow_ns);
    return NULL;
}

static void flood(double slow_s)
{
    uint64_t slow_ns = (uint64_t)(slow_s * 1e9);
    FOR_CPU_SECONDS(2 * slow_s) timed_swap(slow_ns, false);
    for (int i = 0; i < 2; i++) {
        i ? spin(slow_s) : nap(slow_s);
        timed_swap(slow_ns, true);
        swap_for(slow_ns / 4, slow_ns);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, take_turn, (void *)slow_ns);
    pthread_join(thread, NULL);
    swap_for(slow_ns / 4, slow_ns);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static int handoffs;
static sem_t has_drawn;

static void hand_off(void)
{
    pthread_mutex_lock(&mutex);
    handoffs++;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&condition);
}

static void *load(void *unused)
{
    nap(0.1);
    hand_off();
    return unused;
}

static void *render(void *unused)
{
    swap(display, surface, NULL, 0);
    sem_post(&has_drawn);
    for (int i = 1; i <= 2; i++) {
        uint64_t start_ns = now_ns(CLOCK_MONOTONIC);
        if (i == 2)
            pthread_create(&(pthread_t){0}, NULL, load, NULL);
        pthread_mutex_lock(&mutex);
        while (handoffs < i)
            pthread_cond_wait(&condition, &mutex);
        pthread_mutex_unlock(&mutex);
        TELL("{\"%s\": %" PRIu64 "}", i == 1 ? "idle" : "loading",
             start_ns / 2 + now_ns(CLOCK_MONOTONIC) / 2);
        swap(display, surface, NULL, 0);
    }
    _exit(0);
    return unused;
}

FRAME static void handoff(void)
{
    int loop = epoll_create1(0);
    sem_init(&has_drawn, 0, 0);
    pthread_create(&(pthread_t){0}, NULL, render, NULL);
    sem_wait(&has_drawn);
    epoll_wait(loop, &(struct epoll_event){0}, 1, 100);
    hand_off();
    epoll_wait(loop, &(struct epoll_event){0}, 1, -1);
}

int main(int argc, char **argv)
{
    (strcmp(argv[1], "glx") == 0 ? open_glx : open_egl)(argv[2]);
    TELL("ready");
    for (int command, rounds = 1; (command = getchar()) != EOF; rounds++) {
        if (command == 'f')
            return flood(atof(argv[argc - 1])), 0;
        if (command == 'h')
            handoff();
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
