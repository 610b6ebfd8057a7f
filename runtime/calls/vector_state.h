/* Lets a hook call the C library, which uses the registers that the hooks do not save. */
#pragma once

void vector_state_init(void);

/* Takes about 3 KiB of stack. */
void with_vector_state_kept(void (*function)(void));
