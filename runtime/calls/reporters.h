/* The hooks of -finstrument-functions. Whatever else provides them is still called. */
#pragma once

void reporters_open(void);
