// A USDT marker, shop:sale, that the program reaches 12 times if its semaphore is set.
__attribute__((section(".probes"), used)) volatile unsigned short is_probed = 0;

int main(void) {
    for (volatile int i = 0; i < 12; i++)
        if (is_probed)
            __asm__ volatile("1: nop\n"
                             ".pushsection .note.stapsdt, \"\", \"note\"\n"
                             ".balign 4\n.4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"
                             "2: .8byte 1b, 0, is_probed\n.asciz \"shop\", \"sale\", \"\"\n"
                             "3: .balign 4\n.popsection");
}
