// server SECONDS: spends that much time in each of the places that Go's stacks are hard in.
package main

/*
static __attribute__((noinline)) void c_work(void) { for (int i = 0; i < 200000; i++) __asm__ volatile(""); }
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
}
