/* Guesses which word a user meant to type. */
#pragma once

/* The closest of `words`, which ends in NULL; NULL if none is close. */
const char *suggest_word(const char *typed, const char *const *words);
