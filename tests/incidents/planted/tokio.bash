# Incidents in a Tokio server.

incident tokio_sleep 'A task sleeps with a blocking mutex held' sleeping reload_prices
tokio_sleep() {
    serve_tokio 2
    strike ask_tokio reload_prices
}

incident tokio_compute 'A task computes on the only worker' running rank_products
tokio_compute() {
    serve_tokio 1
    strike ask_tokio rank_products
}

ask_tokio() {
    nc -N 127.0.0.1 "$PORT" <<<"$1"
}
