# Incidents in a Perl application under Starman.

incident starman_regex 'A regular expression backtracks in the only worker' running \
    'Perl_regexec_flags|Perl_pp_match'
starman_regex() {
    serve_starman --workers 1 --disable-keepalive
    strike get "/search?$(printf %0350d 0)x"
    blame "$(pgrep -P "$SERVER")"
}
