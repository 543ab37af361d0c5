/* The program whose runs are in etm/ and pt/. It uses no library, so its binary holds only this. */

#define NOINLINE __attribute__((noipa))

enum { WRITE_A64 = 64, EXIT_A64 = 93, WRITE_X86 = 1, EXIT_X86 = 60 };
enum { VALUES = 600, PRIME_LIMIT = 3000, BOARD = 7 };

typedef int (*order)(unsigned, unsigned);

static unsigned values[VALUES];

#ifdef __aarch64__
#define SYSTEM_CALL(name, ...) system_call(name##_A64, __VA_ARGS__)
static long system_call(long number, long a, long b, long c)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
    return x0;
}
#else
#define SYSTEM_CALL(name, ...) system_call(name##_X86, __VA_ARGS__)
static long system_call(long number, long a, long b, long c)
{
    __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
    return number;
}
#endif

NOINLINE void print(const char *label, unsigned number)
{
    char line[64], digits[10];
    int length = 0, count = 0;
    while (*label)
        line[length++] = *label++;
    do
        digits[count++] = '0' + number % 10;
    while (number /= 10);
    while (count)
        line[length++] = digits[--count];
    line[length++] = '\n';
    SYSTEM_CALL(WRITE, 1, (long)line, length);
}

NOINLINE unsigned next_random(void)
{
    static unsigned state = 1;
    state = state * 1103515245 + 12345;
    return state >> 16;
}

NOINLINE unsigned digit_sum(unsigned number)
{
    unsigned sum = 0;
    for (; number; number /= 10)
        sum += number % 10;
    return sum;
}

NOINLINE int by_value(unsigned a, unsigned b)
{
    return a < b;
}

NOINLINE int by_digit_sum(unsigned a, unsigned b)
{
    return digit_sum(a) < digit_sum(b);
}

NOINLINE int partition(unsigned *items, int count, order before)
{
    unsigned pivot = items[(count - 1) / 2];
    for (int low = -1, high = count;;) {
        while (before(items[++low], pivot)) {
        }
        while (before(pivot, items[--high])) {
        }
        if (low >= high)
            return high + 1;
        unsigned swapped = items[low];
        items[low] = items[high];
        items[high] = swapped;
    }
}

NOINLINE void quicksort(unsigned *items, int count, order before)
{
    if (count < 2)
        return;
    int split = partition(items, count, before);
    quicksort(items, split, before);
    quicksort(items + split, count - split, before);
}

NOINLINE unsigned median(int count, order before)
{
    for (int i = 0; i < count; i++)
        values[i] = next_random();
    quicksort(values, count, before);
    return values[count / 2];
}

NOINLINE int is_prime(unsigned number)
{
    for (unsigned divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return 0;
    return 1;
}

NOINLINE unsigned count_primes(unsigned limit)
{
    unsigned count = 0;
    for (unsigned number = 2; number < limit; number++)
        count += is_prime(number);
    return count;
}

NOINLINE int is_safe(const int *columns, int row, int column)
{
    for (int above = 0; above < row; above++) {
        int across = columns[above] - column, down = row - above;
        if (across == 0 || across == down || across == -down)
            return 0;
    }
    return 1;
}

NOINLINE unsigned place_queens(int *columns, int row)
{
    if (row == BOARD)
        return 1;
    unsigned ways = 0;
    for (int column = 0; column < BOARD; column++) {
        if (is_safe(columns, row, column)) {
            columns[row] = column;
            ways += place_queens(columns, row + 1);
        }
    }
    return ways;
}

NOINLINE int main(void)
{
    int columns[BOARD];
    print("median: ", median(VALUES, by_value));
    print("median by digit sum: ", median(VALUES / 4, by_digit_sum));
    print("primes: ", count_primes(PRIME_LIMIT));
    print("ways to place the queens: ", place_queens(columns, 0));
    return 0;
}

void _start(void)
{
    for (;;)
        SYSTEM_CALL(EXIT, main(), 0, 0);
}
