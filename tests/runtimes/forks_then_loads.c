// `forks_then_loads LIBRARY` prints `ready` and waits for a line. It then forks 3,500 children, loads LIBRARY, prints
// `loaded`, and waits for the end of its input. Built as a library, it has CPython's probes.
#include <dlfcn.h>
#include <stdio.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
#ifdef LIBRARY
    DTRACE_PROBE(python, gc__start);
    DTRACE_PROBE(python, gc__done);
#endif
    setlinebuf(stdout);
    puts("ready");
    getchar();
    for (int i = 0; i < 3500; i++) {
        if (fork() == 0) _exit(0);
        wait(NULL);
    }
    if (!dlopen(arguments[1], RTLD_NOW)) return 1;
    puts("loaded");
    while (getchar() != EOF) {}
}
