#!/usr/bin/env python3
"""read_export.py pprof|perfetto|ctf|dial9 PATH: prints as JSON what a reader makes of an export.

pprof, protoc and babeltrace2 do the decoding, where there is one. It fails if the export breaks a
rule of its format or of the programs that import it.
"""

import codecs
import collections
import json
import pathlib
import re
import struct
import subprocess
import sys

QUOTED = r'"(?:[^"\\]|\\.)*"'
TURN_TRACKS = ("Long turns", "Saturation")


def run(*command, **options):
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8", **options)


def scalar(text):
    if text.startswith('"'):
        return codecs.escape_decode(text[1:-1].replace("\\?", "?").encode())[0]
    return int(text) if text.isdigit() else text


class Scheduler:
    """Works out threads' states from switches and wakeups alone, as the viewers do."""

    def __init__(self, states):
        self.states = {0: "runnable", 1: "sleeping", 2: "blocked", 4: "sleeping", **states}
        self.on_cpu = {}
        self.open = {}
        self.threads = collections.defaultdict(collections.Counter)
        self.names = set()
        self.samples = []
        self.wakeups = []

    def enter(self, tid, state, time):
        before, since = self.open.get(tid, ("unknown", time))
        assert since <= time
        if tid:
            self.threads[tid][before + "_ns"] += time - since
            self.open[tid] = (state, time)

    def state_of(self, tid):
        return self.open.get(tid, ("unknown",))[0]

    def switch(self, time, cpu, prev, state, following, names):
        assert self.on_cpu.get(cpu, 0) == prev, f"{prev} was not on CPU {cpu} at {time}"
        assert self.state_of(following) != "running", f"{following} is on two CPUs at {time}"
        self.on_cpu[cpu] = following
        self.enter(prev, self.states[state], time)
        self.enter(following, "running", time)
        self.names.update(name.decode() for name in names)

    def wake(self, time, tid, waker, in_interrupt):
        if self.state_of(tid) not in ("running", "runnable"):
            self.enter(tid, "runnable", time)
        self.wakeups.append([time, tid, waker or None, in_interrupt])

    def finish(self, time, **more):
        for tid in list(self.open):
            self.enter(tid, "unknown", time)
        return dict(threads=self.threads, names=sorted(self.names), samples=self.samples,
                    wakeups=self.wakeups, **more)


def parse_message(lines):
    message = collections.defaultdict(list)
    for line in map(str.strip, lines):
        if line == "}":
            break
        name, value = re.fullmatch(r"([a-z_]+):? (.*)", line).groups()
        message[name].append(parse_message(lines) if value == "{" else scalar(value))
    return message


def fields(message, names):
    return [message[name][0] for name in names.split()]


def intern(tables, data):
    for table, entries in data.items():
        for entry in entries:
            [iid] = entry["iid"]
            assert iid > 0 and iid not in tables[table]
            tables[table][iid] = entry


def perfetto_stack(tables, iid):
    names = []
    for frame_id in reversed(tables["callstacks"][iid]["frame_ids"]):
        name_id, mapping_id = fields(tables["frames"][frame_id], "function_name_id mapping_id")
        build_id, path_id = fields(tables["mappings"][mapping_id], "build_id path_string_ids")
        assert build_id in tables["build_ids"] and path_id in tables["mapping_paths"]
        names.append(tables["function_names"][name_id]["str"][0].decode())
    return names


def play_ftrace(scheduler, cpu, event):
    time, pid = fields(event, "timestamp pid")
    for change in event["sched_switch"]:
        assert change["prev_pid"] == [pid]
        scheduler.switch(time, cpu, *fields(change, "prev_pid prev_state next_pid"),
                         fields(change, "prev_comm next_comm"))
    for waking in event["sched_waking"]:
        scheduler.wake(time, waking["pid"][0], pid, bool(event["common_flags"][0] & 0x18))


def play_track_event(result, tables, tracks, time, event):
    """A slice's end follows its beginning in the file."""
    track = tracks[event["track_uuid"][0]]
    parent = tracks[track["parent_uuid"][0]] if track["parent_uuid"] else None
    [kind], title = event["type"], track["name"][0].decode()
    assert (kind == 4) == bool(track["counter"])
    if kind == 4:
        result["counters"].append([title, parent["process"][0]["pid"][0], time, event["counter_value"][0]])
    elif kind == 2:
        result[title][-1][3] = time
    else:
        for iid in event["callstack_iid"]:
            perfetto_stack(tables, iid)
        arguments = {entry["name"][0].decode(): (entry["int_value"] or [entry["string_value"][0].decode()])[0]
                     for entry in event["debug_annotations"]}
        row = [parent and parent["thread"][0]["tid"][0], event["name"][0].decode(), time, time, arguments]
        result[title].append(row)
        if not title.startswith("dial9d:") and title not in TURN_TRACKS:
            result["annotations"].append(row)


def read_perfetto(path):
    protos = pathlib.Path(__file__).parents[2] / "cli/export"
    with open(path, "rb") as file:
        text = run("protoc", "--decode=perfetto.Trace", "perfetto.proto", cwd=protos, stdin=file)
    assert not text.stderr, text.stderr
    packets = parse_message(iter(text.stdout.splitlines()))["packet"]
    assert packets[0]["sequence_flags"] == [1]
    assert any(packet["system_info"] for packet in packets)

    scheduler = Scheduler({0x10: "exited", 0x40: "unknown"})
    tables = collections.defaultdict(dict)
    ftrace, tracks, slices, pids = [], {}, collections.defaultdict(list), {}
    for packet in packets:
        for data in packet["interned_data"]:
            intern(tables, data)
        for bundle in packet["ftrace_events"]:
            ftrace += [(bundle["cpu"][0], event) for event in bundle["event"]]
        for tree in packet["process_tree"]:
            pids.update(fields(thread, "tid tgid") for thread in tree["threads"])
        for sample in packet["perf_sample"]:
            tid, iid = fields(sample, "tid callstack_iid")
            scheduler.samples.append([packet["timestamp"][0], tid, perfetto_stack(tables, iid)])
        for track in packet["track_descriptor"]:
            tracks[track["uuid"][0]] = track
        for event in packet["track_event"]:
            play_track_event(slices, tables, tracks, packet["timestamp"][0], event)

    # The importer sorts by time, and keeps the file's order only within a CPU.
    for cpu, event in sorted(ftrace, key=lambda pair: (pair[1]["timestamp"], pair[0])):
        play_ftrace(scheduler, cpu, event)
    return scheduler.finish(slices["dial9d: window"][0][3], pids=pids,
                            gaps=[gap[1:4] for gap in slices["dial9d: gaps"]],
                            counters=slices["counters"], annotations=slices["annotations"],
                            turns=[row for title in TURN_TRACKS for row in slices[title]])


def read_ctf(path):
    output = run("babeltrace2", "--clock-cycles", "--no-delta", path)
    scheduler = Scheduler({0x40: "exited", 0x200: "unknown"})
    gaps, annotations, turns, switches, time = [], [], [], collections.Counter(), 0
    for line in output.stdout.splitlines():
        stamp, name, rest = re.fullmatch(r"\[(\d+)\] .*?(\w+): (\{ cpu_id.*)", line).groups()
        time = int(stamp)
        event = {key: scalar(value) for key, value in re.findall(rf"(\w+) = ({QUOTED}|\d+)", rest)}
        if name == "sched_switch":
            scheduler.switch(time, event["cpu_id"], event["prev_tid"], event["prev_state"],
                             event["next_tid"], [event["prev_comm"], event["next_comm"]])
            switches[event["prev_tid"]] += not event["synthetic"]
        elif name == "sched_waking":
            scheduler.wake(time, event["tid"], event["waker_tid"], b"irq" in event["waker_context"])
        elif name == "dial9_sample":
            scheduler.samples.append([time, event["tid"], event["stack"].decode().split(" < ")])
        elif name == "dial9_event":
            annotations.append([time, event["kind"].decode(), event["tid"], event["name"].decode(),
                                event["value"], event["duration_ns"], json.loads(event["details"])])
        elif name == "dial9_turn":
            turns.append(dict(event, time_ns=time, **{
                key: event[key].decode() for key in ("kind", "comm", "activity", "stack")}))
        elif name == "dial9_notice" and event["text"].startswith(b"gap"):
            gaps.append([event["text"].decode(), time, time + event["duration_ns"]])
    lost = sum(map(int, re.findall(r"discarded (\d+) event", output.stderr)))
    return scheduler.finish(time, gaps=gaps, switches=switches, lost_events=lost, annotations=annotations,
                            turns=turns)


def read_pprof(path):
    text = run("go", "tool", "pprof", "-raw", path).stdout
    head, samples, locations, mappings = re.split(r"^(?:Samples:|Locations|Mappings)\n", text,
                                                  flags=re.M)
    places = {}
    for line in locations.splitlines():
        start, name, place = re.fullmatch(r" *(\d+: \S+ M=\d+ )?(.*) (\S*:\d+) s=0\S*", line).groups()
        if start:
            frames = places[start.split(":")[0]] = []
        frames.append((name, place))

    types, *lines = samples.splitlines()
    rows = []
    for numbers, labels in zip(lines[::2], lines[1::2]):
        values, ids = (part.split() for part in numbers.split(":"))
        frames = [frame for id in ids for frame in places[id]]
        rows.append(dict(re.findall(r"([\w.]+):\[(.*?)\](?= [\w.]+:\[|$)", labels),
                         values=list(map(int, values)), stack=[name for name, _ in frames],
                         places=[place for _, place in frames]))
    return dict(types=types.split(), samples=rows, comments=re.findall("Comment: (.*)", head),
                mappings=[line.split()[2:4] for line in mappings.splitlines()])


class Dial9:
    """A decoder of the frames and field types that dial9ctl uses, from dial9's SPEC.md."""

    def __init__(self, data):
        self.data, self.at = data, 0
        self.schemas, self.strings, self.stacks = {}, {}, {}
        self.time = 0

    def take(self, size):
        self.at += size
        assert self.at <= len(self.data), "truncated"
        return self.data[self.at - size:self.at]

    def integer(self, size):
        return int.from_bytes(self.take(size), "little")

    def text(self, size):
        return self.take(self.integer(size)).decode()

    def varint(self):
        byte = self.integer(1)
        return byte if byte < 0x80 else byte & 0x7F | self.varint() << 7

    def value(self, kind):
        if kind & 0x80:
            return self.value(kind & 0x7F) if self.integer(1) else None
        return {6: lambda: self.stacks[self.integer(4)], 7: lambda: self.strings[self.integer(4)],
                9: self.varint, 11: lambda: self.integer(1), 13: lambda: self.integer(4)}[kind]()

    def events(self):
        assert self.take(5) == b"TRC\0\1"
        while self.at < len(self.data):
            tag = self.integer(1)
            if tag == 1:
                type_id, name, has_time = self.integer(2), self.text(2), self.integer(1)
                assert has_time and type_id not in self.schemas
                layout = [(self.text(2), self.integer(1)) for _ in range(self.integer(2))]
                self.schemas[type_id] = name, layout
            elif tag == 2:
                name, layout = self.schemas[self.integer(2)]
                self.time += self.integer(3)
                yield dict({key: self.value(kind) for key, kind in layout}, type=name, time_ns=self.time)
            elif tag == 3:
                self.strings.update((self.integer(4), self.text(4)) for _ in range(self.integer(4)))
            elif tag == 4:
                for _ in range(self.integer(4)):
                    pool_id, depth = self.integer(4), self.integer(4)
                    self.stacks[pool_id] = struct.unpack(f"<{depth}Q", self.take(8 * depth))
            else:
                assert tag == 5
                self.time = self.integer(8)


def read_dial9(path):
    result, symbols, last = collections.defaultdict(list), {}, {}
    for event in Dial9(pathlib.Path(path).read_bytes()).events():
        kind = event["type"]
        result[kind].append(event)
        if kind == "SymbolTableEntry":
            symbols[event["addr"]] = event["symbol_name"]
        elif kind in ("CpuSampleEvent", "RecorderTurn"):
            event["stack"] = [symbols[address] for address in event.pop("callchain")]
        elif kind in ("WorkerParkEvent", "WorkerUnparkEvent"):
            before = last.get(event["worker_id"], event)
            assert before["time_ns"] <= event["time_ns"] and before["tid"] == event["tid"]
            if before["type"] != kind:
                span = "parked" if kind == "WorkerUnparkEvent" else "active"
                result[span].append(dict(event, duration_ns=event["time_ns"] - before["time_ns"]))
            last[event["worker_id"]] = event
    assert all(event["type"] == "WorkerUnparkEvent" for event in last.values()), "an endless park"
    return result


READERS = dict(pprof=read_pprof, perfetto=read_perfetto, ctf=read_ctf, dial9=read_dial9)
print(json.dumps(READERS[sys.argv[1]](sys.argv[2])))
