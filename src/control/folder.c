#include "control/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

uid_t control_owner(void)
{
    const char *caller = getenv("SUDO_UID");
    return geteuid() == 0 && caller ? (uid_t)strtoul(caller, NULL, 10) : geteuid();
}

bool control_trusts(uid_t uid)
{
    return uid == 0 || uid == geteuid() || uid == control_owner();
}

static void add_if_owned(struct folder_list *folders, const char *parent, uid_t owner)
{
    struct stat status;
    if (parent && stat(parent, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == owner)
        vec_push(folders, (struct control_folder){must_format("%s/rearview", parent), owner});
}

/* sudo, cron and hotkey daemons drop XDG_RUNTIME_DIR, so its usual value is tried as well. */
static void add_user(struct folder_list *folders, uid_t owner)
{
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    char *usual = must_format("/run/user/%u", owner);
    add_if_owned(folders, runtime, owner);
    if (!runtime || strcmp(runtime, usual) != 0)
        add_if_owned(folders, usual, owner);
    vec_push(folders, (struct control_folder){must_format("/tmp/rearview-%u", owner), owner});
    /* A system service cannot count on /run/user/0, which goes when root logs out. */
    if (owner == 0 && (!runtime || strcmp(runtime, "/run") != 0))
        add_if_owned(folders, "/run", owner);
    free(usual);
}

struct folder_list control_folders(void)
{
    struct folder_list folders = {0};
    add_user(&folders, control_owner());
    if (control_owner() != geteuid())
        add_user(&folders, geteuid());
    return folders;
}

void control_folders_free(struct folder_list *folders)
{
    vec_each (folder, folders)
        free(folder->path);
    vec_free(folders);
}

int control_folder_open(const struct control_folder *folder)
{
    int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;
    if (fd < 0 ||
        (fstat(fd, &status) == 0 && status.st_uid == folder->owner && !(status.st_mode & 077)))
        return fd;
    close(fd);
    errno = EPERM;
    return -1;
}

int control_check_name(const char *name, struct error *err)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    if (*name && !name[strspn(name, allowed)] && strlen(name) <= CONTROL_MAX_NAME)
        return 0;
    return error_usage(err,
                       "a recorder's name has up to %d letters, digits and -_. only, unlike '%s'",
                       CONTROL_MAX_NAME, name);
}

/* Through the descriptor, the folder cannot be swapped, and its path may be of any length. */
struct sockaddr_un control_address(int folder, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s" SOCKET_SUFFIX, folder,
             name);
    return address;
}

int control_connect(int folder, const char *name, int flags)
{
    struct sockaddr_un address = control_address(folder, name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    close(fd);
    return -1;
}
