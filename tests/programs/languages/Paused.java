// A handler that is slow once, because all threads stop for a garbage collection. With "own", the
// handler asks for it, and with "other", another thread does. With "sleep" it only sleeps.
public class Paused {
    record Node(Node left, Node right) {}

    static Node live;
    static volatile boolean isAsked, isCollected;

    static Node tree(int depth) {
        return depth == 0 ? null : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void fetchPrices() throws InterruptedException {
        Thread.sleep(150);
    }

    static void handle(String how) throws InterruptedException {
        if (how.equals("own"))
            System.gc();
        else if (how.equals("sleep"))
            fetchPrices();
        else if (how.equals("other"))
            for (isAsked = true; !isCollected;)
                Thread.onSpinWait();
    }

    public static void main(String[] args) throws Exception {
        live = tree(21);
        Thread cleaner = new Thread(() -> {
            while (!isAsked)
                java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
            System.gc();
            isCollected = true;
        }, "cleaner");
        cleaner.setDaemon(true);
        cleaner.start();
        System.out.println("ready");
        System.in.read();
        long began = System.nanoTime();
        handle(args[0]);
        System.out.println("slow_ns " + (System.nanoTime() - began));
        Thread.sleep(30);
    }
}
