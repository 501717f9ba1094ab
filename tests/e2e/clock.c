/* A wall clock that can be set, loaded with LD_PRELOAD. It is ahead by the seconds in the file that CLOCK_LEAD names. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    int status = (int)syscall(SYS_clock_gettime, clock, time);
    const char *path = getenv("CLOCK_LEAD");
    int file = clock == CLOCK_REALTIME && path != NULL ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file >= 0) {
        char seconds[32] = {0};
        if (read(file, seconds, sizeof seconds - 1) > 0) {
            time->tv_sec += atol(seconds);
        }
        close(file);
    }
    return status;
}
