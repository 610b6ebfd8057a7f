/* The argument of the eBPF program that names an address in the kernel. */
#pragma once

struct kernel_question {
    unsigned long long address;
    char answer[248]; /* As printk's %pS gives it: NAME+0xOFFSET/0xSIZE, and perhaps a module. */
};
