/* Calls library.c twice, and then with a null pointer. A hosted build prints its load addresses. */

int fill(int *place);
int total = 5;
const int limit = 42;

__attribute__((noinline)) void work(int *nowhere)
{
    int local[2];
    total += fill(&local[0]);
    total += fill(&local[1]);
    total += fill(nowhere);
}

#if __STDC_HOSTED__
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>

static int print(struct dl_phdr_info *file, size_t size, void *unused)
{
    printf("%lx %s\n", file->dlpi_addr, file->dlpi_name);
    return fflush(stdout);
}
#endif

int *volatile nowhere;

int main(void)
{
#if __STDC_HOSTED__
    dl_iterate_phdr(print, 0);
#endif
    work(nowhere);
    return total;
}
