/* Leaves five nested calls again and again, in the way that the macros choose. It is C and C++. */

#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#ifdef __cplusplus
#define FUNCTION extern "C" __attribute__((noipa))
#else
#define FUNCTION __attribute__((noipa))
#endif

static volatile int sink;
static sigjmp_buf landing;
static ucontext_t home, away;
static char stack[1 << 16];

FUNCTION void app_mark(void) { sink++; }

FUNCTION void app_handler(int number)
{
    app_mark();
#if defined SIGNAL_JUMP
    siglongjmp(landing, 1);
#endif
    sink += number;
}

FUNCTION void app_e(void)
{
#if defined JUMP
    siglongjmp(landing, 1);
#elif defined THROW
    throw 1;
#elif defined SWITCH
    swapcontext(&away, &home);
#else
    raise(SIGUSR1);
#endif
    sink++;
}

FUNCTION void app_d(void) { app_e(); sink++; }
FUNCTION void app_c(void) { app_d(); sink++; }
FUNCTION void app_b(void) { app_c(); sink++; }
FUNCTION void app_a(void) { app_b(); sink++; }

FUNCTION void app_coroutine(void)
{
    for (;;)
        app_a();
}

FUNCTION void app_loop(void)
{
    for (volatile int round = 0; round < ROUNDS; round++) {
#if defined THROW
        try { app_a(); } catch (int) {}
#elif defined SWITCH
        swapcontext(&home, &away);
#else
        if (!sigsetjmp(landing, 1))
            app_a();
#endif
        app_mark();
    }
}

int main(void)
{
    signal(SIGUSR1, app_handler);
    getcontext(&away);
    away.uc_stack.ss_sp = stack;
    away.uc_stack.ss_size = sizeof stack;
    makecontext(&away, app_coroutine, 0);
    app_loop();
    return 0;
}
