#include "cli/commands.h"

const struct command *const commands[] = {
    &record_command,      &points_command,       &mark_command,      &dump_command,
    &status_command,      &stop_command,         &report_command,    &diff_command,
    &export_command,      &view_command,         &doctor_command,    &gdb_remote_command,
    &i915_record_command, &i915_control_command, &i915_read_command, NULL};
