// A handler that waits, in turn, for a monitor and for a lock, each of which another thread holds.
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;

public class Locked {
    static final Object monitor = new Object();
    static final ReentrantLock lock = new ReentrantLock();
    static final Semaphore held = new Semaphore(0);

    static void nap(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new AssertionError(e);
        }
    }

    static void hold(long milliseconds) {
        lock.lock();
        synchronized (monitor) {
            held.release();
            nap(milliseconds);
        }
        nap(milliseconds);
        lock.unlock();
    }

    static void handle() {
        synchronized (monitor) {
        }
        lock.lock();
    }

    public static void main(String[] args) throws Exception {
        new Thread(() -> hold(Long.parseLong(args[0]))).start();
        held.acquire();
        handle();
        nap(30);
    }
}
