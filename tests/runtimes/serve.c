// `serve N [LIBRARY]` prints `ready`, waits for a line, and calls `serve` N times. Each call fires a USDT probe. With
// LIBRARY, which is this file built as one, it calls that library's `serve` instead. It then prints `done` and waits
// for the end of its input.
//
// With ORPHAN in its environment, the main thread leaves the calls to another thread and exits. With WRITABLE, the
// code of `serve` is writable from the start.
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <unistd.h>

void serve(void) { DTRACE_PROBE(app, served); }

static void (*chosen)(void) = serve;

static void *work(void *times) {
    for (int i = 0; i < atoi(times); i++) chosen();
    puts("done");
    while (getchar() != EOF) {}
    exit(0);
}

int main(int count, char **arguments) {
    setlinebuf(stdout);
    if (count > 2) chosen = dlsym(dlopen(arguments[2], RTLD_NOW), "serve");
    uintptr_t page = (uintptr_t)serve & -(uintptr_t)getpagesize();
    if (getenv("WRITABLE")) mprotect((void *)page, 1, PROT_READ | PROT_WRITE | PROT_EXEC);
    puts("ready");
    getchar();
    if (!getenv("ORPHAN")) work(arguments[1]);
    pthread_t thread;
    pthread_create(&thread, NULL, work, arguments[1]);
    pthread_exit(NULL);
}
