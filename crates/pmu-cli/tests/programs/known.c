// Functions that cause known numbers of faults, and a known ratio of CPU time. usage: known WHAT [ARGUMENT]
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifndef SEVEN
#define SEVEN 7
#endif
#define KEPT __attribute__((noinline, used))
#define TOUCH(pages, count) \
    for (long page = 0; page < count; page++) ((volatile char *)pages)[page * page_size] = 1

static long page_size;
static jmp_buf landing;
static volatile int ticks;

static char *fresh(long count) {
    char *pages = mmap(0, count * page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * page_size, MADV_NOHUGEPAGE);
    return pages;
}

KEPT void touch7(char *pages) { TOUCH(pages, SEVEN); }
KEPT void touch21(char *pages) { TOUCH(pages, 21); }
static inline __attribute__((always_inline)) void inlined(char *pages) { TOUCH(pages, 5); }
KEPT void host(char *pages) { inlined(pages); }
KEPT void both(void) { touch7(fresh(SEVEN)), touch21(fresh(21)), sched_yield(); }
KEPT void recurse(int depth) {
    char *pages = fresh(1);
    TOUCH(pages, 1);
    if (depth > 1) recurse(depth - 1);
    __asm__ volatile("");
}
KEPT void jump(char *pages, int leaves) {
    TOUCH(pages, 2);
    if (leaves) longjmp(landing, 1);
}
KEPT void quit(char *pages) {
    TOUCH(pages, 500);
    _exit(3);
}
KEPT void tick(void) { ticks++; }

static double cpu_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}
#define SPIN(milliseconds) \
    for (double end = cpu_time() + milliseconds; cpu_time() < end;) for (volatile int i = 0; i < 100000; i++)
KEPT void short_spin(void) { SPIN(10); }
KEPT void long_spin(void) { SPIN(30); }

static void *work(void *unused) {
    for (int i = 0; i < 100; i++) both(), host(fresh(5));
    return unused;
}

int main(int count, char **words) {
    const char *what = count > 1 ? words[1] : "family";
    page_size = sysconf(_SC_PAGESIZE);
    if (!strcmp(what, "family")) {
        pthread_t thread;
        if (!fork()) work(0), _exit(0);
        pthread_create(&thread, 0, work, 0);
        pthread_setname_np(thread, "helper");
        work(0), pthread_join(thread, 0), wait(0);
    }
    // Cousins that take turns on a CPU, and exit one by one.
    if (!strcmp(what, "cousins") && !fork()) {
        for (int cousin = 1; cousin <= 10; cousin++)
            if (!fork()) {
                for (int i = 0; i < 20 * cousin; i++) tick(), sched_yield();
                _exit(0);
            }
    }
    if (!strcmp(what, "spin"))
        for (int i = 0; i < 20; i++) short_spin(), long_spin();
    if (!strcmp(what, "recurse")) recurse(1), recurse(9), recurse(90);
    if (!strcmp(what, "jump"))
        for (volatile int i = 0; i < 10; i++)
            if (!setjmp(landing)) jump(fresh(2), i % 2 == 0);
    if (!strcmp(what, "quit")) quit(fresh(500));
    if (!strcmp(what, "told"))
        for (puts("ready"), fflush(stdout); getchar() != EOF;) work(0);
    // Loads each library in turn, most likely at the same address.
    for (int i = 2; !strcmp(what, "load") && i < count; i++) {
        void *library = dlopen(words[i], RTLD_NOW);
        ((void (*)(char *, long))dlsym(library, "enter"))(fresh(100), page_size);
        dlclose(library);
    }
#ifdef __x86_64__
    if (!strcmp(what, "jit")) {
        // mov byte [rdi], 1; ret
        char *code = mmap(0, page_size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\xc6\x07\x01\xc3", 4);
        for (int i = 0; i < 50; i++) ((void (*)(char *))code)(fresh(1));
        char path[64];
        sprintf(path, "/tmp/perf-%d.map", getpid());
        if (count > 2) fprintf(fopen(path, "w"), "%lx 10 stale\r\n%p 4 JS:*made at run time\r\n", (long)code, code);
        puts(path);
    }
#endif
    while (wait(0) > 0) {}
}
