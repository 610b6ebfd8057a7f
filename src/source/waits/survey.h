/* What has been looked up about processes and sockets, so that each wait need not ask again. It is
 * forgotten every few seconds, and when a process is born or starts a new program. */
#pragma once

#include "source/waits/objects/descriptors.h"
#include "source/waits/objects/sockets.h"
#include "source/waits/objects/variables.h"
#include "target/tasks.h"

struct survey {
    struct tasks *tasks;
    clockid_t clock;
    bool has_wakes;  /* The kernel tells who ends each wait. */
    uint64_t now_ns; /* When this round of reads began. */
    uint64_t cleared_ns;
    struct sockets sockets;
    struct variables variables;
    struct map processes; /* By pid: a struct surveyed_process. */
};

/* A mapping of a file, or of shared memory. */
struct file_mapping {
    uint64_t start, end, offset;
    struct file_id file;
    bool is_shared;
    char *path;
};

struct open_file {
    struct file_id file;
    int fd;
};

/* Each part is read when it is first needed. A time of 0 means that it has not been. */
struct surveyed_process {
    uint64_t mappings_ns, files_ns;
    VEC(struct file_mapping) mappings;
    VEC(struct open_file) files;
    struct map epoll_sizes; /* By descriptor: how many members it had. */
    struct map functions;   /* By enum probe_kind: the function's address, plus one. */
    uint64_t pid_namespace;
    struct map outer_tids, inner_ids; /* Between our ids and those of that namespace. */
};

/* Call it before each round of reads. */
void survey_advance(struct survey *survey, uint64_t now_ns);
void survey_forget(struct survey *survey, pid_t pid);
void survey_free(struct survey *survey);

struct surveyed_process *survey_process(struct survey *survey, pid_t pid);

/* The file that is mapped at an address, or NULL. `tid` is a live thread of the process. If there
 * seems to be none, and the list is older than `fresh_ns`, it is read again. */
const struct file_mapping *survey_mapping(struct survey *survey, pid_t pid, pid_t tid,
                                          uint64_t address, uint64_t fresh_ns);

/* Where a process has mapped a byte of a shared file, or 0. */
uint64_t survey_shared_address(struct survey *survey, pid_t pid, pid_t tid, struct file_id file,
                               uint64_t offset);

/* The process's open files, as of `fresh_ns` or later. */
const struct surveyed_process *survey_files(struct survey *survey, pid_t pid, uint64_t fresh_ns);
