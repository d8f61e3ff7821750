/* Rust's standard library, parking_lot and crossbeam. */
#include "lib/stalls/runtimes/table.h"

static const FrameRule rules[] = {
    {WAIT_FULL_BUFFER, IN_USER, "*mpmc::*::send* *mpsc::*::send* crossbeam_channel::*::send*"},
    {WAIT_LOCK, IN_USER,
     "*Mutex*::lock_contended *RwLock*::read_contended *RwLock*::write_contended "
     "*parking_lot::raw_mutex::* *parking_lot::raw_rwlock::*"},
    {WAIT_CHILD, IN_USER, "*std::*Thread*::join"},
    {WAIT_WORK, IN_USER, "*Condvar*::wait* *std::*::park*"},
    {0},
};

const RuntimeTable rust_functions = {
    .rules = rules,
    .own_functions =
        "[<&]*(?:std|core|alloc|mio|futures\\w*|parking_lot\\w*|lock_api|crossbeam\\w*)::|"
        "<[^:]* as (?:std|core)::",
};
