# Incidents in an aiohttp server.

incident asyncio_sleep '`time.sleep` blocks the loop' sleeping 'nanosleep|slept' retry_later
asyncio_sleep() {
    serve_asyncio
    strike get /retry_later
}

incident asyncio_slow_peer 'A blocking call to a slow peer holds the loop' sleeping "$PEER_PATTERN"
asyncio_slow_peer() {
    serve_peer
    serve_asyncio
    strike pause "$PEER" get "/check_stock?peer=$PEER_ADDRESS"
}
