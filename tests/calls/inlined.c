/* `main` calls `outer`, into which `middle` and `inner` are inlined. The last calls `leaf`. */

#define INLINE static inline __attribute__((always_inline))

static volatile int sink;

__attribute__((noipa)) void leaf(void) { sink++; }

INLINE void inner(void)
{
    leaf();
    sink += 2;
}

INLINE void middle(void)
{
    inner();
    sink += 3;
}

__attribute__((noipa)) void outer(void)
{
    middle();
    sink += 4;
}

int main(void)
{
    for (int round = 0; round < ROUNDS; round++)
        outer();
    return 0;
}
