/* Finds the states and stacks of threads that no event has told of, a few threads at a time. */
#pragma once

#include "daemon/kernel/programs.h"

typedef struct Survey Survey;

Survey *survey_new(Programs *programs);
void survey_free(Survey *survey);

void survey_request(Survey *survey, pid_t pid);
void survey_request_thread(Survey *survey, pid_t tid);

/* Makes some threads send RECORD_FOUND: few enough for their stacks to fit in a ring. */
void survey_step(Survey *survey);

/* How many surveys have been asked for, and how many of those are done. */
uint64_t survey_requested(const Survey *survey);
uint64_t survey_completed(const Survey *survey);
