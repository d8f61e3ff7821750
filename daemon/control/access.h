/* What a user who is not root may ask of the daemon. docs/security.md has the rules. */
#pragma once

#include "daemon/control/service.h"

/* The user who owns a session's name. Data that no session accounts for is root's. */
uid_t access_owner(const Service *service, const char *name);
bool access_may_see(const Service *service, User user, const char *name);

bool access_check_freq(const Service *service, User user, uint64_t freq, GError **error);

/* Applies the limits on sessions and rate, and counts this attach towards them. */
bool access_check_attach(Service *service, User user, const SessionOptions *options,
                         GError **error);
