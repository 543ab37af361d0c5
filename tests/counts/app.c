/* The program that is optimised. It calls library.c, and prints where both were loaded. */

#include <stdio.h>

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
const void *library_base(void);
unsigned collatz(unsigned number);

__attribute__((noinline)) unsigned digit_sum(unsigned number)
{
    unsigned sum = 0;
    for (; number; number /= 10)
        sum += number % 10;
    return sum;
}

__attribute__((noinline)) void never_called(unsigned number)
{
    fprintf(stderr, "%u takes too long\n", number);
}

__attribute__((noinline)) unsigned survey(unsigned limit)
{
    unsigned total = 0;
    for (unsigned number = 1; number <= limit; number++) {
        unsigned steps = collatz(number);
        if (steps > 1000)
            never_called(number);
        if (number % 4 == 0)
            total += digit_sum(steps);
        total += steps;
    }
    return total;
}

int main(int count, char **arguments)
{
    printf("%u %p %p\n", survey(200 * count), (const void *)__ehdr_start, library_base());
    return 0;
}
