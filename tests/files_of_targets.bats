#!/usr/bin/env bats
# Names come from the file that is mapped and from its own debug file, and from no other.

load lib/helpers
load lib/names

# Leaves a stripped `chain` that links to chain.debug, in which the exported functions keep names.
split_chain() {
    build_chain chain -rdynamic -fno-toplevel-reorder "$@"
    objcopy --only-keep-debug chain chain.debug
    objcopy --strip-all --add-gnu-debuglink=chain.debug chain
}

has_only_exported_names() {
    waits_through '["nanosleep", "inner_call", "chain\\+0x[0-9a-f]+", "outer_call", "main"]'
}

build_id_path() {
    readelf -n "$1" | sed -nE 's|.*Build ID: (..)(.*)|.build-id/\1/\2.debug|p'
}

@test "a static function between two exported ones takes neither's name" {
    split_chain
    rm chain.debug
    record_program ./chain
    has_only_exported_names
}

@test "a debug link is followed, by build id or by checksum" {
    for style in sha1 none; do
        split_chain -Wl,--build-id=$style
        record_program ./chain
        has_the_chain
    done
}

@test "a debug file from another build is ignored, with a warning" {
    for style in sha1 none; do
        split_chain -Wl,--build-id=$style
        build_chain chain.debug -Dhidden_call=other_build -Wl,--build-id=$style
        record_program ./chain
        has_only_exported_names
        warns_that 'another build'
    done
}

@test "the build-id directory is searched in the target's root" {
    split_chain
    install -D chain.debug "debug/$(build_id_path chain)"
    rm chain.debug
    record_program unshare --mount sh -c 'mount --bind debug /usr/lib/debug && exec ./chain'
    has_the_chain
}

@test "and in the host's, where libc's debug file adds lines and renames nothing" {
    build_chain chain
    record_program unshare --mount sh -c 'mount -t tmpfs none /usr/lib/debug && exec ./chain'
    has_the_chain
    check 'each(1; recorded("switch_out").frames[]? | select(.function == "nanosleep");
                .file | expect("a source file"; endswith("nanosleep.c")))'
}

@test "MiniDebugInfo names a stripped file" {
    split_chain
    objcopy --strip-debug chain.debug mini
    xz mini
    objcopy --add-section .gnu_debugdata=mini.xz chain
    rm chain.debug
    record_program ./chain
    waits_through '["inner_call", "hidden_call", "outer_call", "main"]'
}

@test "a debug file that is a FIFO, a link to a private file, another user's or huge is refused" {
    while IFS='|' read -r spoil reason; do
        rm -rf chain chain.debug .debug
        split_chain
        eval "$spoil"
        record_program ./chain
        has_only_exported_names
        warns_that "$reason"
    done <<'CASES'
rm chain.debug; mkfifo chain.debug|not a regular file
mv chain.debug secret; chmod 600 secret; ln -s "$PWD/secret" chain.debug|private
chown nobody chain.debug|belongs to another user
chown nobody chain; mkdir -m 700 closed; mv chain.debug closed; ln -s closed/chain.debug .|private
chown nobody chain; mkdir -m 700 .debug; mv chain.debug .debug|private
truncate -s 2G chain.debug|larger than
CASES
}

@test "a container gets the host's debug file at its own path only if that is open to all" {
    split_chain
    mkdir inside app
    mv chain inside
    mv chain.debug app
    local contained=(unshare --mount sh -c 'mount --bind inside app && exec app/chain')
    record_program "${contained[@]}"
    has_the_chain
    chmod 600 app/chain.debug
    record_program "${contained[@]}"
    has_only_exported_names
    warns_that private
}

@test "a binary with too much DWARF falls back to its symbols" {
    build_chain chain
    truncate -s 40M padding
    objcopy --add-section .debug_macinfo=padding chain
    objcopy --compress-debug-sections chain
    record_program ./chain
    waits_through '["inner_call", "hidden_call", "outer_call", "main"]'
    warns_that 'too large'
}

@test "a binary that was deleted or replaced, or is a memfd, is named from what is mapped" {
    for change in 'rm chain' 'rm chain; build_chain chain -Dhidden_call=other_build'; do
        build_chain chain
        start_workload ./chain
        eval "$change"
        record_waits
        has_the_chain
    done
    build_chain chain
    record_program python3 -c 'import os
fd = os.memfd_create("chain")
os.write(fd, open("chain", "rb").read())
os.execve(fd, ["chain"], {})'
    has_the_chain
}

@test "200 children of 20 ms, whose binaries are then deleted, are named or accounted for" {
    build_chain chain
    record_script 'for round in $(seq 50); do
                       for i in 1 2 3 4; do (cp chain brief$i; ./brief$i 10; rm brief$i) & done; wait
                   done'
    check '[recorded("switch_out") | select(.state == "sleeping" and (.thread | startswith("brief")))]
           | (map(select(calls("hidden_call")).pid) | unique | length | at_least(100)),
             (map(select(.stack | is_whole | not)) | length
              | between(0; sum(report.stack_problems[] | select(.kind == "cut" or .kind == "missing").stacks)))'
}

@test "a container on overlayfs has its own program's names, also once it is gone" {
    mount_tmpfs layers 32M
    mkdir -p layers/{upper,work,root,lower"$SCRATCH"}
    build_chain "layers/lower$SCRATCH/chain" -static
    build_chain chain -static -Dhidden_call=on_the_host
    record_script 'unshare --mount --pid --fork sh -c "cd layers &&
        mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root &&
        cd root && mkdir old && pivot_root . old && exec $PWD/chain 100"'
    waits_through "$CHAIN"
    refute grep -q on_the_host events.json
}

@test "a debug file that is overwritten or truncated while in use gives no wrong name" {
    split_chain
    build_chain other -Dhidden_call=other_build -Don_signal=other_build2 -Dsecond_thread=other_build3
    record_script './chain 20; cat other >chain.debug; timeout 0.2 ./chain; : >chain.debug; ./chain 20'
    waits_through "$CHAIN"
    refute grep -q other_build events.json
}
