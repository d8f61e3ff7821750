# The verdicts as Markdown: a table and totals for each group.

def ms: if . then "\(. / 1e6 | round) ms" else "" end;
def row: "| \(join(" | ")) |";
def count($verdict): map(select(.verdict == $verdict)) | length;
def remark: .flaw // if .runtime_named then "with the runtime's frames" else "" end;

def section($title; $group; $needs_runtime):
    map(select(.group == $group and (.runtime_pattern != "") == $needs_runtime))
    | select(length > 0)
    | "\n### \($title)\n",
      "| Incident | Truth | Spike | First entry | Verdict | |",
      "|---|---|--:|--:|---|---|",
      (.[] | ["`\(.name)`", .truth, (.spike_ns | ms), (.entry_ns | ms), .verdict, remark] | row),
      "\nOf \(length): \(count("true")) true, \(count("false")) false, \(count("none")) none"
      + (count("not planted") | if . > 0 then ", \(.) not planted." else "." end);

section("Incidents"; "planted"; false),
section("Incidents that need a runtime's frames"; "planted"; true),
section("Held-out incidents"; "held_out"; false),
section("Held-out incidents that need a runtime's frames"; "held_out"; true)
