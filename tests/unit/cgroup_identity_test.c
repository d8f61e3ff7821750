#include "daemon/targets/cgroup_identity.h"

#define ID "3f4e5d6c7b8a90123f4e5d6c7b8a90123f4e5d6c7b8a90123f4e5d6c7b8a9012"

static void test_runtimes_layouts_give_unit_and_container(void)
{
    static const struct {
        const char *cgroups, *unit, *id;
    } cases[] = {
        {"0::/system.slice/redis.service\n", "redis.service", NULL},
        {"0::/user.slice/user-1.slice/user@1.service/app.slice/a.service\n", "user@1.service",
         NULL},
        {"0::/system.slice/docker-" ID ".scope/init.scope\n", "docker-" ID ".scope", ID},
        {"4:memory:/docker/" ID "\n0::/\n", NULL, ID},
        {"2:cpu:/x\n1:name=systemd:/system.slice/a.service\n0::/\n", "a.service", NULL},
        {"0::/kubepods/burstable/pod12/" ID "\n", NULL, ID},
        {"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" ID "\n",
         "containerd.service", ID},
        {"0::/machine.slice/libpod-conmon-" ID ".scope\n", "libpod-conmon-" ID ".scope", NULL},
        {"", NULL, NULL},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(CgroupIdentity) identity = cgroup_identity_parse(cases[i].cgroups);
        g_assert_cmpstr(identity->unit, ==, cases[i].unit);
        g_assert_cmpstr(identity->container_id, ==, cases[i].id);
    }
}

#define ANY_OF(...) ((char *[]){__VA_ARGS__, NULL})

static void test_selectors_match_whole_names_and_groups_below(void)
{
    const struct {
        Selector selector;
        bool matches;
    } cases[] = {
        {{.cgroups = ANY_OF("/system.slice")}, true},
        {{.cgroups = ANY_OF("system.slice/web@*.service/")}, true},
        {{.cgroups = ANY_OF("/sys/fs/cgroup/system.slice")}, true},
        {{.cgroups = ANY_OF("/sys/fs/cgroup/unified/system.slice")}, true},
        {{.cgroups = ANY_OF("/sys/fs/cgroup/cpu/limited")}, true},
        {{.cgroups = ANY_OF("/limited")}, true},
        {{.cgroups = ANY_OF("/")}, true},
        {{.cgroups = ANY_OF("/system")}, false},
        {{.cgroups = ANY_OF("/*.service")}, false},
        {{.cgroups = ANY_OF("/sys/fs/cgroup/cpu/system.slice")}, false},
        {{.units = ANY_OF("web@1")}, true},
        {{.units = ANY_OF("web@*.service")}, true},
        {{.units = ANY_OF("system.slice")}, true},
        {{.units = ANY_OF("web")}, false},
        {{.units = ANY_OF("inner")}, false},
        {{.containers = ANY_OF("3F4E5")}, true},
        {{.containers = ANY_OF("4e5d")}, false},
        {{.units = ANY_OF("web@1"), .containers = ANY_OF("aaaa")}, false},
        {{.units = ANY_OF("db", "web@1"), .containers = ANY_OF("aaaa", "3f4e")}, true},
        {{.cgroups = ANY_OF("/system", "/limited")}, true},
        {{.cgroups = ANY_OF("/system", "/limit")}, false},
    };
    g_autoptr(CgroupIdentity) identity = cgroup_identity_parse(
        "3:cpu:/limited\n0::/system.slice/web@1.service/inner.service/" ID "\n");
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        g_assert_cmpint(cgroup_identity_matches(identity, &cases[i].selector), ==,
                        cases[i].matches);
    }
}

static void test_labels_are_sorted_and_the_sessions_go_first(void)
{
    g_autoptr(CgroupIdentity) identity = cgroup_identity_parse("0::/system.slice/a.service\n");
    g_autofree char *labels = cgroup_identity_labels(
        identity, &(SessionOptions){.labels = (char *[]){"unit=b", "app=x=y", NULL}});
    g_assert_cmpstr(labels, ==, "app=x=y\ncgroup=/system.slice/a.service\nunit=b\n");
    g_assert_null(cgroup_identity_labels(NULL, &(SessionOptions){0}));
}

static void test_the_first_source_that_applies_names_the_service(void)
{
    static const char *const cases[][2] = {
        {"0::/system.slice/web@1.service\n", "\nservice=web@1\n"},
        {"0::/system.slice/containerd.service/" ID "\n", "\nservice=3f4e5d6c7b8a\n"},
        {"0::/user.slice/session-7.scope\n", "\nservice=rest\n"},
    };
    SessionOptions options = {.labels = (char *[]){"service=rest", NULL},
                              .service_from = (char *[]){"namespace", "container", "unit", NULL}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(CgroupIdentity) identity = cgroup_identity_parse(cases[i][0]);
        g_autofree char *labels = cgroup_identity_labels(identity, &options);
        g_assert_nonnull(strstr(labels, cases[i][1]));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cgroup-identity/runtimes-layouts-give-unit-and-container",
                    test_runtimes_layouts_give_unit_and_container);
    g_test_add_func("/cgroup-identity/selectors-match-whole-names-and-groups-below",
                    test_selectors_match_whole_names_and_groups_below);
    g_test_add_func("/cgroup-identity/labels-are-sorted-and-the-sessions-go-first",
                    test_labels_are_sorted_and_the_sessions_go_first);
    g_test_add_func("/cgroup-identity/the-first-source-that-applies-names-the-service",
                    test_the_first_source_that_applies_names_the_service);
    return g_test_run();
}
