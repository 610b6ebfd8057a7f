// Two classes of one shape are loaded, run and unloaded in turn, so that each takes the addresses
// that the other had. Methods are named as in Known.java.
// Usage: Unloaded TURNS, which it takes for each byte of input
import java.lang.invoke.MethodHandles;
import java.util.function.LongUnaryOperator;

public class Unloaded {
    static volatile long sink;

    static LongUnaryOperator load(String name) throws Exception {
        byte[] code = Unloaded.class.getResourceAsStream(name + ".class").readAllBytes();
        Class<?> loaded = MethodHandles.lookup().defineHiddenClass(code, true).lookupClass();
        return (LongUnaryOperator)loaded.getDeclaredConstructor().newInstance();
    }

    static void n1() throws Exception {
        sink = load("First").applyAsLong(sink);
    }

    static void n2() throws Exception {
        sink = load("Other").applyAsLong(sink);
    }

    static void n(int turn) throws Exception {
        if (turn % 2 == 0)
            n1();
        else
            n2();
    }

    public static void main(String[] args) throws Exception {
        System.out.println("ready");
        for (int turn = 0, part = 0; System.in.read() >= 0; System.out.println("done " + part++)) {
            for (int i = 0; i < Integer.parseInt(args[0]); i++) {
                System.gc();
                n(turn++);
            }
        }
    }
}

class First implements LongUnaryOperator {
    static long n11(long x) {
        for (int i = 0; i < 2_000_000; i++)
            x = x * 31 + i;
        return x;
    }

    public long applyAsLong(long x) { return n11(x); }
}

class Other implements LongUnaryOperator {
    static long n21(long x) {
        for (int i = 0; i < 2_000_000; i++)
            x = x * 37 + i;
        return x;
    }

    public long applyAsLong(long x) { return n21(x); }
}
