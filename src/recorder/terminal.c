#include "recorder/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/style.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define KEY_MODES (ICANON | ECHO)

/* Shared with the guardian. */
struct terminal_changes {
    bool has_keys;
    struct termios original;
    unsigned status_row; /* 0 for none. */
};

static void give_back_row(struct terminal_changes *changes)
{
    if (changes->status_row)
        dprintf(STDERR_FILENO, SAVE_CURSOR "\033[r\033[%u;1H\033[K" RESTORE_CURSOR,
                changes->status_row);
    changes->status_row = 0;
}

static bool modes_are_ours(const struct terminal_changes *changes)
{
    struct termios now;
    return changes->has_keys && tcgetattr(STDIN_FILENO, &now) == 0 &&
           now.c_iflag == changes->original.c_iflag &&
           now.c_lflag == (changes->original.c_lflag & ~(tcflag_t)KEY_MODES);
}

static void undo(struct terminal_changes *changes)
{
    /* A shell that has the terminal again has set modes of its own. */
    if (modes_are_ours(changes))
        tcsetattr(STDIN_FILENO, TCSANOW, &changes->original);
    changes->has_keys = false;
    give_back_row(changes);
}

static _Noreturn void guard(struct terminal_changes *changes, int pipe)
{
    prctl(PR_SET_NAME, "terminal-guard");
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    dup2(pipe, STDOUT_FILENO);
    closefrom(STDERR_FILENO + 1);
    /* Nothing is ever written; the read returns when the recorder is gone. */
    (void)!read(STDOUT_FILENO, &(char){0}, 1);
    undo(changes);
    _exit(0);
}

void terminal_open(struct terminal *terminal, bool wants_keys)
{
    /* The next command in a pipeline may want the keys. */
    struct stat out;
    bool is_piped = fstat(STDOUT_FILENO, &out) == 0 && S_ISFIFO(out.st_mode);
    *terminal = (struct terminal){
        .takes_keys = wants_keys && isatty(STDIN_FILENO) && !(is_piped && isatty(STDERR_FILENO)),
        .shows_status = is_capable_terminal(STDERR_FILENO),
    };
    int ends[2];
    if (!(terminal->takes_keys || terminal->shows_status) || pipe2(ends, O_CLOEXEC) < 0)
        return;
    void *shared = mmap(NULL, sizeof *terminal->changes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    terminal->guardian = shared == MAP_FAILED ? -1 : fork();
    if (terminal->guardian == 0)
        guard(shared, ends[0]);
    close(ends[0]);
    terminal->guardian_pipe = ends[1];
    terminal->changes = terminal->guardian > 0 ? shared : NULL;
}

static bool is_foreground(int fd)
{
    pid_t group = tcgetpgrp(fd);
    return group < 0 || group == getpgrp();
}

static void take_keys(struct terminal_changes *changes)
{
    if (modes_are_ours(changes) || tcgetattr(STDIN_FILENO, &changes->original) < 0)
        return;
    struct termios single = changes->original;
    single.c_lflag &= ~(tcflag_t)KEY_MODES;
    single.c_cc[VMIN] = single.c_cc[VTIME] = 0; /* A read never waits. */
    changes->has_keys = true;
    tcsetattr(STDIN_FILENO, TCSANOW, &single);
}

static void draw(struct terminal_changes *changes, const char *status)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    unsigned rows = size.ws_row ?: 24, columns = size.ws_col ?: 80;
    struct termios modes;
    /* A launched editor or line editor gets the whole screen. */
    bool is_wanted =
        rows > 2 &&
        (changes->has_keys || (tcgetattr(STDERR_FILENO, &modes) == 0 && modes.c_lflag & ICANON));
    if (!is_wanted || rows != changes->status_row)
        give_back_row(changes);
    if (!is_wanted)
        return;
    /* An index and a step up make sure that the cursor is not on the row being taken. */
    char *text = must_format(
        "%s" SAVE_CURSOR "\033[1;%ur\033[%u;1H\033[7m%.*s\033[m\033[K" RESTORE_CURSOR,
        changes->status_row ? "" : "\033D\033[A", rows - 1, rows, (int)columns - 1, status);
    changes->status_row = rows;
    (void)!write(STDERR_FILENO, text, strlen(text));
    free(text);
}

void terminal_update(struct terminal *terminal, const char *status)
{
    if (!terminal->changes)
        return;
    if (terminal->takes_keys && is_foreground(STDIN_FILENO))
        take_keys(terminal->changes);
    else
        terminal->changes->has_keys = false;
    struct pollfd room = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (terminal->shows_status && is_foreground(STDERR_FILENO) && poll(&room, 1, 0) == 1)
        draw(terminal->changes, status);
}

int terminal_key_fd(const struct terminal *terminal)
{
    return terminal->changes && terminal->changes->has_keys ? STDIN_FILENO : -1;
}

bool terminal_read_key(struct terminal *terminal)
{
    /* One key can be several bytes. */
    char bytes[64];
    if (is_foreground(STDIN_FILENO) && read(STDIN_FILENO, bytes, sizeof bytes) > 0)
        return true;
    /* It has hung up, or is not ours now; the next update finds out which. */
    terminal->changes->has_keys = modes_are_ours(terminal->changes) && is_foreground(STDIN_FILENO);
    return false;
}

void terminal_restore(struct terminal *terminal)
{
    if (terminal->changes)
        undo(terminal->changes);
}

void terminal_close(struct terminal *terminal)
{
    terminal_restore(terminal);
    if (terminal->guardian)
        close(terminal->guardian_pipe);
    if (terminal->guardian > 0) {
        kill(terminal->guardian, SIGKILL);
        waitpid(terminal->guardian, NULL, 0);
        munmap(terminal->changes, sizeof *terminal->changes);
    }
    *terminal = (struct terminal){0};
}
