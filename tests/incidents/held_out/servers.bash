# The servers of the held-out incidents. Each serve_NAME sets SERVER, PORT and LOAD.
# shellcheck disable=SC2034  # read by those who call them

# serve_memcached [OPTION]...: LAUNCHER may hold a command to run it under.
serve_memcached() {
    choose_port
    serve memcached "${LAUNCHER[@]}" memcached --user root --listen 127.0.0.1 --port "$PORT" "$@"
    LOAD=(tcp "$PORT" $'get price\r\n')
}

# serve_haproxy [RULE]: it answers requests itself.
serve_haproxy() {
    choose_port
    cat >haproxy.cfg <<END
global
    maxconn 100
    nbthread 1
frontend shop
    mode http
    timeout client 30s
    bind 127.0.0.1:$PORT
    ${1:-}
    http-request return content-type text/plain string ok
END
    serve haproxy haproxy -db -f haproxy.cfg
}

# serve_apache [MPM [DIRECTIVE]...]
serve_apache() {
    choose_port
    echo ok >browse
    local module
    for module in "mpm_${1:-event}" authz_core proxy proxy_http; do
        echo "LoadModule ${module}_module /usr/lib/apache2/modules/mod_$module.so"
    done >apache.conf
    printf '%s\n' "Listen 127.0.0.1:$PORT" 'ServerName localhost' 'User nobody' 'Group nogroup' \
        'PidFile apache.pid' 'ErrorLog apache.err' 'DocumentRoot .' "${@:2}" >>apache.conf
    serve apache apache2 -d "$SCRATCH" -f apache.conf -D FOREGROUND
    wait_until get /browse --output /dev/null
}

serve_prefork() {
    serve_apache prefork "$@"
}

# serve_lighttpd [SETTING]...
serve_lighttpd() {
    choose_port
    echo ok >browse
    printf '%s\n' 'server.bind = "127.0.0.1"' "server.port = $PORT" \
        "server.document-root = \"$SCRATCH\"" "$@" >lighttpd.conf
    serve lighttpd lighttpd -D -f lighttpd.conf
}

# PHP-FPM is the SERVER. Requests reach it through lighttpd, which is FRONT.
serve_php() {
    cp "$APPS/shop.php" .
    mkdir --mode 777 sessions
    printf '%s\n' '[global]' "error_log = $SCRATCH/php.err" '[shop]' 'user = nobody' 'group = nogroup' \
        "listen = $SCRATCH/php.sock" 'pm = static' 'pm.max_children = 5' >php.conf
    start php php-fpm8.2 --nodaemonize -n --fpm-config php.conf -d "session.save_path=$SCRATCH/sessions"
    local php=$STARTED_PID
    wait_until test -S php.sock
    serve_lighttpd 'server.modules = ("mod_fastcgi")' \
        "fastcgi.server = (\".php\" => ((\"socket\" => \"$SCRATCH/php.sock\")))"
    FRONT=$SERVER
    SERVER=$php
    LOAD=(http "$PORT" /shop.php)
}

# serve_starman [OPTION]...
serve_starman() {
    choose_port
    serve starman starman --listen "127.0.0.1:$PORT" --max-requests 100000 "$@" "$APPS/shop.psgi"
    wait_until get /browse --output /dev/null
}

MARIADB=(mariadb --no-defaults --socket mariadb.sock --skip-column-names --unbuffered)

maria() {
    "${MARIADB[@]}" shop --execute "$1"
}

# On a Unix socket. Commits do not wait for the disk, whose delays would be incidents of their own.
serve_mariadb() {
    mkdir -p mariadb/shop
    start mariadb mariadbd --no-defaults --user root --datadir "$SCRATCH/mariadb" --skip-networking \
        --socket "$SCRATCH/mariadb.sock" --skip-grant-tables --innodb-flush-log-at-trx-commit=0
    SERVER=$STARTED_PID
    wait_until test -S mariadb.sock
    maria 'CREATE TABLE orders (n INT) ENGINE InnoDB'
    LOAD=(pipe 'INSERT INTO orders (n) VALUES (0) RETURNING n;' "${MARIADB[@]}" shop)
}
