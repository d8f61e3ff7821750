#!/usr/bin/env bats
# What `report` advises for stacks that are cut or unnamed.
# shellcheck disable=SC2016

load lib/helpers

setup() {
    open_test
}

# fixes_for COMMAND...: the advice on the generated code of a run, as a JSON array.
fixes_for() {
    dial9ctl record -o run.d9 --freq 499 -- "$@" >/dev/null
    dial9ctl report run.d9 --json | jq '[.stack_problems[] | select(.module == "[anon]").fix] | unique'
}

@test "generated code gets the advice of its own runtime, or none" {
    check_output 'map(values) | equals(["run Node.js with --perf-basic-prof"])' fixes_for \
        node -e 'process.title = "shop"; for (const end = Date.now() + 300; Date.now() < end;);'
    # The code counts down from 2^29 and returns, with no frame pointer.
    check_output 'equals([null])' fixes_for /usr/bin/python3 -c 'import ctypes, mmap
page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(bytes.fromhex("55 31ed b900000020 ffc9 75fc 5d c3"))
ctypes.CFUNCTYPE(None)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()'
}
