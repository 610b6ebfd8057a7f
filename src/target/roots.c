#include "target/roots.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/file.h"
#include "base/output.h"
#include "base/procfs.h"
#include "base/text.h"
#include "store/format.h"

#define LONGEST_DESCRIPTION 512
#define MAX_LISTED 8

static int watch(struct roots *roots, pid_t pid, struct error *err)
{
    roots->pid = pid;
    roots->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (roots->pidfd >= 0)
        return 0;
    return error_set(err, "cannot watch process %d: pidfd_open failed: %m%s", pid,
                     errno == ENOSYS ? "; Rearview needs Linux 5.3 or later" : "");
}

static bool is_named(pid_t pid, const char *name)
{
    struct procfs_task task;
    if (pid == getpid() || !procfs_task(pid, pid, &task) ||
        (task.state == 'Z' && task.thread_count < 2))
        return false;
    if (strcmp(task.name, name) == 0)
        return true;
    /* The kernel keeps only the start of a long name. A script's whole name follows its
     * interpreter's. */
    char words[PATH_MAX];
    ssize_t size = procfs_command_line(pid, words, sizeof words);
    bool may_be_script = strncmp(task.name, name, TASK_NAME_SIZE - 1) == 0;
    for (const char *word = words; word < words + size && (word == words || may_be_script);
         word += strlen(word) + 1)
        if (strcmp(strchr(name, '/') ? word : path_base(word), name) == 0)
            return true;
    return false;
}

static int find_named(const char *name, pid_t *found, struct error *err)
{
    struct pid_list all = {0}, named = {0}, roots = {0};
    procfs_processes(&all);
    vec_each (pid, &all)
        if (is_named(*pid, name))
            vec_push(&named, *pid);
    vec_each (pid, &named) {
        struct procfs_task task;
        if (procfs_task(*pid, *pid, &task) && !pid_list_has(&named, task.parent))
            vec_push(&roots, *pid);
    }
    int result = 0;
    if (roots.count == 1) {
        *found = roots.items[0];
    } else if (!roots.count) {
        result = error_set(err,
                           "no such process: none is named '%s'; check with ps, or start it with: "
                           "rearview record -- COMMAND",
                           name);
    } else {
        result = error_set(
            err, "%zu processes are named '%s'; give -p one of their ids:", roots.count, name);
        for (size_t i = 0; i < MIN(roots.count, MAX_LISTED); i++)
            error_fill(err, false, "%s %d", err->text, roots.items[i]);
    }
    vec_free(&all);
    vec_free(&named);
    vec_free(&roots);
    return result;
}

static int find_numbered(const char *id, pid_t *found, struct error *err)
{
    long number = strtol(id, NULL, 10);
    /* A thread's id stands for its process. */
    *found = number <= INT_MAX ? procfs_process_of((pid_t)number) : -1;
    if (*found <= 0 || *found == getpid())
        return error_set(err, "no such process: %s; check the id with ps, or give -p its name", id);
    return 0;
}

int roots_find(struct roots *roots, const char *id_or_name, struct error *err)
{
    *roots = (struct roots){.pidfd = -1, .gate = -1};
    bool is_id = !id_or_name[strspn(id_or_name, "0123456789")];
    pid_t pid;
    if ((is_id ? find_numbered : find_named)(id_or_name, &pid, err) < 0)
        return -1;
    struct procfs_task task = {0};
    procfs_task(pid, pid, &task);
    roots->description = must_strdup(task.name);
    return watch(roots, pid, err);
}

static int add_found(struct roots *roots, const char *word, bool is_thread, struct error *err)
{
    struct roots one;
    if (is_thread && (word[strspn(word, "0123456789")] || roots_find(&one, word, err) < 0))
        return error_set(err, "no such thread: %s; -t takes the ids that ps -L or top -H shows",
                         word);
    if (!is_thread && roots_find(&one, word, err) < 0) {
        roots_close(&one);
        return -1;
    }
    pid_t id = is_thread ? (pid_t)strtol(word, NULL, 10) : one.pid;
    if (!roots->description) {
        *roots = one;
    } else {
        char *both = must_format("%s, %s", roots->description, one.description);
        if (!strstr(roots->description, one.description) && strlen(both) < LONGEST_DESCRIPTION) {
            free(roots->description);
            roots->description = must_strdup(both);
        }
        free(both);
        free(one.description);
        vec_push(&roots->later_pidfds, one.pidfd);
    }
    if (!pid_list_has(&roots->ids, id))
        vec_push(&roots->ids, id);
    return 0;
}

int roots_find_all(struct roots *roots, char *const *words, bool are_threads, struct error *err)
{
    *roots = (struct roots){.pidfd = -1, .gate = -1};
    for (; *words; words++)
        if (add_found(roots, *words, are_threads, err) < 0)
            return -1;
    return 0;
}

bool roots_has_ended(struct roots *roots)
{
    if (!roots->later_pidfds.count)
        return true;
    close(roots->pidfd);
    roots->pidfd = roots->later_pidfds.items[--roots->later_pidfds.count];
    return false;
}

char *roots_find_program(const char *name)
{
    const char *variable = getenv("PATH");
    const char *folders = strchr(name, '/') ? "" : variable ? variable : "/bin:/usr/bin";
    for (const char *folder = folders;; folder++) {
        int size = (int)strcspn(folder, ":");
        char *path = must_format("%.*s%s%s", size, folder, size ? "/" : "", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
        free(path);
        folder += size;
        if (!*folder)
            return NULL;
    }
}

static char *describe_command(char *const *command)
{
    struct buffer line = {0};
    for (; *command && line.count < LONGEST_DESCRIPTION; command++) {
        char *word = text_shell_word(*command);
        buffer_bytes(&line, " ", line.count > 0);
        buffer_bytes(&line, word, MIN(strlen(word), LONGEST_DESCRIPTION));
        free(word);
    }
    buffer_string(&line, *command ? " ..." : "");
    return (char *)line.items;
}

static _Noreturn void run_command(int gate, char *const *command, const sigset_t *mask,
                                  bool free_stdout)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) == 1) {
        if (free_stdout)
            dup2(STDERR_FILENO, STDOUT_FILENO);
        sigprocmask(SIG_SETMASK, mask, NULL);
        execvp(command[0], command);
        int cause = errno;
        file_write_all(gate, &cause, sizeof cause);
    }
    _exit(127);
}

int roots_launch(struct roots *roots, char *const *command,
                 const struct launch_environment *environment, const sigset_t *mask,
                 bool free_stdout, struct error *err)
{
    *roots = (struct roots){.pidfd = -1, .gate = -1, .description = describe_command(command)};
    int gate[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) < 0)
        return error_set(err, "cannot start %s: %m", command[0]);
    pid_t pid = fork();
    if (pid == 0) {
        close(gate[0]);
        vec_each (setting, &environment->settings)
            putenv(*setting);
        run_command(gate[1], command, mask, free_stdout);
    }
    close(gate[1]);
    roots->gate = gate[0];
    if (pid < 0)
        return error_set(err, "cannot start %s: %m; raise the limit on processes (ulimit -u)",
                         command[0]);
    /* Were it left ignored, the kernel would throw the command's status away. */
    signal(SIGCHLD, SIG_DFL);
    roots->is_launched = true;
    vec_push(&roots->ids, pid);
    return watch(roots, pid, err);
}

/* Whether a word of the process's command line is a path to the file. */
static bool names_file(pid_t pid, const char *word, const struct stat *file)
{
    char *path = must_format("/proc/%d/%s/%s", pid, *word == '/' ? "root" : "cwd", word);
    struct stat status;
    bool is_same =
        stat(path, &status) == 0 && status.st_dev == file->st_dev && status.st_ino == file->st_ino;
    free(path);
    return is_same;
}

static bool is_on_command_line(const struct roots *roots, char *const *command,
                               const struct stat *file)
{
    for (char *const *word = command; word && *word; word++)
        if (names_file(getpid(), *word, file))
            return true;
    char *found = command && *command ? roots_find_program(command[0]) : NULL;
    bool is_named = found && names_file(getpid(), found, file);
    free(found);
    vec_each (id, &roots->ids) {
        char words[PATH_MAX];
        ssize_t size = command ? 0 : procfs_command_line(*id, words, sizeof words);
        for (const char *word = words; word < words + size; word += strlen(word) + 1)
            is_named |= names_file(*id, word, file);
    }
    return is_named;
}

int roots_check_output(const struct roots *roots, char *const *command, const char *path,
                       struct error *err)
{
    struct stat file;
    if (output_is_in_place(path) || stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return 0;
    char start[RV_MAGIC_SIZE + 1] = "";
    file_read_text(start, sizeof start, "%s", path);
    if (strncmp(start, "\177ELF", 4) == 0 || strncmp(start, "#!", 2) == 0)
        return error_usage(err, "-o %s would destroy a program; give the recording another name",
                           path);
    if (strcmp(start, RV_MAGIC) != 0 && is_on_command_line(roots, command, &file))
        return error_usage(err,
                           "-o %s would destroy a file that is on the program's command line; give "
                           "the recording another name",
                           path);
    return 0;
}

void roots_release(const struct roots *roots)
{
    send(roots->gate, "", 1, MSG_NOSIGNAL);
}

int roots_confirm(struct roots *roots, const char *program, struct error *err)
{
    int cause = 0;
    if (TEMP_FAILURE_RETRY(read(roots->gate, &cause, sizeof cause)) != sizeof cause) {
        close(roots->gate);
        roots->gate = -1;
        return 0;
    }
    errno = cause;
    if (cause == ENOENT && strchr(program, '/') && access(program, F_OK) == 0)
        return error_set(
            err, "cannot run %s: its interpreter is missing; check its #! line or its loader",
            program);
    if (cause == ENOENT && *program && !program[strspn(program, "0123456789")])
        return error_set(err, "command not found: %s; to attach to that process, use -p %s",
                         program, program);
    if (cause == ENOENT)
        return error_set(err, "command not found: %s; check the spelling, or give its path",
                         program);
    return error_set(err, "cannot run %s: %m%s", program,
                     cause == EACCES ? "; is it an executable file (chmod +x)?" : "");
}

void roots_reap(struct roots *roots)
{
    /* While it lives, waitpid() could give one of the ptrace sampler's stops for its status. */
    if (roots->is_launched && !roots->is_reaped &&
        poll(&(struct pollfd){.fd = roots->pidfd, .events = POLLIN}, 1, 0) == 1)
        roots->is_reaped = waitpid(roots->pid, &roots->wait_status, WNOHANG) == roots->pid;
}

bool roots_may_have_failed(const struct roots *roots)
{
    if (roots->is_launched)
        return roots->is_reaped && roots->wait_status != 0;
    return poll(&(struct pollfd){.fd = roots->pidfd, .events = POLLIN}, 1, 0) == 1;
}

int roots_exit_status(const struct roots *roots)
{
    int status = roots->wait_status;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void roots_close(struct roots *roots)
{
    if (!roots->description)
        return;
    if (roots->gate >= 0) {
        close(roots->gate);
        if (roots->is_launched)
            waitpid(roots->pid, NULL, 0);
    }
    if (roots->pidfd >= 0)
        close(roots->pidfd);
    vec_each (pidfd, &roots->later_pidfds)
        close(*pidfd);
    vec_free(&roots->later_pidfds);
    vec_free(&roots->ids);
    free(roots->description);
}
