/* Status for the user, on stderr. Safe to call from any thread. */
#pragma once

/* Prints one line, with the program's name in front and any control characters escaped. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The same for the error that ends a command. On a terminal it has a colour, as a line that begins
 * with "warning:" has. */
void say_error(const char *format, ...) __attribute__((format(printf, 1, 2)));
