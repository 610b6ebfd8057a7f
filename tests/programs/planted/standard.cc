// Planted stalls on the types of C++'s standard library. planted.h explains them.
#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <shared_mutex>
#include <string>
#include <thread>

#include "../workload.h"

static std::atomic<bool> is_ready, is_waiting;
static std::mutex table_lock;
static std::shared_mutex index_lock;
static std::condition_variable filled;
static std::promise<int> result;
static std::atomic<int> is_done;

extern "C" FRAME void crunch()
{
    for (is_ready = true; !is_waiting;)
        nap(0.0005);
    spin(0.08);
}

struct Stall {
    std::function<void()> culprit, victim;
};

static const std::map<std::string, Stall> stalls = {
    {"mutex",
     {[] {
          std::lock_guard held(table_lock);
          crunch();
      },
      [] { std::lock_guard held(table_lock); }}},
    {"shared-mutex",
     {[] {
          std::unique_lock held(index_lock);
          crunch();
      },
      [] { std::shared_lock held(index_lock); }}},
    {"condition",
     {[] {
          crunch();
          std::lock_guard held(table_lock);
          is_done = true;
          filled.notify_one();
      },
      [] {
          std::unique_lock held(table_lock);
          filled.wait(held, [] { return is_done.load(); });
      }}},
    {"future",
     {[] {
          crunch();
          result.set_value(1);
      },
      [] { result.get_future().wait(); }}},
};

static void start(const char *name, std::function<void()> run)
{
    std::thread([=] {
        prctl(PR_SET_NAME, name);
        run();
        pause();
    }).detach();
}

extern "C" FRAME void request(const Stall &stall)
{
    stall.victim();
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        for (const auto &[name, stall] : stalls)
            puts(name.c_str());
        return 0;
    }
    prctl(PR_SET_NAME, "victim");
    for (int i = 0; i < 2; i++) {
        start("bystander", [] {
            static std::mutex chatter;
            for (;; nap(0.0013)) {
                std::lock_guard held(chatter);
                spin(0.0001);
            }
        });
    }
    start("culprit", stalls.at(argv[1]).culprit);
    while (!is_ready)
        nap(0.0005);
    nap(0.02);
    TELL(
        R"({"kind": "running", "thread": "culprit", "function": "crunch", "hops": 1, "object": ""})");
    is_waiting = true;
    request(stalls.at(argv[1]));
    nap(0.02);
    _exit(0);
}
