# Incidents in PHP-FPM behind lighttpd, both recorded.

incident php_session_lock "A request waits for a slow service with the session's file locked" sleeping \
    "$PEER_PATTERN"
php_session_lock() {
    serve_peer
    serve_php
    record "$SERVER" "$FRONT"
    spike pause "$PEER" get "/shop.php?inventory=$PEER_ADDRESS"
    blame
}
