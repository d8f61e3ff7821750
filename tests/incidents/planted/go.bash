# Incidents in a Go server. A goroutine that waits leaves no thread behind that does.

incident go_busy_mutex 'A handler computes with a mutex held' running 'main\.rebuildIndex'
go_busy_mutex() {
    serve_go
    strike get /rebuildIndex
}

incident go_sleeping_mutex 'A handler sleeps with a mutex held' sleeping 'main\.refreshIndex' \
    'main\.refreshIndex'
go_sleeping_mutex() {
    serve_go
    strike get /refreshIndex
}

incident go_slow_peer 'Every handler waits for a slow peer' sleeping "$PEER_PATTERN" 'main\.checkStock'
go_slow_peer() {
    serve_peer
    serve_go
    # shellcheck disable=SC2034  # read by start_clients
    LOAD=(http "$PORT" "/checkStock?peer=$PEER_ADDRESS")
    strike pause "$PEER"
}
