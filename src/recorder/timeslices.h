#pragma once

/* From Linux 6.12 on, a thread that asks for short timeslices gets a busy CPU as soon as it wakes.
 * That takes no privilege, and earlier kernels ignore it. What the thread starts does not inherit
 * it.
 */
void ask_for_short_timeslices(void);
