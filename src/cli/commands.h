/* Every command. The man pages and bash's completion are made from this list too. */
#pragma once

#include "cli/command.h"

extern const struct command record_command, report_command, diff_command, export_command,
    view_command;
extern const struct command points_command, mark_command, dump_command, status_command,
    stop_command;
extern const struct command doctor_command, gdb_remote_command;
extern const struct command i915_record_command, i915_control_command, i915_read_command;

/* In the order of --help. Ends with NULL. */
extern const struct command *const commands[];
