# `make bench` measures dial9d beside offcputime and perf. See docs/development.md.

# The benchmarks of each script in tests/bench/.
BENCHMARKS_run := pingpong pingpong-deep pingpong-varied redis
BENCHMARKS_paired := bystander throughput
BENCHMARKS_endurance := idle flood soak
BENCHMARKS_reading := reading viewer
BENCH_SCRIPTS := run paired endurance reading
ALL_BENCHMARKS := $(foreach script,$(BENCH_SCRIPTS),$(BENCHMARKS_$(script)))

BENCHMARKS ?= $(ALL_BENCHMARKS)
BENCH_TOOLS ?= dial9d offcputime perf
BENCH_ROUNDS ?= 5
BENCH_SECONDS ?= 3
BENCH_PAIRS ?= 150
SOAK_MINUTES ?= 20

BENCH_ENVIRONMENT = BUILD=$(abspath $(BUILD)) COMPARED_TOOLS='$(BENCH_TOOLS)' ROUNDS=$(BENCH_ROUNDS) \
	RUN_SECONDS=$(BENCH_SECONDS) PAIRS=$(BENCH_PAIRS) SOAK_MINUTES=$(SOAK_MINUTES)

chosen_benchmarks = $(filter $(BENCHMARKS_$(1)),$(BENCHMARKS))
define run_benchmarks
$(if $(call chosen_benchmarks,$(1)),@$(BENCH_ENVIRONMENT) tests/bench/$(1) $(call chosen_benchmarks,$(1)))

endef

.PHONY: bench
bench: packages-bench
	$(if $(filter-out $(ALL_BENCHMARKS),$(BENCHMARKS)),$(error Choose BENCHMARKS from: $(ALL_BENCHMARKS)))
	@$(MAKE) -s $(PARALLEL) all workloads $(BUILD)/tests/bench/hooks $(if $(filter viewer,$(BENCHMARKS)),node-tools)
	$(foreach script,$(BENCH_SCRIPTS),$(call run_benchmarks,$(script)))

$(BUILD)/tests/bench/hooks: $(BUILD)/tests/bench/hooks.o
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,libbpf)

# `make bench-stacks` compares the share of whole stacks with perf's.

STACK_PROGRAMS ?= redis nginx python tokio go node compiler
STACK_SECONDS ?= 2

.PHONY: bench-stacks
bench-stacks: packages-bench-stacks
	@$(MAKE) -s $(PARALLEL) all servers
	@BUILD=$(abspath $(BUILD)) RUN_SECONDS=$(STACK_SECONDS) tests/bench/stacks $(STACK_PROGRAMS)

# `make bench-sources` measures what counters and each optional source cost.

SOURCE_ROUNDS ?= 3
SOURCE_SECONDS ?= 10

.PHONY: bench-sources
bench-sources: packages-bench-sources
	@$(MAKE) -s $(PARALLEL) all workloads $(BUILD)/tests/workloads/tokio-yields
	@BUILD=$(abspath $(BUILD)) ROUNDS=$(SOURCE_ROUNDS) RUN_SECONDS=$(SOURCE_SECONDS) tests/bench/sources

# `make bench-fleet` loads ClickHouse with the digests of simulated hosts.

FLEET_HOSTS ?= 1000
FLEET_MINUTES ?= 60

.PHONY: bench-fleet
bench-fleet: packages-bench-fleet
	@$(MAKE) -s $(PARALLEL) all workloads $(BUILD)/clickhouse-server $(BUILD)/tests/bench/fleet_load
	@BUILD=$(abspath $(BUILD)) tests/bench/fleet $(FLEET_HOSTS) $(FLEET_MINUTES)

$(BUILD)/tests/bench/fleet_load: $(BUILD)/tests/bench/fleet_load.o $(BUILD)/cli.a $(BUILD)/lib.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(call library_ldflags,$(CLI_LIBRARIES))

# `make bench-baseline BASELINE=DIRECTORY` compares the costs of this build with those of another.

.PHONY: bench-baseline
bench-baseline: packages-bench
	$(if $(BASELINE),,$(error Name another version's build directory: BASELINE=../old/build))
	@$(MAKE) -s $(PARALLEL) all workloads
	@$(BENCH_ENVIRONMENT) tests/bench/baseline $(BASELINE) $(filter $(BENCHMARKS_run),$(BENCHMARKS))
