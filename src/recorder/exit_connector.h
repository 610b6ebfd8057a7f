/* Listens to the kernel's process connector for processes that a signal has ended. A socket filter
 * drops all its other news, and each death is forgotten after a moment. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct exit_connector;

/* NULL where the kernel does not allow it. Closing NULL does nothing. */
struct exit_connector *exit_connector_open(void);
void exit_connector_close(struct exit_connector *connector);

/* Takes in what has come. It never waits. */
void exit_connector_read(struct exit_connector *connector, uint64_t now_ns);

/* The wait status of a process that has just died of a signal, or else 0. */
int exit_connector_take(struct exit_connector *connector, pid_t pid);
