# From the clients' requests: the slowest of those under way while the incident was planted.

(map(.duration_ns) | sort | .[length / 2 | floor]) as $usual_ns
| map(select(.wall_s < $until and .wall_s + .duration_ns / 1e9 > $from))
| max_by(.duration_ns)
| if .duration_ns < ([10 * $usual_ns, 10e6] | max) then error("the clients felt no spike") else . end
| {
    at: (.wall_s + .duration_ns / 2e9 | floor | todate),
    start_ns,
    duration_ns,
    $usual_ns,
    blamed: [$blamed | splits("\\s+") | tonumber]
}
