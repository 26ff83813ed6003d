/* Preloaded into a server, this moves the system's clock as that process sees it. The link `clock-step` in its working
 * folder points to the number of seconds. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = syscall(SYS_clock_gettime, clock, time), error = errno;
    char seconds[32] = {0};
    if (result == 0 && clock == CLOCK_REALTIME && readlink("clock-step", seconds, sizeof seconds - 1) > 0) {
        time->tv_sec += atol(seconds);
    }
    errno = error;
    return result;
}
