#include "source/ebpf/kernel_types.h"

#include <bpf/btf.h>
#include <sys/mman.h>

#include "base/file.h"
#include "base/vec.h"

/* The offset of a per-CPU variable, or of one of its members; -1 if there is none. */
static int64_t per_cpu_offset(const struct btf *btf, const struct btf_type *section,
                              const char *name, const char *member)
{
    for (unsigned i = 0; i < btf_vlen(section); i++) {
        const struct btf_var_secinfo *place = &btf_var_secinfos(section)[i];
        const struct btf_type *variable = btf__type_by_id(btf, place->type);
        if (strcmp(btf__name_by_offset(btf, variable->name_off), name) != 0)
            continue;
        if (!member)
            return place->offset;
        /* The members may be inside a union and a struct that have no names. */
        const struct btf_type *type = btf__type_by_id(btf, variable->type);
        for (unsigned at = 0; btf_is_composite(type) && at < btf_vlen(type);) {
            const struct btf_member *field = &btf_members(type)[at];
            if (strcmp(btf__name_by_offset(btf, field->name_off), member) == 0)
                return place->offset + btf_member_bit_offset(type, at) / 8;
            if (!field->name_off && !btf_member_bit_offset(type, at)) {
                type = btf__type_by_id(btf, field->type);
                at = 0;
            } else {
                at++;
            }
        }
    }
    return -1;
}

static int find_per_cpu_variables(const struct btf *btf, struct ebpf_setup *setup,
                                  struct error *why)
{
    int id = btf__find_by_name_kind(btf, ".data..percpu", BTF_KIND_DATASEC);
    int64_t queue = -1, count = -1, softnet = -1;
    if (id > 0) {
        const struct btf_type *section = btf__type_by_id(btf, (uint32_t)id);
        queue = per_cpu_offset(btf, section, "runqueues", NULL);
        softnet = per_cpu_offset(btf, section, "softnet_data", NULL);
        count = per_cpu_offset(btf, section, "__preempt_count", NULL);
        if (count < 0) /* Linux 6.2 to 6.14. */
            count = per_cpu_offset(btf, section, "pcpu_hot", "preempt_count");
    }
#ifndef __x86_64__
    count = queue; /* It is in the task. */
#endif
    setup->preempt_count_offset = count - queue;
    setup->softnet_offset = softnet - queue;
    return queue < 0 || count < 0 || softnet < 0
               ? error_set(why, "eBPF needs per-CPU variables in the kernel's BTF")
               : 0;
}

struct excerpt {
    const struct btf *kernel;
    struct btf *btf;
    int *copies; /* For each of the kernel's types, its id in the excerpt, or 0. */
};

/* Copies a type and all that it holds by value. CO-RE does not look behind a pointer. */
static uint32_t copy_type(struct excerpt *excerpt, uint32_t id)
{
    int plain = btf__resolve_type(excerpt->kernel, id);
    if (plain <= 0 || excerpt->copies[plain])
        return plain <= 0 ? 0 : (uint32_t)excerpt->copies[plain];
    const struct btf_type *type = btf__type_by_id(excerpt->kernel, (uint32_t)plain);
    int added = btf_is_ptr(type) ? btf__add_ptr(excerpt->btf, 0)
                                 : btf__add_type(excerpt->btf, excerpt->kernel, type);
    if (added < 0)
        return 0;
    excerpt->copies[plain] = added;
    uint32_t copy = (uint32_t)added;
    if (btf_is_array(type)) {
        struct btf_array array = {copy_type(excerpt, btf_array(type)->type),
                                  copy_type(excerpt, btf_array(type)->index_type),
                                  btf_array(type)->nelems};
        *btf_array(btf__type_by_id(excerpt->btf, copy)) = array;
    }
    for (unsigned i = 0; btf_is_composite(type) && i < btf_vlen(type); i++) {
        uint32_t member = copy_type(excerpt, btf_members(type)[i].type);
        btf_members(btf__type_by_id(excerpt->btf, copy))[i].type = member;
    }
    return copy;
}

static const char *struct_name(const struct btf *btf, uint32_t id)
{
    const struct btf_type *type = btf__type_by_id(btf, id);
    return btf_is_composite(type) && type->name_off ? btf__name_by_offset(btf, type->name_off)
                                                    : NULL;
}

static int write_excerpt(const struct btf *kernel, const struct btf *used, struct error *why)
{
    /* A name that is followed by three underscores stands for one version of that struct. */
    VEC(char *) wanted = {0};
    for (uint32_t id = 1; id < btf__type_cnt(used); id++) {
        const char *name = struct_name(used, id), *version = name ? strstr(name, "___") : NULL;
        if (name)
            vec_push(&wanted, must_format("%.*s", version ? (int)(version - name) : -1, name));
    }
    uint32_t count = btf__type_cnt(kernel), size = 0;
    struct excerpt excerpt = {kernel, btf__new_empty(), must_calloc(count, sizeof(int))};
    for (uint32_t id = 1; excerpt.btf && id < count; id++) {
        const char *name = struct_name(kernel, id);
        for (size_t i = 0; name && i < wanted.count; i++)
            if (*name == *wanted.items[i] && strcmp(name, wanted.items[i]) == 0)
                copy_type(&excerpt, id);
    }
    const void *bytes = excerpt.btf ? btf__raw_data(excerpt.btf, &size) : NULL;
    int fd = memfd_create("kernel types", MFD_CLOEXEC);
    fd = file_keep_if(fd, fd >= 0 && bytes && file_write_all(fd, bytes, size) == 0);
    if (fd < 0)
        error_fill(why, false, "eBPF cannot keep the kernel's types: %m");
    vec_each (name, &wanted)
        free(*name);
    vec_free(&wanted);
    free(excerpt.copies);
    btf__free(excerpt.btf);
    return fd;
}

int kernel_types_read(const struct btf *used, struct ebpf_setup *setup, struct error *why)
{
    struct btf *btf = btf__load_vmlinux_btf();
    if (!btf)
        return error_set(why, "eBPF needs a kernel with BTF");
    setup->sees_switch_end =
        btf__find_by_name_kind(btf, "btf_trace_sched_exit_tp", BTF_KIND_TYPEDEF) > 0;
    int fd = find_per_cpu_variables(btf, setup, why) < 0 ? -1 : write_excerpt(btf, used, why);
    btf__free(btf);
    return fd;
}
