/* Reads a DWARF package (.dwp), which holds the split units of a whole program. libdw reads those
 * only from 0.191 on. So a unit is copied out into a .dwo file in memory, and libdw is given a
 * skeleton that leads there. For one thread. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Takes the descriptor, which may be -1. NULL if the file is no package. */
struct dwarf_package *dwarf_package_open(int fd);
void dwarf_package_close(struct dwarf_package *package);

/* Finds the split unit that has the id of the program's `skeleton`. It lasts until the package is
 * closed, which must be before the skeleton's file is. */
bool dwarf_package_find(struct dwarf_package *package, Dwarf_Die *skeleton, Dwarf_Die *split);
