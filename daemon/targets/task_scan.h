/* Finds the states and stacks of threads that no event has told of, a few threads at a time. */
#pragma once

#include "daemon/kernel/kernel.h"

typedef struct TaskScan TaskScan;

TaskScan *task_scan_new(Kernel *kernel);
void task_scan_free(TaskScan *scan);

void task_scan_request(TaskScan *scan, pid_t pid);
void task_scan_request_thread(TaskScan *scan, pid_t tid);

/* Makes some threads send RECORD_FOUND: few enough for their stacks to fit in a ring. */
void task_scan_step(TaskScan *scan);

/* How many scans have been asked for, and how many of those are done. */
uint64_t task_scan_requested(const TaskScan *scan);
uint64_t task_scan_completed(const TaskScan *scan);
