# Incidents in the JDK's HTTP server, with a pool of threads.

JVM_SLEEP='JVM_Sleep|Thread(::|\.)sleep'

incident jvm_full_gc 'A full collection stops every thread' running \
    'GenCollect|G1FullGC|G1FullCollect|G1CollectFull|MarkSweep|garbage|collection'
jvm_full_gc() {
    serve_jvm 12000000
    strike_jvm /collect
    blame "$SERVER"
}

incident jvm_monitor 'A thread sleeps in a monitor' sleeping "$JVM_SLEEP" reloadPrices
jvm_monitor() {
    serve_jvm
    strike_jvm /reloadPrices
}

incident jvm_reentrant_lock 'A thread sleeps with a `ReentrantLock`' sleeping "$JVM_SLEEP" rotateKeys
jvm_reentrant_lock() {
    serve_jvm
    strike_jvm /rotateKeys
}

# The first requests load classes, and are slow for that reason.
strike_jvm() {
    run_clients 1 3 1
    strike get "$1"
    blame
}
