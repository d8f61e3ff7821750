#include "daemon/control/meter.h"

#include "lib/base/clock.h"

static Reading growth(const Reading *then, const Reading *now)
{
    return (Reading){
        .time_ns = now->time_ns - then->time_ns,
        .events = now->events - then->events,
        .switches = now->switches - then->switches,
        .wakeups = now->wakeups - then->wakeups,
        .samples = now->samples - then->samples,
        .work = now->work - then->work,
        .bytes = now->bytes - then->bytes,
        .cpu_ns = now->cpu_ns > then->cpu_ns ? now->cpu_ns - then->cpu_ns : 0,
        .hook_ns = now->hook_ns - then->hook_ns,
    };
}

Reading meter_add(Meter *meter, Reading reading)
{
    const Reading *last = &meter->readings[(meter->count - 1) % METER_READINGS];
    Reading result = growth(meter->count ? last : &reading, &reading);
    meter->readings[meter->count++ % METER_READINGS] = reading;
    return result;
}

Reading meter_growth(const Meter *meter, Reading now)
{
    const Reading *oldest =
        &meter->readings[meter->count < METER_READINGS ? 0 : meter->count % METER_READINGS];
    return growth(meter->count ? oldest : &now, &now);
}

uint64_t per_second(uint64_t count, uint64_t elapsed_ns)
{
    return elapsed_ns ? (uint64_t)((double)count * NS_PER_S / (double)elapsed_ns + 0.5) : 0;
}
