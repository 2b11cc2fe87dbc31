// `locked asleep|running GAP_MS HOLDS` is a service whose four workers take one lock for each request. It prints
// `ready` and waits for a line. Then, HOLDS times, the thread `refresher` lets GAP_MS pass, keeps the lock for 300 ms,
// and prints when it got it and for how long, in nanoseconds. The service ends with its input.
//
// Beside the workers is a pool with next to nothing to do: `ticker` gives one of its threads a job every 100 ms.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t jobs;
static long requests;

static long long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void *work(void *unused) {
    for (;;) {
        usleep(2000);
        pthread_mutex_lock(&cache);
        requests++;
        pthread_mutex_unlock(&cache);
    }
}

static void *idle(void *unused) {
    for (;;) sem_wait(&jobs);
}

static void *tick(void *unused) {
    for (;;) {
        usleep(100000);
        sem_post(&jobs);
    }
}

static void *refresh(void *given) {
    char **arguments = given;
    for (int hold = 0; hold < atoi(arguments[3]); hold++) {
        usleep(1000 * atoi(arguments[2]));
        pthread_mutex_lock(&cache);
        long long from_ns = now_ns();
        if (!strcmp(arguments[1], "asleep")) usleep(300000);
        while (now_ns() < from_ns + 300000000) {}
        long long held_ns = now_ns() - from_ns;
        pthread_mutex_unlock(&cache);
        printf("%lld %lld\n", from_ns, held_ns);
    }
    return NULL;
}

static pthread_t start(const char *format, int number, void *(*body)(void *), void *argument) {
    pthread_t thread;
    char name[16];
    snprintf(name, sizeof name, format, number);
    pthread_create(&thread, NULL, body, argument);
    pthread_setname_np(thread, name);
    return thread;
}

int main(int count, char **arguments) {
    setlinebuf(stdout);
    sem_init(&jobs, 0, 0);
    for (int number = 0; number < 4; number++) {
        start("worker-%d", number, work, NULL);
        start("spare-%d", number, idle, NULL);
    }
    start("ticker", 0, tick, NULL);
    puts("ready");
    getchar();
    pthread_join(start("refresher", 0, refresh, arguments), NULL);
    while (getchar() != EOF) {}
}
