// idle_crowd MILLISECONDS: a few busy goroutines make short calls of handle, among hundreds that idle.
// It prints how long the longest call took, in nanoseconds.
package main

import (
	"fmt"
	"math/rand"
	"os"
	"runtime"
	"strconv"
	"time"
)

const busy = 48

//go:noinline
func handle() { nap() }

func nap() { time.Sleep(time.Duration(1+rand.Intn(8000)) * time.Microsecond) }

// Go counts a goroutine's turns in one byte. With 32 to a call, that repeats every 8 calls.
func work(length time.Duration, result chan<- time.Duration) {
	var longest time.Duration
	for start := time.Now(); time.Since(start) < length; {
		began := time.Now()
		handle()
		if took := time.Since(began); took > longest {
			longest = took
		}
		nap()
		for i := 2; i < 32; i++ {
			runtime.Gosched()
		}
	}
	result <- longest
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for i := 0; i < 600; i++ {
		go time.Sleep(time.Hour)
	}
	results := make(chan time.Duration)
	for i := 0; i < busy; i++ {
		go work(time.Duration(milliseconds)*time.Millisecond, results)
	}
	var longest time.Duration
	for i := 0; i < busy; i++ {
		if took := <-results; took > longest {
			longest = took
		}
	}
	fmt.Println("longest", longest.Nanoseconds())
}
