/* Two functions with the same code. Only the first is called by name, and the other by a pointer.
 */
#include <stdio.h>
#include <unistd.h>

static volatile int calls;

#define TWIN(name, helper)                                                                         \
    static inline __attribute__((always_inline)) void helper(void)                                 \
    {                                                                                              \
        usleep(2000);                                                                              \
    }                                                                                              \
    void name(void);                                                                               \
    __attribute__((noinline)) void name(void)                                                      \
    {                                                                                              \
        helper();                                                                                  \
        calls++;                                                                                   \
    }

TWIN(tax, look_up_rate)
TWIN(total_of_order, look_up_price)

static void (*volatile pointer)(void) = tax;

static __attribute__((noinline)) void by_name(void)
{
    total_of_order();
    calls += 2;
}

static __attribute__((noinline)) void by_pointer(void)
{
    pointer();
    calls += 3;
}

int main(void)
{
    printf("{\"event\":\"ready\",\"pid\":%d}\n", getpid());
    fflush(stdout);
    for (;;) {
        by_name();
        by_pointer();
    }
}
