#include "control/client.h"

#include <dirent.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "base/file.h"
#include "base/say.h"
#include "base/unix_socket.h"

#define QUIET_WAIT_MS 5000

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct recorder_connection *)left)->name,
                  ((const struct recorder_connection *)right)->name);
}

static void connect_all(struct recorder_list *found, const struct control_folder *folder,
                        const char *only)
{
    int fd = control_folder_open(folder);
    DIR *entries = fd < 0 ? NULL : fdopendir(fd);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        if (!path_has_suffix(entry->d_name, SOCKET_SUFFIX))
            continue;
        char *name = must_format("%.*s", (int)(strlen(entry->d_name) - strlen(SOCKET_SUFFIX)),
                                 entry->d_name);
        int socket = only && strcmp(name, only) != 0 ? -1 : control_connect(fd, name, 0);
        if (socket >= 0 && control_trusts(unix_peer(socket).uid)) {
            vec_push(found, (struct recorder_connection){name, socket});
            continue;
        }
        file_close(&socket);
        free(name);
    }
    closedir(entries);
}

/* Only the first folder that has any recorder counts, so that $XDG_RUNTIME_DIR can keep a set of
 * recorders apart. */
static void search(struct recorder_list *found, const char *only)
{
    struct folder_list folders = control_folders();
    vec_each (folder, &folders)
        if (!found->count)
            connect_all(found, folder, only);
    control_folders_free(&folders);
    vec_sort(found, by_name);
}

int control_find(struct recorder_list *found, const char *name, bool may_be_many, struct error *err)
{
    *found = (struct recorder_list){0};
    search(found, name);
    if (found->count == 1 || (found->count && may_be_many))
        return 0;
    if (name)
        search(found, NULL);
    if (!found->count)
        return error_set(err, "no recorder of yours is running; start one with rearview record");
    if (name)
        error_fill(err, false, "no recorder is named '%s'; give --name one of:", name);
    else
        error_fill(err, false, "%zu recorders are running; give --name one of:", found->count);
    vec_each (recorder, found)
        error_fill(err, false, "%s %s", err->text, recorder->name);
    return -1;
}

void control_list_free(struct recorder_list *found)
{
    vec_each (recorder, found) {
        close(recorder->socket);
        free(recorder->name);
    }
    vec_free(found);
}

char *control_ask(const struct recorder_connection *recorder, enum control_verb verb,
                  uint64_t stamp_ns, const char *text, int fd, struct error *err)
{
    /* If it cannot be sent, the answer, or the lack of one, says why. */
    char *request = must_format("%s %" PRIu64 " %s", control_verb_name(verb), stamp_ns, text);
    unix_send(recorder->socket, &(struct iovec){request, strlen(request) + 1}, 1, fd);
    free(request);
    if (poll(&(struct pollfd){.fd = recorder->socket, .events = POLLIN}, 1, QUIET_WAIT_MS) == 0)
        say("still waiting for the recorder '%s', which may be suspended", recorder->name);
    char answer[CONTROL_MAX_ANSWER + 1] = "";
    recv(recorder->socket, answer, CONTROL_MAX_ANSWER, MSG_WAITALL);
    if (answer[0] == '+')
        return must_strdup(answer + 1);
    if (answer[0] == '-')
        error_fill(err, false, "%s", answer + 1);
    else
        error_fill(err, false, "the recorder '%s' ended without answering", recorder->name);
    return NULL;
}
