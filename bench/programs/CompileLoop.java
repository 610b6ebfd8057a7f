// Has javac check these files for each empty line of input, and prints the nanoseconds it took.
// Other lines, each of which is answered too:
//   warm     compiles until the JIT has little left to do
//   start    has JFR sample it every millisecond
//   stop     ends that, and adds the stacks to peer.folded
//   ballast  makes a collection slow
//   stall    compiles while another thread asks for a collection
import com.sun.source.util.JavacTask;
import java.io.BufferedReader;
import java.io.FileWriter;
import java.io.InputStreamReader;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;
import javax.tools.JavaCompiler;
import javax.tools.StandardJavaFileManager;
import javax.tools.ToolProvider;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;

public class CompileLoop {
    record Node(Node left, Node right) {}

    static final long WARM_UP_NS = 5_000_000_000L;
    // Setting up modules would take longer than the file.
    static final List<String> OPTIONS = List.of("-proc:none", "-source", "8", "-Xlint:-options");
    static final JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
    static final StandardJavaFileManager files = javac.getStandardFileManager(null, null, null);
    static Recording recording;
    static Node ballast;

    static Node tree(int depth) {
        return depth == 0 ? null : new Node(tree(depth - 1), tree(depth - 1));
    }

    static void compile(String[] args) throws Exception {
        var sources = files.getJavaFileObjects(args);
        ((JavacTask)javac.getTask(null, files, null, OPTIONS, null, sources)).analyze();
    }

    static void startPeer() {
        recording = new Recording();
        recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(1));
        recording.start();
    }

    static void stopPeer() throws Exception {
        recording.dump(Path.of("peer.jfr"));
        recording.close();
        try (PrintWriter out = new PrintWriter(new FileWriter("peer.folded", true))) {
            for (RecordedEvent sample : RecordingFile.readAllEvents(Path.of("peer.jfr")))
                out.println(sample.getStackTrace().getFrames().stream()
                                .map(frame -> frame.getMethod().getType().getName() + "." + frame.getMethod().getName())
                                .collect(Collectors.joining(";")));
        }
    }

    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null;) {
            long began = System.nanoTime();
            switch (line) {
                case "warm" -> {
                    while (System.nanoTime() - began < WARM_UP_NS)
                        compile(args);
                }
                case "start" -> startPeer();
                case "stop" -> stopPeer();
                case "ballast" -> ballast = tree(22);
                case "stall" -> {
                    CompletableFuture.delayedExecutor(10, TimeUnit.MILLISECONDS).execute(System::gc);
                    for (int i = 0; i < 10; i++)
                        compile(args);
                }
                default -> compile(args);
            }
            System.out.println(System.nanoTime() - began);
        }
    }
}
