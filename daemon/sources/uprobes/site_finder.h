/* Asks for probe sites, of a worker of its own: a search may be long, and stacks cannot wait. */
#pragma once

#include "daemon/stacks/modules.h"
#include "lib/symbols/probe_sites.h"

typedef struct SiteFinder SiteFinder;

/* Runs from the main loop. A file that cannot be read has no sites. */
typedef void (*SitesFound)(void *context, const ProbeSites *sites);

SiteFinder *site_finder_new(SitesFound found, void *context);
void site_finder_free(SiteFinder *finder);

/* One search at a time. False, with no call back, if there is no file or (an error) no worker. */
bool site_finder_search(SiteFinder *finder, Module *module, const ModulePlace *place,
                        SiteSearch search, const char *pattern, GError **error);

/* Whether it has a worker for that file already. */
bool site_finder_is_ready_for(const SiteFinder *finder, const Module *module);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SiteFinder, site_finder_free)
