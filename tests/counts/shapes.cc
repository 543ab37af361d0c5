// The program whose source the reports are of. From the start of `main` it calls no library.

#define NOINLINE __attribute__((noinline))

struct Shape {
    virtual unsigned area(unsigned side) const = 0;
};
struct Square : Shape {
    unsigned area(unsigned side) const override { return side * side; }
};
struct Triangle : Shape {
    unsigned area(unsigned side) const override { return side * side / 2; }
};

volatile unsigned sink, limit = LIMIT, rounds = 7;

inline void spin(unsigned trips)
{
#pragma GCC unroll 1
    for (unsigned trip = 0; trip != trips; trip++)
        sink = trip; // spun
}

extern "C" NOINLINE void unused()
{
    sink = 1; // unused
}

extern "C" NOINLINE void measure(const Shape *shape, unsigned side)
{
    sink = shape->area(side); // measured
    if (side > 100000) // too large
        unused();
    spin(rounds);
}

Square square;
Triangle triangle;
const Shape *volatile shapes[2] = {&square, &triangle};

int main()
{
    for (unsigned side = 0; side < limit; side++)
        measure(shapes[side % 20 == 0], side);
}
