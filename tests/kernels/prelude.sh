# What every scenario's script begins with.
set -e
export HOME=$PWD

# await TEXT FILE PID: waits until the file has that text, and fails if the process ends first.
await() {
    until grep -qsF -e "$1" "$2"; do
        kill -0 "$3" 2>/dev/null || grep -qF -e "$1" "$2"
        sleep 0.1
    done
}

# start_target COMMAND...: starts a workload that says "ready" and waits for a cue. Sets $target.
start_target() {
    rm -f cues target.out
    mkfifo cues
    exec 4<>cues
    "$@" <&4 >target.out &
    target=$!
    await ready target.out "$target"
}

cue() {
    printf %s "${1-.}" >&4
}

# start_recorder OPTION...: returns once it is recording to out.rv. Sets $recorder.
start_recorder() {
    rm -f recorder.out
    rearview record -o out.rv "$@" 2>recorder.out &
    recorder=$!
    await 'rearview: recording ' recorder.out "$recorder"
}

stop_recorder() {
    kill "$recorder"
    wait "$recorder"
}
