// A workload of known length for the arm64 checks: `loop N` runs N turns of two instructions.
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long turns = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (turns)
        __asm__ volatile("1: subs %0, %0, #1\n b.ne 1b" : "+r"(turns) : : "cc");
    return 0;
}
