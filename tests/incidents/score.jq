# Adds to an incident's declaration the verdict on the first entry of `why`.

def end_ns: .start_ns + .duration_ns;
def overlap_ns($other): ([end_ns, ($other | end_ns)] | min) - ([.start_ns, $other.start_ns] | max);

. as $incident
| $spike[0] as $spike
| $why[0].stalls[0] as $entry
| (first($entry.chain[]? | select(.is_cause)) // $entry) as $cause
# Neither the notes on the whole trace nor its file's name are part of the entry.
| (reduce ($why[0].notes[]?, "\(.name).d9") as $other ($text; split($other) | join(""))) as $entry_text
| def names($pattern): $entry_text | test($pattern);

  def flaw:
    if ($entry | overlap_ns($spike)) <= 0 then "another time"
    elif ($entry | overlap_ns($spike)) < $spike.duration_ns / 2 then "under half of the spike"
    elif any($cause.pid, $cause.tid; IN($spike.blamed[])) | not then "blames \($cause.thread)"
    elif $cause.state | IN($incident.states | splits("[|]")) | not then "says \($cause.state)"
    elif names($incident.pattern) | not then "cause not named"
    else null end;

  . + {spike_ns: $spike.duration_ns, entry_ns: $entry.duration_ns}
  + if $entry == null then {verdict: "none"}
    elif flaw then {verdict: "false", flaw: flaw}
    else {verdict: "true", runtime_named: (.runtime_pattern != "" and names(.runtime_pattern))} end
