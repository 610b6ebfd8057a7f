// A handler that is slow twice, because another thread stops all threads: for a garbage collection,
// and to list their locks.
public class Paused {
    record Node(Node left, Node right) {}

    static Node live;
    static volatile boolean isDone;

    static Node tree(int depth) {
        return depth == 0 ? null : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void handle(Thread other) {
        for (other.start(); !isDone;)
            Thread.onSpinWait();
    }

    public static void main(String[] args) throws Exception {
        live = tree(20);
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        threads.dumpAllThreads(false, false);
        Runnable[] stops = {System::gc, () -> threads.dumpAllThreads(true, true)};
        System.out.println("ready");
        for (int i = 0; i < stops.length; i++) {
            Runnable stop = stops[i];
            Thread other = new Thread(() -> {
                stop.run();
                isDone = true;
            });
            isDone = false;
            System.in.read();
            long began = System.nanoTime();
            handle(other);
            System.out.println("{\"" + i + "\": [" + began + ", " + System.nanoTime() + "]}");
        }
        System.in.read();
    }
}
