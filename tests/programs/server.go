// server SECONDS: spends that much time in each of the places that Go's stacks are hard in.
package main

/*
static __attribute__((noinline)) void c_work(void) { for (int i = 0; i < 200000; i++) __asm__ volatile(""); }

// As optimised C may, it uses the frame pointer for something else.
#ifdef __x86_64__
#define LOSE_FRAME_POINTER() __asm__ volatile("xor %%ebp, %%ebp" ::: "rbp")
#else
#define LOSE_FRAME_POINTER()
#endif
#include <time.h>
static __attribute__((noinline)) void c_long_work(double seconds) {
	LOSE_FRAME_POINTER();
	for (clock_t end = clock() + seconds * CLOCKS_PER_SEC; clock() < end;)
		c_work();
	nanosleep(&(struct timespec){0, 50000000}, 0);
}
*/
import "C"

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink int

func mix(i int) { sink += i * sink } // MIX

func round() {
	for i := 0; i < 200000; i++ {
		mix(i) // ROUND
	}
}

//go:noinline
func compute() { round() } // COMPUTE

//go:noinline
func readClock() {
	for i := 0; i < 5000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func callC() { C.c_work() }

//go:noinline
func stayInC(seconds float64) { C.c_long_work(C.double(seconds)) }

//go:noinline
func collect() { runtime.GC() }

//go:noinline
func descend(depth int) {
	var room [1024]byte
	if room[sink&1023] = 1; depth == 0 {
		compute()
	} else {
		descend(depth - 1)
	}
	sink += int(room[depth])
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

//go:noinline
func handle(seconds float64, work func()) {
	for end := cpuSeconds() + seconds; cpuSeconds() < end; {
		work()
	}
}

func main() {
	seconds, _ := strconv.ParseFloat(os.Args[1], 64)
	for _, work := range []func(){compute, readClock, callC, collect, func() { descend(60) }} {
		handle(seconds, work)
	}
	stayInC(seconds)
}
