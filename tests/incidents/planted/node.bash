# Incidents in a Node.js server.

incident node_pbkdf2 '`pbkdf2Sync` keeps the loop' running 'PBKDF2|pbkdf2'
node_pbkdf2() {
    serve_node
    strike get /hashPassword/1500000
}

incident node_json 'A handler turns orders into JSON and back' running 'Json|JSON' exportOrders
node_json() {
    serve_node
    strike get /exportOrders/2000
}

incident node_child '`spawnSync` waits for a slow child' sleeping 'thumbnailer|SyncProcessRunner'
node_child() {
    name_program sleep thumbnailer
    serve_node
    strike get /makeThumbnail/1
    blame "$SERVER" "$(<planted.out)"
}

incident node_cpu_quota 'A CPU quota stretches a short job' throttled 'throttled|quota'
node_cpu_quota() {
    serve_node
    run_clients 1 3 1
    limit_cpu "$SERVER" 50000
    strike get /hashPassword/300000
}
