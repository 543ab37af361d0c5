# Runs in the guest, once for each trace unit. The tests beside it judge what it leaves in /out.
#
# A scenario NAME leaves NAME.data, and its output and exit status in NAME.out, NAME.err and
# NAME.status. Scenarios wait for files and messages, so a slow host changes nothing.

chmod +x workload contained layout-*
chmod 1777 /out
export HOME=/out/home
TRACE="-e $EVENT//u"

# run NAME COMMAND...
run() {
    name=$1
    shift
    read -r now _ </proc/uptime && echo "$now $name"
    "$@" >"/out/$name.out" 2>"/out/$name.err"
    echo $? >"/out/$name.status"
}

# record NAME OPTION...: $ON goes before the recorder.
record() {
    name=$1
    shift
    run "$name" $ON trace record -o "/out/$name.data" $CACHE "$@"
}
CACHE=-N

# await NAME TEXT: until the recorder has said TEXT, or has ended.
await() {
    until grep -qs "$2" "/out/$1.err" || [ -e "/out/$1.status" ]; do usleep 20000; done
}

# play FILE: once, in one burst.
play() {
    echo "/work/$1" >"$STANDIN/stream"
    echo once >"$STANDIN/mode"
}

bursts() {
    echo counter >"$STANDIN/mode"
    echo "$1" >"$STANDIN/burst"
}

# service NAME STEP...: two threads that idle until /tmp/NAME exists, and then take the steps.
service() {
    name=$1
    shift
    workload idler write "/tmp/$name.up" 1 await "/tmp/$name" "$@" >"/out/$name.service" &
    service=$!
    until [ -e "/tmp/$name.up" ]; do usleep 20000; done
}

# attach NAME OPTION...: records the service until it ends.
attach() {
    record "$@" &
    recorder=$!
    await "$1" recording
    touch "/tmp/$1"
    wait $recorder
}

run list trace list units

# Targets.
bursts 1024
record command $TRACE -- workload nap 3 thread worker child exit 7
record per-thread $TRACE --per-thread -- workload nap 3 thread worker child
service process thread worker child
attach process $TRACE -p $service
service thread thread worker
attach thread $TRACE -t $service
service threads-apart nap 3
attach threads-apart $TRACE --per-thread -p $service
record cpu $TRACE -C 1 -- taskset 2 workload nap 3
record machine -e "$EVENT//uk" -a -- workload nap 3

# Rings. The burst is no divisor of the ring, so that it wraps at ever new places. A meek
# workload on the recorder's CPU cannot outrun it, however slow the host is.
ON="taskset 2"
bursts 3056
record wraps $TRACE --per-thread -m ,256K -- workload meek nap 400
bursts 65536
record overflow $TRACE --per-thread -m ,16K -- workload meek nap 150
bursts 8192
$ON trace record -N -o /dev/null $TRACE --per-thread -m ,32K -- workload meek nap 100 write /tmp/early 1 \
    await /tmp/measured nap 1000 write /tmp/late 1 await /tmp/measured-again 2>/out/memory.err &
workload await /tmp/early && grep RssAnon /proc/$!/status >/out/memory.out && touch /tmp/measured
workload await /tmp/late && grep RssAnon /proc/$!/status >>/out/memory.out && touch /tmp/measured-again
wait $!
bursts 1024
record duty $TRACE --per-thread --duty 20/100 -- workload meek nap 600
record no-duty $TRACE --per-thread -- workload meek nap 600
ON=

# A ring that fills at the unit's interrupt, on a CPU that no task switch would revive.
if [ "$EVENT" = intel_pt ]; then
    head -c 8388608 /dev/zero >zeros
    play zeros
    echo 4096 >"$STANDIN/burst"
    echo 20 >"$STANDIN/pmi_ms"
    cat >stall <<'END'
left() { cat $STANDIN/remaining; }
kill -STOP $PPID
until [ "$(left)" = "$before" ]; do before=$(left) && usleep 500000; done
kill -CONT $PPID
for _ in $(seq 300); do [ $((before - $(left))) -lt 131072 ] && usleep 100000; done
true
END
    ON="taskset 1" record stalled $TRACE -C 1 -m ,32K -- sh stall
    echo 0 >"$STANDIN/pmi_ms"
fi

# Snapshots.
bursts 3056
record snapshot-wrapped $TRACE --per-thread -S -m ,16K -- workload nap 40
record snapshot-limited $TRACE --per-thread -Se4K -- workload nap 40
record snapshots $TRACE --per-thread -Se -- \
    workload nap 3 signal 12 await /tmp/first nap 3 signal 12 await /tmp/second nap 3 &
await snapshots "snapshot 1" && touch /tmp/first
await snapshots "snapshot 2" && touch /tmp/second
wait $!
service trigger thread caller await /out/trigger.status
attach trigger $TRACE --snapshot-on chosen -p $service
record trigger-at-once $TRACE --snapshot-on chosen -- workload call
record trigger-library $TRACE --snapshot-on usleep@/lib/libc.so.6 --calls 2 -- workload await /tmp/called &
await trigger-library "snapshot 2" && touch /tmp/called
wait $!
record trigger-never $TRACE --snapshot-on chosen -- workload nap 3
record trigger-unknown $TRACE --snapshot-on choosen -- workload write /out/ran 1

# Trace with a known flow. Its frames have CPU 0's trace id.
echo 1048576 >"$STANDIN/burst"
ON="taskset 1"
play first.trace
record flow $TRACE --per-thread -- workload nap 3
play first.trace
record flow-snapshots $TRACE --per-thread -Se -- workload nap 3 signal 12 await /tmp/played nap 3 &
# Not `play`: each of its two writes rewinds the stream, which is being traced.
await flow-snapshots "snapshot 1" && echo /work/second.trace >"$STANDIN/stream" && touch /tmp/played
wait $!
play first.trace
record flow-tracepoint $TRACE -e sched:sched_switch --per-thread -- workload nap 3
perf script -i /out/flow-tracepoint.data --no-itrace --ns -F tid,time,event,trace >/out/flow-tracepoint.perf
play first.trace
record flow-wrapped $TRACE --per-thread -S -m ,8K -- workload nap 3
play first.trace
record flow-killed $TRACE --per-thread -- workload await /tmp/kill signal 9 nap 3 write /tmp/survived 1 &
until [ "$(stat -c %s /out/flow-killed.data 2>/dev/null || echo 0)" -gt "$(stat -c %s first.trace)" ]; do
    usleep 20000
done
# Its size says only that the trace is being written. A FINISHED_ROUND record follows that.
until [ "$(tail -c 8 /out/flow-killed.data | xxd -p)" = 4400000000000800 ]; do usleep 20000; done
touch /tmp/kill
wait $!
run flow-killed-command workload await /tmp/survived
ON=

# Filters.
bursts 1024
filter() {
    name=$1
    shift
    record "$name" $TRACE --per-thread "$@" -- workload where nap 3
    cat "$STANDIN/filters" >"/out/$name.filters"
}
filter filter-symbol --filter "filter chosen @ workload"
filter filter-address --filter "filter 0x1000/0x20" --filter "filter 0x3000 / 0x40"
cp stripped "/tmp/a b" && chmod +x "/tmp/a b"
record filter-file $TRACE --filter "/tmp/a b" -- "/tmp/a b" where nap 3
cat "$STANDIN/filters" >/out/filter-file.filters
for layout in layout-*; do
    $layout where write "/tmp/$layout.up" 1 await "/tmp/$layout" nap 3 >"/out/$layout.service" &
    service=$!
    workload await "/tmp/$layout.up"
    attach "$layout" $TRACE -p $service --filter "$layout" --filter "filter chosen @ $layout"
    cat "$STANDIN/filters" >"/out/$layout.filters"
done
record filter-machine $TRACE --filter workload -a -- workload write /out/ran 1

# Beside other events.
record tracepoint $TRACE -e sched:sched_switch --filter 'prev_comm == "worker"' -e cpu-clock:u \
    -F 100 -- workload nap 3 thread worker
perf script -i /out/tracepoint.data --no-itrace -F comm,event,trace >/out/tracepoint.perf 2>&1
record aux-sample $TRACE -e cpu-clock:u --aux-sample -- workload write /out/ran 1

# Code that is elsewhere: in a container, in the vDSO, in the kernel.
mkdir -p /tmp/app && cp workload /tmp/app/program
CACHE= record container $TRACE -- unshare -m sh -c \
    'mount -t tmpfs none /tmp/app && cp contained /tmp/app/program && exec /tmp/app/program await /tmp/kept' &
until [ -e "$HOME"/.debug/tmp/app/program/*/elf ] || [ -e /out/container.status ]; do usleep 20000; done
touch /tmp/kept
wait $!
unshare -p -f workload write /tmp/pids.up 1 await /tmp/pids nap 3 &
workload await /tmp/pids.up
attach pids $TRACE -p "$(cut -d' ' -f1 /proc/$!/task/$!/children)"
record kcore -e "$EVENT//k" --kcore -- workload nap 3
perf script -i /out/kcore.data --no-itrace --show-mmap-events >/out/kcore.perf 2>&1
grep -w _stext /proc/kallsyms >/out/kcore.stext
mv /out/home/.debug /out/cache

# Endings.
record terminated $TRACE -- workload nap 3 signal 15 await /tmp/nothing
record interrupted $TRACE -- workload nap 3 signal 2 await /tmp/nothing
bursts 16384
mkdir /tmp/small && mount -t tmpfs -o size=128K none /tmp/small
run full trace record -N -o /tmp/small/data $TRACE --per-thread -- workload nap 300 write /out/full.done 1
cp /tmp/small/data /out/full.data
bursts 0
record silent $TRACE -- workload nap 3
run silent-info trace info /out/silent.data
bursts 1024

# A busy unit.
service busy
record holder $TRACE -p $service &
holder=$!
await holder recording
record busy $TRACE -p $service
touch /tmp/busy
wait $holder
if [ "$EVENT" = cs_etm ]; then
    record sink-holder $TRACE -C 0 -- workload write /tmp/held 1 await /tmp/sink &
    workload await /tmp/held
    record sink-busy $TRACE -C 1 -- workload nap 3
    touch /tmp/sink
    wait $!
fi

# An ordinary user.
paranoid() {
    echo "$1" >/proc/sys/kernel/perf_event_paranoid
}
ON="workload nobody exec"
paranoid 3
record forbidden $TRACE -- workload write /out/ran 1
paranoid 2
record user $TRACE -m ,256K -- workload nap 3 thread worker
record user-chains $TRACE -e faults:u -g -m ,256K -- workload nap 3
record clock $TRACE -k mono -- workload write /out/ran 1
record user-kernel -e "$EVENT//k" -- workload write /out/ran 1
record user-machine $TRACE -a -- workload write /out/ran 1
ON="workload memlock 65536 nobody exec"
record shrunk $TRACE -- workload nap 3
record too-large $TRACE -m ,16M -- workload write /out/ran 1
ON=

# The same options, given to perf.
compare() {
    options=$1
    shift
    record "ours-$options" "$@" -- workload nap 1
    run "perf-$options" perf record -B -N -o "/out/perf-$options.data" "$@" -- workload nap 1
}
compare default $TRACE
compare per-thread $TRACE --per-thread
compare snapshot $TRACE -Se -m ,64K
compare machine $TRACE -a
compare kernel -e "$EVENT//uk"
compare filter $TRACE --filter "filter chosen @ /work/workload"
case $EVENT in
cs_etm) compare terms -e cs_etm/@tmc_etr0,timestamp,cycacc,retstack,autofdo,preset=2/uk --per-thread ;;
intel_pt) compare terms -e intel_pt/cyc,noretcomp,mtc=0,psb_period=1/u --per-thread ;;
esac

chmod -R u+rX /out
