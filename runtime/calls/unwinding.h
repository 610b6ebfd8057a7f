/* Lets the program's own unwinder get past a trampoline, as it must for backtrace() in a signal
 * handler, for an exception thrown from one, and for asynchronous cancellation.
 *
 * The unwinders of gcc 12 and later ask _dl_find_object() for a module's CFI, so that is
 * interposed. For an address in a trampoline, it returns generated CFI that unwinds to the original
 * instruction. */
#pragma once

void unwinding_open(void);
