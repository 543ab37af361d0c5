/* Runs a list of commands through a table of handlers, and dies of a null pointer in the last. */

struct account {
    int id;
    long balance;
};

struct command {
    void (*run)(const struct command *);
    int id;
    volatile long amount;
};

static struct account accounts[] = {{1, 100}, {2, 250}, {3, 75}};

static struct account *__attribute__((noinline)) find(int id)
{
    for (unsigned i = 0; i < sizeof accounts / sizeof *accounts; i++)
        if (accounts[i].id == id)
            return &accounts[i];
    return 0;
}

static inline void credit(volatile struct account *account, long amount)
{
    account->balance += amount;
}

static void deposit(const struct command *command)
{
    struct account *account = find(command->id);
    credit(account, command->amount);
}

static void close_account(const struct command *command)
{
    find(command->id)->id = 0;
}

struct command commands[] = {
    {deposit, 1, 20}, {deposit, 2, 5}, {close_account, 2, 0}, {deposit, 3, 40}, {deposit, 2, 10}, {0},
};

int __attribute__((noinline)) main(void)
{
    for (const struct command *command = commands; command->run; command++)
        command->run(command);
    return 0;
}

void _start(void)
{
    main();
    __builtin_trap();
}
