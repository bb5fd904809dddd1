// A library whose function NAME faults 100 times.
__attribute__((noinline)) void NAME(volatile char *pages, long size) {
    for (int page = 0; page < 100; page++) pages[page * size] = 1;
}

void enter(char *pages, long size) { NAME(pages, size); }
