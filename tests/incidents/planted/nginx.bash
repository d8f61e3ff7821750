# Incidents in nginx, with one worker.

incident nginx_log_pipe 'The log is a pipe, and its reader stops' sleeping 'shipper|access\.pipe'
nginx_log_pipe() {
    mkfifo access.pipe
    name_program cat shipper
    start shipper ./shipper access.pipe
    local shipper=$STARTED_PID
    serve_nginx 'access_log access.pipe padded;'
    strike pause "$shipper"
    blame "$WORKER"
}

incident nginx_gzip 'The worker compresses a large file' running 'deflate|gzip|libz\.'
nginx_gzip() {
    truncate --size 150M export
    serve_nginx 'gzip on; gzip_types *; gzip_comp_level 9;'
    strike get /export --header 'Accept-Encoding: gzip'
    blame "$WORKER"
}
