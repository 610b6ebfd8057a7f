// Its true stacks are known: a method's name is its only caller's name and one more digit, and each
// call is on a line that ends with a comment that names the callee.
// Usage: Known ROUNDS
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.LongUnaryOperator;

public class Known {
    static volatile long sink;
    static long round;
    static final int[] numbers = new int[4096], copy = new int[4096];
    static final RuntimeException failure = new RuntimeException();

    interface Step {
        long n21(long x);
    }

    static class Add implements Step {
        public long n21(long x) { return x + 3; }
    }

    static class Mix implements Step {
        public long n21(long x) { return x ^ x >>> 7; }
    }

    static class Late implements Step {
        public long n21(long x) { return x * 5; }
    }

    static final Step[] steps = {new Add(), new Mix(), new Late()};

    // A loop that is inlined into its callers.
    static long n111(long x) {
        while ((x & 0xfff) != 0)
            x = x * 6364136223846793005L + 1442695040888963407L;
        return x;
    }

    static long n11(long x) {
        return n111(x | 1) + 1; // n111
    }

    static long n1(long x) {
        return n11(x) + 1; // n11
    }

    // Virtual calls. A third class appears late, and so frames are deoptimised.
    static long n2(long x) {
        int kinds = round < 3000 ? 1 : round < 9000 ? 2 : 3;
        for (int i = 0; i < 1500; i++)
            x = steps[i % kinds].n21(x); // n21
        return x;
    }

    // The VM's stubs, the library, and garbage.
    static long n3(long x) {
        List<int[]> arrays = new ArrayList<>();
        for (int i = 0; i < 3; i++) {
            System.arraycopy(numbers, 0, copy, i, 4000);
            arrays.add(Arrays.copyOf(copy, 1000));
        }
        return x + arrays.hashCode();
    }

    static long n411(long x) {
        if ((x & 7) == 0)
            throw failure;
        return x + System.nanoTime() % 2 + (long)Math.log(x & 0xffff | 1);
    }

    static long n41(long x) {
        return n411(x); // n411
    }

    // Exceptions, a lambda, and calls into C.
    static long n4(long x) {
        LongUnaryOperator call = Known::n41;
        for (int i = 0; i < 30; i++) {
            try {
                x = call.applyAsLong(x); // n41
            } catch (RuntimeException expected) {
                x++;
            }
        }
        return x;
    }

    static void n51() throws InterruptedException {
        Thread.sleep(30);
    }

    static void n5() throws InterruptedException {
        n51(); // n51
    }

    static void n(long x) throws InterruptedException {
        x += n1(x); // n1
        x += n2(x); // n2
        x += n3(x); // n3
        sink = n4(x); // n4
        if (round % 8000 == 0)
            n5(); // n5
    }

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        System.in.read();
        for (long rounds = Long.parseLong(args[0]); round < rounds; round++)
            n(round * 31); // n
        Thread.sleep(30); // What is read after the exit has no name.
    }
}
