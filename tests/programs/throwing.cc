// throwing: exceptions of every kind through traced frames. It is built with -fnon-call-exceptions.
#include <csignal>
#include <map>
#include <memory>
#include <pthread.h>
#include <stdexcept>
#include <string>

#include "workload.h"

namespace shop
{

struct Guard {
    const char *name;
    FRAME ~Guard()
    {
        printf("~%s\n", name);
    }
};

struct Item {
    virtual ~Item() = default;
    virtual int price(int count) const = 0;
};

struct Pear : Item {
    int price(int count) const override
    {
        return 3 * count;
    }
};

struct Plum : Item {
    int price(int count) const override
    {
        if (count % 4 == 3)
            throw std::range_error("no " + std::to_string(count) + " plums");
        return count;
    }
};

FRAME int buy(const Item &item, int count)
{
    Guard guard{"buy"};
    return item.price(count);
}

FRAME void note()
{
    puts("passing it on");
}

FRAME int pass_on(const Item &item, int count)
{
    try {
        return buy(item, count);
    } catch (...) {
        note();
        throw;
    }
}

FRAME void recover(const std::exception &error)
{
    puts(error.what());
}

FRAME int visit()
{
    std::map<std::string, std::unique_ptr<Item>> items;
    items["pear"] = std::make_unique<Pear>();
    items["plum"] = std::make_unique<Plum>();
    int total = 0;
    for (int count = 0; count < 12; count++) {
        for (const auto &[name, item] : items) {
            try {
                total += pass_on(*item, count);
            } catch (const std::exception &error) {
                recover(error);
            }
        }
    }
    return total;
}

} // namespace shop

// The load is the first instruction, so it faults in a trampoline.
FRAME int load(const int *pointer)
{
    return *pointer + 1;
}

FRAME void on_fault(int)
{
    throw std::runtime_error("a fault");
}

FRAME void *leave_thread(void *)
{
    shop::Guard guard{"thread"};
    pthread_cancel(pthread_self());
    pause();
    return nullptr;
}

int main()
{
    printf("%d\n", shop::visit());
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    try {
        load(nullptr);
    } catch (const std::exception &error) {
        shop::recover(error);
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, leave_thread, nullptr);
    return pthread_join(thread, nullptr);
}
