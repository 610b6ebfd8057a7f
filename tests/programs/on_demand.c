/* A GLUT program that draws twice, 400 ms apart, and is idle in between. Its second drawing sleeps
 * for 400 ms. */
#include <GL/glut.h>

#include "workload.h"

static bool is_second;

static void ask_again(int unused)
{
    (void)unused;
    is_second = true;
    glutPostRedisplay();
}

static void draw(void)
{
    if (is_second) {
        TELL("{\"slow_ns\": %" PRIu64 "}", now_ns(CLOCK_MONOTONIC));
        nap(0.4);
    }
    glutSwapBuffers();
    if (is_second)
        _exit(0);
    glutTimerFunc(400, ask_again, 0);
}

int main(int argc, char **argv)
{
    glutInit(&argc, argv);
    glutInitDisplayMode(GLUT_DOUBLE);
    glutInitWindowSize(16, 16);
    glutCreateWindow("on demand");
    glutDisplayFunc(draw);
    glutMainLoop();
}
