/*
 * Gets unwind rules for code that no file holds, such as a JIT's, from its instructions. They are
 * read from the process by a worker of its own, which parses no file and answers with rules alone.
 */
#pragma once

#include "lib/arch/unwind_rule.h"

#include <sys/types.h>

typedef struct CodeReader CodeReader;

typedef struct CodeQuestion {
    uint64_t space; /* from code_reader_new_space() */
    pid_t pid;
    uint64_t address;
    bool is_return;
    uint64_t mapping_start;
    uint64_t mapping_end;
    uint64_t time_ns; /* of the stack */
} CodeQuestion;

/* `answered` runs from the main loop when a question that had to wait is worth asking again. */
CodeReader *code_reader_new(void (*answered)(void *context), void *context);
void code_reader_free(CodeReader *reader);

/* A number, never 0, under which to keep the answers about one address space. */
uint64_t code_reader_new_space(CodeReader *reader);

/*
 * NULL if the worker has yet to answer. RULE_NONE if the process is gone, or reading has used up
 * its share of a CPU. The rule lasts until the main loop runs.
 */
const UnwindRule *code_reader_rule(CodeReader *reader, const CodeQuestion *question);

uint64_t code_reader_cpu_ns(const CodeReader *reader);
