# The vocabulary of `check`. $log is the workload's log; $events and $report are from read_trace.

def fail(what): error("expected \(what), but got \(tojson | .[:2000])");
def expect(what; condition): if condition then true else fail(what) end;
def equals($wanted): expect($wanted | tojson; . == $wanted);
def at_least($least): expect("at least \($least)"; type == "number" and . >= $least);
def between($least; $most): at_least($least) and expect("at most \($most)"; . <= $most);
def near($wanted; $margin): between($wanted - $margin; $wanted + $margin);

# Applies `test` to each of `items`, of which there must be `$least` or more.
def each($least; items; test):
    [items] | expect("at least \($least) to check"; length >= $least), (.[] | test);
def count(items): [items] | length;
def sum(items): [items] | add // 0;

def report: $report[0];
def logged($event): $log[] | select(.event == $event);
def workload_pid: first(logged("ready")).pid;
def recorded($type): $events[] | select(.type == $type);
def recorded($type; $tid): recorded($type) | select(.tid == $tid);
def reported($tid): [report.threads[] | select(.tid == $tid)]
    | if length == 1 then .[0] else fail("one thread \($tid) in the report") end;
def during($interval): select(.time_ns >= $interval.start_ns and .time_ns <= $interval.time_ns);

# The times that a thread fell asleep within an interval of its log.
def sleeps_in: . as $interval
    | recorded("switch_out"; .tid) | select(.state == "sleeping") | during($interval);

# Debian's kernels run every hook. Others may skip a few, which leaves some time unknown.
def every_hook_runs: env.EVERY_HOOK_RUNS != null;

# The same as {logged, out, wakeup, in}. A wait that lacks a part is a failure where every hook runs,
# and is left out elsewhere.
def waits_in: . as $logged | sleeps_in as $out
    | [limit(2; $events[] | select(.tid == $out.tid and .time_ns > $out.time_ns)
               | select(.type | IN("switch_out", "wakeup", "switch_in")))]
    | select(map(.type) | . == ["wakeup", "switch_in"] or (every_hook_runs and equals(["wakeup", "switch_in"])))
    | {$logged, $out, wakeup: .[0], in: .[1]};
def asleep_ns: .wakeup.time_ns - .out.time_ns;

def is_whole: type == "array" and length > 0 and .[-1] != "[cut]";
def is_kernel: endswith("_[k]");
def calls($function): (.stack // []) | any(. == $function);

# The stack is whole, and frames match these patterns in this order, leaf first.
def runs_through($patterns):
    expect("a whole stack through \($patterns)";
           is_whole and (join(";") | test("(^|;)" + ($patterns | join(";(.*;)?")) + "(;|$)")));

def time_in_states: .running_ns + .runnable_ns + .sleeping_ns + .blocked_ns + .unknown_ns;
