/* What app.c calls: a shared library, where the target has them. */

static volatile int sink;

__attribute__((noinline)) static void descend(int depth)
{
    if (depth > 0)
        descend(depth - 1);
    sink = depth;
}

__attribute__((always_inline)) static inline void store(volatile int *place)
{
    *place = 7;
}

__attribute__((noinline)) int fill(int *place)
{
    descend(2);
    store(place);
    return 7;
}
