/* Lets the program's own unwinder get past a trampoline, as it must for backtrace() in a signal
 * handler, for an exception thrown from one, and for asynchronous cancellation. The unwinders of
 * gcc 12 and later ask _dl_find_object() for a module's CFI. For a place in a trampoline, it is
 * given CFI that was made on the spot, and that leads to the place that the trampoline stands for.
 */
#pragma once

void unwinding_open(void);
