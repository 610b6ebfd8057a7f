#include "source/waits/blockers/peers.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/units.h"
#include "source/waits/blockers/file_locks.h"
#include "source/waits/blockers/thread_ids.h"

/* No ring is drained meanwhile. */
#define LONGEST_SEARCH_NS (10 * MILLISECOND)

/* The kernel's wake event will name the other side, unless the snapshot is saved before that. */
#define SHORTEST_UNWOKEN_NS SECOND

/* --- Sightings. --- */

struct sighting {
    int fd;
    bool is_used, is_epoll;
    uint64_t inode; /* 0 for a member of a set, which is not read. */
};

struct thread_sightings {
    pid_t pid;
    unsigned next;
    struct sighting items[8];
};

static void add_sighting(struct thread_sightings *seen, struct sighting sighting)
{
    for (size_t i = 0; i < COUNT_OF(seen->items); i++) {
        if (seen->items[i].is_used && seen->items[i].fd == sighting.fd) {
            seen->items[i] = sighting;
            return;
        }
    }
    seen->items[seen->next++ % COUNT_OF(seen->items)] = sighting;
}

void sightings_add(struct sightings *sightings, const struct wait *wait)
{
    bool is_epoll = wait->type->role == ROLE_EPOLL;
    if (!is_epoll && !wait->descriptors.count)
        return;
    struct thread_sightings *seen =
        map_object(&sightings->by_tid, (uint32_t)wait->tid, sizeof *seen);
    seen->pid = wait->pid;
    if (is_epoll) {
        add_sighting(seen, (struct sighting){(int)wait->call.args[0], true, .is_epoll = true});
        return;
    }
    vec_each (descriptor, &wait->descriptors)
        add_sighting(seen,
                     (struct sighting){descriptor->fd, true, .inode = descriptor->file.inode});
}

void sightings_forget(struct sightings *sightings, pid_t tid)
{
    free(map_pointer(&sightings->by_tid, (uint32_t)tid));
    map_remove(&sightings->by_tid, (uint32_t)tid);
}

void sightings_free(struct sightings *sightings)
{
    map_free_objects(&sightings->by_tid);
}

struct holder {
    pid_t pid;
    struct open_file open;
};

/* `holds` remembers the answer for each epoll descriptor, plus one, since threads share them. */
static bool epoll_holds(struct map *holds, pid_t tid, int epoll_fd, int fd)
{
    if (!map_number(holds, (uint32_t)epoll_fd)) {
        struct descriptor_list members = {0};
        bool is_member = false;
        epoll_members(tid, epoll_fd, SIZE_MAX, &members);
        vec_each (member, &members)
            is_member |= member->fd == fd;
        vec_free(&members);
        map_set_number(holds, (uint32_t)epoll_fd, 1u + is_member);
    }
    return map_number(holds, (uint32_t)epoll_fd) == 2;
}

/* The one thread that has been seen waiting on the far end, or 0. */
static pid_t thread_serving(const struct sightings *sightings, const struct wait *wait,
                            const struct holder *holder)
{
    if (!epoll_is_safe_to_list(holder->pid, wait->urgency))
        return 0;
    struct map holds = {0};
    size_t count = 0;
    pid_t found = 0;
    map_each (entry, &sightings->by_tid) {
        const struct thread_sightings *seen = entry->pointer;
        pid_t tid = (pid_t)entry->key;
        bool serves = false;
        for (size_t i = 0; seen->pid == holder->pid && count < 2 && i < COUNT_OF(seen->items);
             i++) {
            const struct sighting *item = &seen->items[i];
            serves |= item->is_epoll ? epoll_holds(&holds, tid, item->fd, holder->open.fd)
                                     : item->is_used && item->fd == holder->open.fd &&
                                           (!item->inode || item->inode == holder->open.file.inode);
        }
        count += serves;
        found = serves ? tid : found;
    }
    map_free(&holds);
    return count == 1 && found != wait->tid ? found : 0;
}

/* --- Holders. --- */

struct search {
    struct survey *survey;
    const struct wait *wait;
    struct file_id file;
    uint64_t deadline_ns;
    struct holder holder;
    size_t count; /* Of processes. */
};

static bool is_other_side(const struct wait *wait, pid_t pid, int fd)
{
    const struct descriptor *own = wait->descriptors.items;
    if (wait->waited_on == WAITED_ON_FILE_LOCK)
        return (pid != wait->pid || fd != own->fd) && holds_conflicting_lock(wait, pid, fd);
    /* The waiter cannot be the one that ends its own wait. */
    if (pid == wait->pid && only_thread(pid))
        return false;
    /* A FIFO that is open both ways is kept so for the sake of writers that come and go. */
    if (pid == wait->pid && fd == own->fd && wait->waited_on == WAITED_ON_PIPE)
        return false;
    if (wait->waited_on == WAITED_ON_EVENTFD)
        return own->eventfd_id && eventfd_id(pid, fd) == own->eventfd_id;
    if (wait->waited_on != WAITED_ON_PIPE)
        return true;
    long flags = descriptor_info(pid, fd, "flags", 8);
    return flags >= 0 && (flags & O_ACCMODE) != (own->is_written ? O_WRONLY : O_RDONLY);
}

/* Returns false if it ran out of time. A list that is older than `fresh_ns` is read again. */
static bool search_process(struct search *search, pid_t pid, uint64_t fresh_ns)
{
    if (clock_now_ns(search->survey->clock) > search->deadline_ns)
        return false;
    vec_each (open, &survey_files(search->survey, pid, fresh_ns)->files) {
        struct file_id now;
        if (file_id_equal(open->file, search->file) && descriptor_file(pid, open->fd, &now) &&
            file_id_equal(now, search->file) && is_other_side(search->wait, pid, open->fd)) {
            search->holder = (struct holder){pid, *open};
            search->count++;
            break;
        }
    }
    return true;
}

static bool search_recorded(struct search *search, uint64_t fresh_ns)
{
    map_each (entry, &search->survey->tasks->processes) {
        const struct process *process = entry->pointer;
        if (process->code.space.count && !search_process(search, process->pid, fresh_ns))
            return false;
    }
    return true;
}

static bool search_unrecorded(struct search *search, const struct pid_list *pids)
{
    vec_each (pid, pids)
        if (search->count < 2 && *pid > 0 && *pid != getpid() &&
            !tasks_find_process(search->survey->tasks, *pid) &&
            !search_process(search, *pid, search->wait->start_ns))
            return false;
    return true;
}

/* A shell or a supervisor connects its own children, so the waiter's parent and siblings come
 * first. The recorder stands in for a command that it has launched. */
static bool search_others(struct search *search)
{
    struct pid_list pids = {0};
    struct procfs_task waiter = {0};
    procfs_task(search->wait->pid, search->wait->pid, &waiter);
    pid_t parent = waiter.parent == getpid() ? getppid() : waiter.parent;
    vec_push(&pids, parent);
    procfs_children(parent, parent, &pids);
    bool is_done = search_unrecorded(search, &pids);
    if (is_done && !search->count) {
        pids.count = 0;
        procfs_processes(&pids);
        is_done = search_unrecorded(search, &pids);
    }
    vec_free(&pids);
    return is_done;
}

static bool may_search_others(const struct survey *survey, const struct wait *wait)
{
    return wait->urgency == URGENCY_FIRED &&
           (!survey->has_wakes || minus(survey->now_ns, wait->start_ns) >= SHORTEST_UNWOKEN_NS);
}

bool wait_may_have_peer(const struct wait *wait)
{
    return wait->descriptors.count == 1 &&
           (wait->waited_on == WAITED_ON_PIPE || wait->waited_on == WAITED_ON_EVENTFD ||
            wait->waited_on == WAITED_ON_FILE_LOCK ||
            (wait->waited_on == WAITED_ON_SOCKET && wait->descriptors.items->peer_inode));
}

bool find_peer(struct survey *survey, const struct sightings *sightings, const struct wait *wait,
               struct blocker *blocker)
{
    const struct descriptor *own = wait->descriptors.items;
    struct search search = {survey, wait, own->file,
                            .deadline_ns = clock_now_ns(survey->clock) + LONGEST_SEARCH_NS};
    if (wait->waited_on == WAITED_ON_SOCKET)
        search.file.inode = own->peer_inode;
    *blocker = (struct blocker){0};
    /* Old lists will do if they lead to a holder, since that is checked. */
    if (!search_recorded(&search, 0) ||
        (!search.count && !search_recorded(&search, MAX(wait->start_ns, wait->looked_ns))) ||
        (!search.count && may_search_others(survey, wait) && !search_others(&search)))
        return false;
    if (search.count != 1)
        return true;

    const struct holder *holder = &search.holder;
    bool is_lock = wait->waited_on == WAITED_ON_FILE_LOCK;
    *blocker =
        (struct blocker){holder->pid, holder->pid == wait->pid ? 0 : only_thread(holder->pid),
                         .evidence = is_lock ? EVIDENCE_OWNER : EVIDENCE_PEER};
    /* Those who wait on an eventfd, or on a FIFO that is open both ways, are fellow waiters. */
    bool has_two_ends =
        wait->waited_on == WAITED_ON_SOCKET ||
        (wait->waited_on == WAITED_ON_PIPE &&
         (descriptor_info(holder->pid, holder->open.fd, "flags", 8) & O_ACCMODE) != O_RDWR);
    if (!blocker->tid && has_two_ends) {
        blocker->tid = thread_serving(sightings, wait, holder);
        blocker->only_listens = true;
    }
    return true;
}
