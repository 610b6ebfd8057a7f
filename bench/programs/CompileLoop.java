// Runs javac with these arguments once for each line of input, and prints the nanoseconds it took.
// If the line is "peer", JFR samples it every millisecond, and the stacks go to peer.folded.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.time.Duration;
import java.util.stream.Collectors;
import javax.tools.ToolProvider;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;

public class CompileLoop {
    static long compile(String[] args) {
        long began = System.nanoTime();
        if (ToolProvider.getSystemJavaCompiler().run(null, null, OutputStream.nullOutputStream(), args) != 0)
            throw new IllegalStateException("javac failed");
        return System.nanoTime() - began;
    }

    static long compileUnderPeer(String[] args) throws Exception {
        try (Recording recording = new Recording(); PrintWriter out = new PrintWriter("peer.folded")) {
            recording.enable("jdk.ExecutionSample").withPeriod(Duration.ofMillis(1));
            recording.start();
            long took = compile(args);
            recording.dump(Path.of("peer.jfr"));
            for (RecordedEvent sample : RecordingFile.readAllEvents(Path.of("peer.jfr")))
                out.println(sample.getStackTrace().getFrames().stream()
                                .map(frame -> frame.getMethod().getType().getName() + "." + frame.getMethod().getName())
                                .collect(Collectors.joining(";")));
            return took;
        }
    }

    public static void main(String[] args) throws Exception {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null;)
            System.out.println(line.equals("peer") ? compileUnderPeer(args) : compile(args));
    }
}
