# `make bench-incidents` scores `why` on incidents planted in real servers, and `make bench-healthy`
# counts false alarms. With RECORD=no both read the traces that they kept. See docs/incidents.md.

INCIDENTS ?=
HEALTHY_RUNS ?=
RECORD ?= yes

INCIDENT_APPS := $(addprefix $(BUILD)/tests/workloads/,go-shop tokio-shop java-shop/Shop.class)

.PHONY: bench-incidents bench-healthy incident-tools
bench-incidents: incident-tools
	@BUILD=$(abspath $(BUILD)) RECORD=$(RECORD) tests/incidents/run $(INCIDENTS)

bench-healthy: incident-tools
	@BUILD=$(abspath $(BUILD)) RECORD=$(RECORD) tests/incidents/healthy $(HEALTHY_RUNS)

incident-tools: $(if $(filter no,$(RECORD)),,packages-bench-incidents)
	@$(MAKE) -s $(PARALLEL) all $(if $(filter no,$(RECORD)),,$(INCIDENT_APPS))

$(BUILD)/tests/workloads/go-shop: tests/incidents/apps/shop.go
	@mkdir -p $(@D)
	GOCACHE=$(abspath $(BUILD))/tests/go-cache GOPROXY=off $(GO) build -o $@ $<

$(BUILD)/tests/workloads/java-shop/Shop.class: tests/incidents/apps/Shop.java
	javac -d $(@D) $<
