/* A disk that can fill, fail and lose power, loaded with LD_PRELOAD. It watches the files under
 * FAULT_ROOT, and keeps in FAULT_DISK what a sync has made durable. disk.rs describes that folder. */

#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    char text[PATH_MAX];
} Path;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

__attribute__((format(printf, 1, 2))) static Path on_disk(const char *format, ...) {
    Path path;
    int length = snprintf(path.text, sizeof path.text, "%s/", getenv("FAULT_DISK"));
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path.text + length, sizeof path.text - (size_t)length, format, arguments);
    va_end(arguments);
    return path;
}

static Path link_to(int descriptor) {
    Path link;
    snprintf(link.text, sizeof link.text, "/proc/self/fd/%d", descriptor);
    return link;
}

static bool is_watched(const char *path) {
    const char *root = getenv("FAULT_ROOT");
    return root != NULL && strncmp(path, root, strlen(root)) == 0;
}

static bool find(int descriptor, Path *path) {
    ssize_t length = readlink(link_to(descriptor).text, path->text, sizeof path->text - 1);
    path->text[length < 0 ? 0 : length] = '\0';
    return is_watched(path->text);
}

static bool is(const char *state) { return access(on_disk("%s", state).text, F_OK) == 0; }

/* Counts down to the fault that is armed, which comes just before the operation that sets it off. */
static void begin(const char *operation, const char *path) {
    static int seen;
    char fault[16], pattern[64], event[PATH_MAX + 16];
    int count;
    pthread_mutex_lock(&turn);
    snprintf(event, sizeof event, "%s %s", operation, path + strlen(getenv("FAULT_ROOT")));
    FILE *armed = fopen(on_disk("armed").text, "re");
    if (armed != NULL) {
        if (fscanf(armed, "%d %15s %63[^\n]", &count, fault, pattern) == 3 && strstr(event, pattern) != NULL && seen++ >= count) {
            seen = 0;
            syscall(SYS_unlinkat, AT_FDCWD, on_disk("armed").text, 0);
            close(creat(on_disk("%s", fault).text, 0600));
            if (symlink(event, on_disk("fired").text) != 0 || strcmp(fault, "kill") == 0) {
                kill(getpid(), SIGKILL);
            }
        }
        fclose(armed);
    }
    pthread_mutex_unlock(&turn);
}

static int refuse(int cause) {
    errno = cause;
    return -1;
}

/* A full disk takes a part of what it is given, and then nothing. 0 stands for nothing. */
static size_t room_for(int descriptor, size_t length) {
    Path path;
    if (!find(descriptor, &path)) {
        return length;
    }
    bool was_full = is("full");
    begin("write", path.text);
    return was_full ? 0 : is("full") ? length / 2 : length;
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    size_t room = room_for(descriptor, length);
    return room == 0 && length > 0 ? refuse(ENOSPC) : syscall(SYS_write, descriptor, bytes, room);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t offset) {
    size_t room = room_for(descriptor, length);
    return room == 0 && length > 0 ? refuse(ENOSPC) : syscall(SYS_pwrite64, descriptor, bytes, room, offset);
}

int ftruncate64(int descriptor, off64_t length) {
    Path path;
    if (find(descriptor, &path)) {
        begin("truncate", path.text);
        if (is("stuck")) {
            return refuse(EIO);
        }
    }
    return (int)syscall(SYS_ftruncate, descriptor, length);
}

int unlink(const char *path) {
    if (is_watched(path)) {
        begin("unlink", path);
    }
    return (int)syscall(SYS_unlinkat, AT_FDCWD, path, 0);
}

static void keep_folder(const char *path, int draft) {
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder != NULL && (entry = readdir(folder)) != NULL;) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && strspn(entry->d_name, ".") != strlen(entry->d_name)) {
            linkat(dirfd(folder), entry->d_name, AT_FDCWD, on_disk("pin-%lu", status.st_ino).text, 0);
            dprintf(draft, "%lu %s\n", S_ISDIR(status.st_mode) ? 0 : status.st_ino, entry->d_name);
        }
    }
    if (folder != NULL) {
        closedir(folder);
    }
}

static void keep(int descriptor, Path *path, const struct stat *status) {
    int draft = creat(on_disk("draft").text, 0600);
    if (S_ISDIR(status->st_mode)) {
        keep_folder(path->text, draft);
        for (char *slash; (slash = strchr(path->text, '/')) != NULL;) {
            *slash = '+';
        }
        rename(on_disk("draft").text, on_disk("folder%s", path->text + strlen(getenv("FAULT_ROOT"))).text);
    } else {
        int source = open(link_to(descriptor).text, O_RDONLY | O_CLOEXEC);
        while (sendfile(draft, source, NULL, INT_MAX) > 0) {
        }
        close(source);
        linkat(AT_FDCWD, link_to(descriptor).text, AT_FDCWD, on_disk("pin-%lu", status->st_ino).text, AT_SYMLINK_FOLLOW);
        rename(on_disk("draft").text, on_disk("file-%lu", status->st_ino).text);
    }
    close(draft);
}

/* Linux forgets the pages of a sync that failed, and the next sync succeeds without them. */
static void forget(int descriptor, const struct stat *status) {
    struct stat durable;
    off_t length = stat(on_disk("file-%lu", status->st_ino).text, &durable) == 0 ? durable.st_size : 0;
    if (S_ISREG(status->st_mode) && length < status->st_size) {
        syscall(SYS_ftruncate, descriptor, length);
        syscall(SYS_ftruncate, descriptor, status->st_size);
    }
}

int fsync(int descriptor) {
    Path path;
    struct stat status;
    if (!find(descriptor, &path) || fstat(descriptor, &status) != 0) {
        return (int)syscall(SYS_fsync, descriptor);
    }
    begin("sync", path.text);
    pthread_mutex_lock(&turn);
    while (is("hung")) {
        usleep(10000);
    }
    bool is_failing = is("failing"), is_stuck = is("stuck");
    if (is_failing) {
        forget(descriptor, &status);
    } else if (!is_stuck) {
        keep(descriptor, &path, &status);
    }
    pthread_mutex_unlock(&turn);
    return is_failing || is_stuck ? refuse(EIO) : 0;
}

int fdatasync(int descriptor) { return fsync(descriptor); }
