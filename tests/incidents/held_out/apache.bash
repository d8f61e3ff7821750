# Incidents in Apache httpd.

incident apache_backend 'The unrecorded backend of a reverse proxy stops' sleeping "$PEER_PATTERN"
apache_backend() {
    serve_peer
    serve_apache event "ProxyPass / http://$PEER_ADDRESS/"
    strike pause "$PEER"
    blame "$(pgrep -P "$SERVER")"
}

incident apache_slow_client "Slow clients take both of prefork's workers" sleeping \
    'uploader|ap_read_request|ap_rgetline'
apache_slow_client() {
    serve_prefork 'KeepAlive Off' 'StartServers 2' 'MinSpareServers 1' 'MaxRequestWorkers 2'
    name_program "$PYTHON" uploader
    strike ./uploader -c 'import socket, sys, time
connections = [socket.create_connection(("127.0.0.1", sys.argv[1])) for _ in range(2)]
for connection in connections: connection.sendall(b"GET /browse HTTP/1.0\r\n")
time.sleep(1)
for connection in connections: connection.sendall(b"\r\n")' "$PORT"
    blame "$(pgrep -P "$SERVER")"
}
