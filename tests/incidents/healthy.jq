# The healthy runs as Markdown.

def row: "| \(map(tostring) | join(" | ")) |";
def runs($kind): map(select(.name | startswith($kind))) | select(length > 0);
def kinds: map(.kind) | unique | join(", ");
def ms: if . then "\(. / 1e4 | round / 100) ms" else "none" end;

def alarms: {
    name,
    fired,
    stalls: ([.stalls[] | ., .others[]? | select(.duration_ns >= 100e6)] | length),
    warnings: (.findings | map(select(.severity != "info")))
};

def compare($percent; $logged_ns; $turn_ns):
    $logged_ns[($logged_ns | length) * $percent / 100 | ceil - 1] as $truth_ns
    | ($truth_ns | ms), ($turn_ns | ms),
      if $turn_ns then "\(($turn_ns / $truth_ns - 1) * 1000 | round / 10)%" else "" end;

(runs("healthy") | map(alarms)
    | "\n### Healthy programs\n",
      "| Run | Stalls of 100 ms | Warnings | Triggers fired | Kinds of warning |",
      "|---|--:|--:|--:|---|",
      (.[] | ["`\(.name)`", .stalls, (.warnings | length), .fired, (.warnings | kinds)] | row),
      "\nOf \(length): \(map(select(.stalls + .fired == 0 and .warnings == [])) | length) raise no alarm."),

(runs("saturated")
    | "\n### Full load\n",
      "| Run | Reported as saturated | Findings |",
      "|---|---|---|",
      (.[] | ["`\(.name)`", any(.findings[]; .kind == "saturated"), (.findings | kinds)] | row)),

(runs("timed")
    | "\n### Turns against the server's own log\n",
      "| Run | Requests | Role | Turns | Log's p50 | Turns' p50 | Error | Log's p99 | Turns' p99 | Error |",
      "|---|--:|---|--:|--:|--:|--:|--:|--:|--:|",
      (.[]
        | (.logged_us | map(. * 1000) | sort) as $logged_ns
        # The role that served the requests is the one with about as many turns.
        | (.turns // [] | min_by(.count - ($logged_ns | length) | fabs)) as $role
        | ["`\(.name)`", ($logged_ns | length), $role.role // "none", $role.count // 0,
           compare(50; $logged_ns; $role.p50_ns), compare(99; $logged_ns; $role.p99_ns)]
        | row))
