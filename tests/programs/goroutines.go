// goroutines MILLISECONDS MODE...: for each mode, makes one call of handle that lasts that long,
// among short calls from other goroutines. It prints each mode with that call's goroutine, start
// and end. The mode "hot" makes short calls for that long instead, "preempted" makes that many while
// Go keeps preempting them, and "cued" lasts until a byte of input comes. "cue" waits for one between
// calls, and "rest" sleeps there. A first mode "once" leaves out the other goroutines.
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

var (
	sink   int
	length time.Duration
	lock   sync.Mutex
)

func now() int64 {
	var t syscall.Timespec
	syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, 1, uintptr(unsafe.Pointer(&t)), 0)
	return t.Nano()
}

//go:noinline
func compute(length time.Duration) {
	for start := time.Now(); time.Since(start) < length; {
		for i := 0; i < 5000; i++ {
			sink += i * sink
		}
	}
}

// Each level outgrows the stack a little more, and the deepest are beyond any copy of it.
//
//go:noinline
func descend(depth int) {
	var room [1024]byte
	if room[sink&1023] = 1; depth > 0 {
		compute(length / 200)
		descend(depth - 1)
	}
	sink += int(room[depth&1023])
}

func await(channel <-chan time.Time) { <-channel }

func cue() <-chan time.Time {
	channel := make(chan time.Time)
	go func() {
		os.Stdin.Read(make([]byte, 1))
		close(channel)
	}()
	return channel
}

func goroutineID() string {
	heading := make([]byte, 32)
	return strings.Fields(string(heading[:runtime.Stack(heading, false)]))[1]
}

func readSlowPeer() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	defer listener.Close()
	client, _ := net.Dial("tcp", listener.Addr().String())
	server, _ := listener.Accept()
	time.AfterFunc(length, func() { server.Close() })
	client.Read(make([]byte, 1))
}

// Its frame does not fit in a new goroutine's stack, so it starts over once that has grown.
//
//go:noinline
func handle(mode string) {
	var room [16384]byte
	room[sink&16383] = 1
	switch mode {
	case "sleep":
		time.Sleep(length)
	case "channel":
		await(time.After(length))
	case "announced":
		fmt.Println(mode)
		await(time.After(length))
	case "cued":
		await(cue())
	case "mutex":
		lock.Lock()
		time.AfterFunc(length, lock.Unlock)
		lock.Lock()
		lock.Unlock()
	case "network":
		readSlowPeer()
	case "syscall":
		for t := syscall.NsecToTimespec(int64(length)); syscall.Nanosleep(&t, &t) != nil; {
		}
	case "compute":
		compute(length)
	case "grow":
		descend(200)
	case "mixed":
		for i := 0; i < 5; i++ {
			compute(length / 15)
			time.Sleep(length * 2 / 15)
		}
	case "short":
		time.Sleep(time.Millisecond)
	}
	sink += int(room[len(mode)])
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	length = time.Duration(milliseconds) * time.Millisecond
	for i := 0; i < 3 && os.Args[2] != "once"; i++ {
		go func() {
			for {
				handle("short")
			}
		}()
	}
	for _, mode := range os.Args[2:] {
		switch mode {
		case "hot":
			for start := time.Now(); time.Since(start) < length; {
				handle(mode)
			}
		case "preempted":
			go func() {
				for stats := new(runtime.MemStats); ; {
					runtime.ReadMemStats(stats)
				}
			}()
			for i := 0; i < milliseconds; i++ {
				if i%5 == 0 {
					time.Sleep(50 * time.Microsecond)
				}
				handle(mode)
			}
		case "rest":
			time.Sleep(length / 3)
		case "cue":
			await(cue())
		default:
			done := make(chan int64)
			go func(mode string) {
				id, start := goroutineID(), now()
				handle(mode)
				fmt.Println(mode, id, start, now())
				close(done)
			}(mode)
			<-done
			time.Sleep(10 * time.Millisecond)
		}
	}
}
