/* Answers LLDB's five trace packets. */
#pragma once

#include "gdb_remote/tracing.h"

/* Whether the packet is one of them. */
bool replies_handles(struct cursor payload);

/* Appends the payload of the reply, which may be an error. The process must be stopped. */
void replies_answer(struct tracing *tracing, struct cursor payload, struct buffer *reply);
