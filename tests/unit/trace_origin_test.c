/* A trace says which machine recorded it. */
#include "tests/unit/playback.h"

static void assert_machine(const char *bytes, size_t size, const char *machine)
{
    g_autoptr(TraceReader) reader = source_from_bytes(bytes, size, NULL);
    g_assert_cmpstr(trace_reader_segment(reader, 0)->origin.machine, ==, machine);
}

static void test_machine_is_stored(void)
{
    TraceOrigin origin = simulated_origin;
    origin.machine = "aarch64";
    g_autoptr(Simulation) simulation = simulation_run(1, 10);
    g_autoptr(GString) bytes = simulation_write(simulation, (WritingPlan){.origin = &origin});
    assert_machine(bytes->str, bytes->len, "aarch64");
}

static void test_origin_without_machine_is_x86_64(void)
{
    g_autofree char *bytes = NULL;
    size_t size;
    g_assert_true(g_file_get_contents("tests/golden/v1.d9", &bytes, &size, NULL));
    assert_machine(bytes, size, "x86_64");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/origin/machine-is-stored", test_machine_is_stored);
    g_test_add_func("/origin/without-machine-is-x86-64", test_origin_without_machine_is_x86_64);
    return g_test_run();
}
