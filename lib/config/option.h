/*
 * Options as tables. A value goes from typed text to JSON, is checked there, and then becomes a
 * member of a struct. So a flag, a config key and a protocol field all take the same values.
 */
#pragma once

#include "lib/base/error.h"

#include <jansson.h>
#include <stdint.h>

typedef struct OptionType OptionType;

/* A table of these ends with an entry whose flag is NULL. */
typedef struct Option {
    const char *flag;     /* without dashes; also the config key */
    const char *field;    /* in the protocol */
    const char *argument; /* as --help shows it; NULL for a switch */
    const char *help;
    const OptionType *type;
    size_t offset;
    uint64_t minimum; /* the least valid number; an option that is not set holds less */
    uint64_t maximum;
    bool (*check_text)(const char *text, GError **error); /* checks a string, or each in a list */
    const char *implied; /* the value of a flag that has no =VALUE; NULL if it needs one */
    bool needs_service;  /* `dial9ctl record` does not offer the option */
} Option;

extern const OptionType option_switch;   /* bool */
extern const OptionType option_count;    /* uint64_t */
extern const OptionType option_duration; /* uint64_t, in ns */
extern const OptionType option_size;     /* uint64_t, in bytes */
extern const OptionType option_percent;  /* double; negative if it is not set */
extern const OptionType option_string;   /* char * */
extern const OptionType option_list;     /* char **, to which each mention adds */

/* Like option_list, but its text and its JSON are one string, with commas between the items. */
extern const OptionType option_alternatives;

const Option *option_find(const Option *table, const char *flag);

/* Checks what a user typed (NULL for a bare switch), and puts it in `fields`. */
bool option_parse(const Option *option, const char *text, json_t *fields, GError **error);

/* Overrides the members that `fields` mentions, or none if one is wrong. */
bool options_read(const Option *table, void *options, const json_t *fields, GError **error);
json_t *options_json(const Option *table, const void *options);
void options_clear(const Option *table, void *options);
