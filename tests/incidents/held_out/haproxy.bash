# Incidents in HAProxy.

incident haproxy_blocklist 'A long header is matched against 20,000 regular expressions' running \
    'pat_match_reg|pattern_exec_match|regex_exec|pcre2'
haproxy_blocklist() {
    seq --format 'bot.*[ /]%g' 20000 >agents.list
    serve_haproxy 'http-request deny if { req.fhdr(user-agent) -m reg -f agents.list }'
    strike get /browse --user-agent "$(printf 'bot/0123456789 %.0s' {1..800})"
}
