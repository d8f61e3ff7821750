#!/usr/bin/env bats
# Every name that a file offers is used, and none that may be another function's.
# shellcheck disable=SC2016

load lib/helpers
load lib/names

# record_twins OPTION...
record_twins() {
    gcc -O2 -fno-ipa-icf -ffunction-sections -Wl,--icf=all "$@" -o twins "$SOURCES/twins.c"
    assert_equal "$(nm twins | awk '/ (tax|total_of_order)$/ { print $1 }' | uniq | wc -l)" 1
    record_program ./twins
    refute grep -q look_up_rate events.json
}

@test "a folded function has the name by which it was called, or else all its names" {
    local marked='"tax or total_of_order \\[folded\\]"'
    for options in '-fuse-ld=lld -g' '-fuse-ld=gold -gdwarf-4'; do
        # shellcheck disable=SC2086
        record_twins $options
        waits_through '["usleep", "total_of_order", "by_name"]'
        waits_through "[$marked, \"by_pointer\"]"
    done
    record_twins -fuse-ld=lld
    waits_through "[$marked, \"by_name\"]"
}

# Builds a chain whose hidden_call has neither a type nor a size, and a label inside, as NASM's do.
build_sizeless() {
    gcc -O2 -S -fno-toplevel-reorder -o - "$SOURCES/chain.c" |
        sed -E '/\.(type|size)\s+hidden_call/d; /^hidden_call:/,/startproc/s/.*startproc/&; nop; hidden_call.loop:/' >chain.s
    gcc -pthread -o chain chain.s
    readelf -sW chain | grep -Eq ' 0 NOTYPE .* hidden_call$'
}

@test "a symbol without a size or a type names its code, and not that of a stripped neighbour" {
    build_sizeless
    record_program ./chain
    waits_through '["inner_call", "hidden_call", "outer_call", "main"]'
    strip --strip-symbol outer_call chain
    record_program ./chain
    waits_through '["hidden_call", "chain\\+0x[0-9a-f]+", "main"]'
}

# share_dwarf LINK: moves what the chain has in common with a copy of itself into shared.debug.
share_dwarf() {
    build_chain chain
    cp chain twin
    dwz -m shared.debug -M "$1" chain twin
}

@test "inlined calls are named from the file that dwz has split off, or report says why not" {
    share_dwarf "$PWD/shared.debug"
    record_program ./chain
    has_the_chain
    share_dwarf shared.debug
    objcopy --only-keep-debug chain chain.debug
    objcopy --strip-debug --add-gnu-debuglink=chain.debug chain
    record_program ./chain
    has_the_chain
    share_dwarf gone.debug
    record_program ./chain
    warns_that dwz
}

@test "split DWARF lends no function the line of a call inlined in it, and report says so" {
    build_chain chain -gsplit-dwarf
    record_program ./chain
    warns_that .dwo
    check 'each(1; recorded("switch_out").frames[]? | select(.function == "hidden_call"); .line | equals(null))'
}

@test "DWARF that is compressed with zstd gives inlined calls, or report says why not" {
    build_chain chain
    objcopy --compress-debug-sections=zstd chain
    record_program ./chain
    if pkg-config --atleast-version 0.189 libelf; then has_the_chain; else warns_that zstd; fi
}
