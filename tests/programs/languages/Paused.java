// A handler that is slow once, because all threads stop. With "own", the handler asks for a garbage
// collection, and with "other", another thread does. With "dump", another thread asks for all threads' locks.
public class Paused {
    record Node(Node left, Node right) {}

    static Node live;
    static volatile boolean isAsked, isDone;

    static Node tree(int depth) {
        return depth == 0 ? null : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void handle(String how) {
        if (how.equals("own"))
            System.gc();
        else
            for (isAsked = true; !isDone;)
                Thread.onSpinWait();
    }

    public static void main(String[] args) throws Exception {
        live = tree(20);
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        threads.dumpAllThreads(false, false);
        Thread cleaner = new Thread(() -> {
            while (!isAsked)
                java.util.concurrent.locks.LockSupport.parkNanos(1_000_000);
            if (args[0].equals("dump"))
                threads.dumpAllThreads(true, true);
            else
                System.gc();
            isDone = true;
        }, "cleaner");
        cleaner.setDaemon(true);
        cleaner.start();
        System.out.println("ready");
        System.in.read();
        long began = System.nanoTime();
        handle(args[0]);
        System.out.println("{\"slow_ns\": " + (System.nanoTime() - began) + "}");
        Thread.sleep(30);
    }
}
