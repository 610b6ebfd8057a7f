#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"

int output_failed(const char *path, struct error *err)
{
    const char *remedy = "";
    if (errno == ENOSPC || errno == EDQUOT)
        remedy = "; the disk is full: free some space or choose another with -o";
    else if (errno == ENOENT)
        remedy = "; create its folder or choose another path with -o";
    else if (errno != EPIPE)
        remedy = "; choose another path with -o";
    return error_set(err, "cannot write %s: %m%s", strcmp(path, "-") == 0 ? "to stdout" : path,
                     remedy);
}

static bool is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode);
}

/* The descriptor that the path stands for, or -1. Replacing the file behind it would undo `>>`. */
static int named_descriptor(const char *path)
{
    if (strcmp(path, "-") == 0 || strcmp(path, "/dev/stdout") == 0)
        return STDOUT_FILENO;
    return strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

bool output_is_in_place(const char *path)
{
    return named_descriptor(path) >= 0 || is_special(path);
}

void output_give_to_sudo_user(int fd)
{
    const char *uid = getenv("SUDO_UID"), *gid = getenv("SUDO_GID");
    if (geteuid() != 0 || !uid)
        return;
    /* Some file systems have no owners; the file is still worth having. */
    (void)!fchown(fd, (uid_t)strtoul(uid, NULL, 10),
                  gid ? (gid_t)strtoul(gid, NULL, 10) : (gid_t)-1);
}

/* Finds what the rename at the end would refuse, and sets errno. */
static bool can_replace(const char *path, const char *folder)
{
    struct stat file, parent;
    if (stat(path, &file) < 0)
        return errno == ENOENT && *path_base(path);
    errno = S_ISDIR(file.st_mode) ? EISDIR : EPERM;
    if (S_ISDIR(file.st_mode) || stat(folder, &parent) < 0)
        return false;
    uid_t me = geteuid();
    return !(parent.st_mode & S_ISVTX) || me == 0 || me == file.st_uid || me == parent.st_uid;
}

static int open_temporary(struct output *output)
{
    /* stat() comes first because the kernel then applies its rules for links in shared folders. */
    struct stat status;
    output->final = stat(output->path, &status) == 0 ? realpath(output->path, NULL) : NULL;
    if (!output->final)
        output->final = must_strdup(output->path);
    char *folder =
        must_format("%.*s.", (int)(path_base(output->final) - output->final), output->final);
    char *temporary = must_format("%srearview-XXXXXX", folder);
    int fd = can_replace(output->final, folder) ? mkostemp(temporary, O_CLOEXEC) : -1;
    free(folder);
    if (fd < 0) {
        free(temporary);
        return -1;
    }
    output->temporary = temporary;
    output_give_to_sudo_user(fd);
    return fd;
}

/* A daemon may start with stderr closed, and our messages must not land in the file. */
static int above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int output_open(struct output *output, const char *path, struct error *err)
{
    *output = (struct output){.path = must_strdup(path), .in_place = output_is_in_place(path)};
    if (named_descriptor(path) >= 0)
        output->fd = fcntl(named_descriptor(path), F_DUPFD_CLOEXEC, 3);
    else if (output->in_place)
        output->fd = open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
    else
        output->fd = open_temporary(output);
    output->fd = above_standard_streams(output->fd);
    if (output->fd >= 0)
        return 0;
    output_failed(path, err);
    output_close(output);
    return -1;
}

int output_check(const char *path, struct error *err)
{
    /* Opening and closing a FIFO would end its reader. */
    if (is_special(path))
        return access(path, W_OK) < 0 ? output_failed(path, err) : 0;
    struct output output;
    if (output_open(&output, path, err) < 0)
        return -1;
    int result = output.in_place || write(output.fd, "", 1) == 1 ? 0 : output_failed(path, err);
    output_close(&output);
    return result;
}

/* Some file systems cannot refuse to replace. */
static int put_in_place(const struct output *output)
{
    int result = renameat2(AT_FDCWD, output->temporary, AT_FDCWD, output->final,
                           output->is_new ? RENAME_NOREPLACE : 0);
    return result < 0 && errno == EINVAL ? rename(output->temporary, output->final) : result;
}

int output_publish(struct output *output, struct error *err)
{
    if (!output->temporary)
        return 0;
    /* Network file systems report a full disk only when a descriptor is closed. */
    if (close(fcntl(output->fd, F_DUPFD_CLOEXEC, 3)) < 0 || put_in_place(output) < 0)
        return output_failed(output->path, err);
    free(output->temporary);
    output->temporary = NULL;
    return 0;
}

void output_close(struct output *output)
{
    if (output->temporary)
        unlink(output->temporary);
    if (output->path && output->fd >= 0)
        close(output->fd);
    free(output->path);
    free(output->final);
    free(output->temporary);
    *output = (struct output){.fd = -1};
}
