/* The hooks that code built with -finstrument-functions calls. They record the call, and then pass
 * it on to any other library that provides the same hooks. */
#pragma once

/* Looks those other hooks up. Call it once, at start-up. */
void instrumented_open(void);
