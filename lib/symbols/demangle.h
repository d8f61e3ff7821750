/* Turns a symbol into the name that its programmer wrote. */
#pragma once

#include <stdbool.h>

/*
 * Demangles C++ and Rust, and leaves out parameter types, the symbol version, Rust's hash and
 * LLVM's ".llvm.N". Free the result with g_free().
 */
char *demangle(const char *symbol);

/* Whether it is a name of C++ or Rust. */
bool symbol_is_mangled(const char *symbol);
