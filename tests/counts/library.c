/* The shared library of app.c. */

extern const char __ehdr_start[] __attribute__((visibility("hidden")));

const void *library_base(void)
{
    return __ehdr_start;
}

static __attribute__((noinline)) unsigned climb(unsigned number)
{
    return 3 * number + 1;
}

unsigned collatz(unsigned number)
{
    unsigned steps = 0;
    for (; number != 1; steps++) {
        if (number % 2)
            number = climb(number);
        else
            number /= 2;
    }
    return steps;
}
