# step NAME COMMAND...: runs one step, prints how long it took, and counts it if it fails.
failed_steps=0
step() {
    name=$1 began=$(date +%s)
    shift
    printf '\n== %s\n' "$name"
    "$@"
    status=$?
    printf '== took %d s: %s\n' "$(($(date +%s) - began))" "$name"
    [ "$status" = 0 ] && return
    echo "== failed: $name"
    failed_steps=$((failed_steps + 1))
}
