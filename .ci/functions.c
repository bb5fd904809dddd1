// Functions of known length for the arm64 checks: `functions N` calls each three times, with N turns of a loop.
// Built with -DUNWINDS, it has a C++ name, and so gets probes on its return instructions instead of return probes.
#include <stdlib.h>

#define FUNCTION(name, code) \
    void name(unsigned long turns); \
    __asm__(".globl " #name "\n.type " #name ", %function\n" #name ":\n" code "\n.size " #name ", . - " #name)
#define LOOP "1: subs x0, x0, 1\n b.ne 1b\n"

// 2N + 2 instructions, of which the kernel steps the first.
FUNCTION(stepped, "mov x1, x0\n" LOOP "ret");
// 2N + 2 instructions, of which the kernel emulates the first.
FUNCTION(emulated, "cbz x0, 2f\n" LOOP "2: ret");
// 4N + 10 instructions.
FUNCTION(outer, "stp x0, x30, [sp, -16]!\n bl stepped\n ldr x0, [sp]\n bl emulated\n ldp x0, x30, [sp], 16\n ret");
FUNCTION(headless, LOOP "ret");
#ifdef UNWINDS
void _Z7unwindsv(void) {}
#endif

int main(int count, char **words) {
    for (int call = 0; call < 3; call++) outer(strtoul(words[1], NULL, 10));
}
