/* Sits on MPI's profiling interface, to count what rankbench really does and to spoil it.
 *
 *   SPY_COUNTS=FILE   at the end, append this rank's payload calls and their bytes
 *   SPY_MULTI_EP=FILE write what PSM2_MULTI_EP is when MPI starts
 *   SPY_FAULT=KIND    spoil payload calls: corrupt, short, lose, repeat, delay, error or hang; or
 *                     hollow-barrier, no-threads, slow-finalize, other-library; or outside MPI:
 *                     no-spawn, no-pinning, no-timer
 *   SPY_RANK, SPY_SIZE, SPY_SKIP   ... on this rank (0), of this size (any), after this many (0)
 *   SPY_MANY=N        ... this many of them (1); 0 is all
 *   SPY_STALE=1       ... of those that carry what the one before did, as timed ones do
 *   SPY_MICROS=N      the length of a delay
 *   SPY_SLOWDOWN=0.2  make rank 0's waits for messages this much longer
 *
 * The control plane has the first duplicated communicator, and acknowledgements have odd tags.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

static MPI_Comm control;
static int has_control, rank;
static atomic_long calls, bytes, candidates;
static const char *fault = "";
static long fault_rank, fault_size, fault_skip, fault_many, only_stale, micros;
static double slowdown = -1, checkpoint;

static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}

static int is(const char *kind) { return strcmp(fault, kind) == 0; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void spin(double seconds) {
    for (double until = now() + seconds; now() < until;) continue;
}

__attribute__((constructor)) static void read_settings(void) {
    if (getenv("SPY_FAULT")) fault = getenv("SPY_FAULT");
    if (getenv("SPY_SLOWDOWN")) slowdown = atof(getenv("SPY_SLOWDOWN"));
    fault_rank = setting("SPY_RANK", 0), fault_size = setting("SPY_SIZE", -1);
    fault_skip = setting("SPY_SKIP", 0), fault_many = setting("SPY_MANY", 1);
    only_stale = setting("SPY_STALE", 0), micros = setting("SPY_MICROS", 0);
}

/* Whether a payload ends as the one before it did. */
static int is_stale(const char *data, long len) {
    static char last[8];
    if (!data || len < 8) return 1;
    int is_same = memcmp(last, data + len - 8, 8) == 0;
    return memcpy(last, data + len - 8, 8), is_same;
}

/* Counts a payload call, and says whether it is one to spoil. */
static int is_victim(const void *data, int count, MPI_Datatype type) {
    int each;
    if (slowdown >= 0) return 0;
    PMPI_Type_size(type, &each);
    calls++, bytes += (long)count * each;
    if (rank != fault_rank || (fault_size >= 0 && count * each != fault_size)) return 0;
    if (only_stale && !is_stale(data, count * each)) return 0;
    long number = candidates++ - fault_skip;
    return *fault && number >= 0 && (number < fault_many || !fault_many);
}

/* A copy with its last byte changed, if this call is to be corrupted. It is never freed. */
static const void *spoiled(const void *data, int count, MPI_Datatype type) {
    if (!is_victim(data, count, type) || !is("corrupt")) return data;
    MPI_Aint start, len;
    PMPI_Type_get_true_extent(type, &start, &len);
    char *copy = memcpy(malloc(start + count * len), data, start + count * len);
    copy[start + count * len - 1] ^= 1;
    return copy;
}

int MPI_Init_thread(int *count, char ***words, int level, int *provided) {
    int code = PMPI_Init_thread(count, words, level, provided);
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    FILE *seen = getenv("SPY_MULTI_EP") && rank == 0 ? fopen(getenv("SPY_MULTI_EP"), "w") : NULL;
    if (seen) fputs(getenv("PSM2_MULTI_EP") ?: "unset", seen), fclose(seen);
    if (is("no-threads")) *provided = MPI_THREAD_FUNNELED;
    return code;
}

int MPI_Finalize(void) {
    FILE *counts = getenv("SPY_COUNTS") ? fopen(getenv("SPY_COUNTS"), "a") : NULL;
    if (counts) fprintf(counts, "%ld %ld\n", (long)calls, (long)bytes), fclose(counts);
    if (is("slow-finalize")) sleep(4);
    return PMPI_Finalize();
}

int MPI_Get_library_version(char *text, int *len) {
    if (!is("other-library")) return PMPI_Get_library_version(text, len);
    return *len = strlen(strcpy(text, "Open MPI v1.10.7, package: old")), MPI_SUCCESS;
}

#define REAL(function) ((typeof(function) *)dlsym(RTLD_NEXT, #function))

int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *with) {
    return is("no-spawn") ? EAGAIN : REAL(pthread_create)(thread, how, run, with);
}

int sched_setaffinity(pid_t thread, size_t len, const cpu_set_t *cpus) {
    if (is("no-pinning") && has_control) return errno = EPERM, -1;
    return REAL(sched_setaffinity)(thread, len, cpus);
}

/* Only the watchdog's own calls fail, which makes it panic. */
int timerfd_settime(int timer, int flags, const struct itimerspec *time, struct itimerspec *old) {
    if (is("no-timer") && has_control && rank == fault_rank && gettid() != getpid()) return errno = EINVAL, -1;
    return REAL(timerfd_settime)(timer, flags, time, old);
}

int MPI_Comm_dup(MPI_Comm comm, MPI_Comm *copy) {
    int code = PMPI_Comm_dup(comm, copy);
    if (!has_control++) control = *copy;
    return code;
}

/* Sends, blocking if there is no request. */
static int send_spied(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
                MPI_Request *request) {
    if (comm != control && tag % 2 == 0) {
        if (is("corrupt")) data = spoiled(data, count, type);
        else if (is_victim(data, count, type)) {
            while (is("hang")) pause();
            if (is("error")) return MPI_ERR_OTHER;
            if (is("delay")) spin(1e-6 * micros);
            if (is("short")) count--;
            if (is("lose")) to = MPI_PROC_NULL;
            if (is("repeat")) PMPI_Send(data, count, type, to, tag, comm);
        }
    }
    if (request) return PMPI_Isend(data, count, type, to, tag, comm, request);
    return PMPI_Send(data, count, type, to, tag, comm);
}

int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm) {
    return send_spied(data, count, type, to, tag, comm, NULL);
}

int MPI_Isend(const void *data, int count, MPI_Datatype type, int to, int tag, MPI_Comm comm,
              MPI_Request *request) {
    return send_spied(data, count, type, to, tag, comm, request);
}

int MPI_Put(const void *data, int count, MPI_Datatype type, int to, MPI_Aint at, int their_count,
            MPI_Datatype their_type, MPI_Win window) {
    if (is("lose") && is_victim(data, count, type)) return MPI_SUCCESS;
    return PMPI_Put(is("lose") ? data : spoiled(data, count, type), count, type, to, at, their_count, their_type, window);
}

/* A corrupted read comes from one byte further on. */
int MPI_Get(void *data, int count, MPI_Datatype type, int from, MPI_Aint at, int their_count,
            MPI_Datatype their_type, MPI_Win window) {
    int is_spoiled = is_victim(NULL, count, type);
    if (is_spoiled && is("lose")) return MPI_SUCCESS;
    at += is_spoiled;
    return PMPI_Get(data, count, type, from, at, their_count, their_type, window);
}

int MPI_Fetch_and_op(const void *operand, void *result, MPI_Datatype type, int on, MPI_Aint at,
                     MPI_Op operation, MPI_Win window) {
    return PMPI_Fetch_and_op(spoiled(operand, 1, type), result, type, on, at, operation, window);
}

int MPI_Allreduce(const void *in, void *out, int count, MPI_Datatype type, MPI_Op operation,
                  MPI_Comm comm) {
    return PMPI_Allreduce(spoiled(in, count, type), out, count, type, operation, comm);
}

int MPI_Allgather(const void *in, int count, MPI_Datatype type, void *out, int their_count,
                  MPI_Datatype their_type, MPI_Comm comm) {
    return PMPI_Allgather(spoiled(in, count, type), count, type, out, their_count, their_type, comm);
}

int MPI_Barrier(MPI_Comm comm) { return is("hollow-barrier") ? MPI_SUCCESS : PMPI_Barrier(comm); }

/* Adds the share of the time since the last checkpoint. Reading the clock has a cost, so small
 * round trips are slowed in groups. */
static int dawdle(int code, int is_small) {
    static int skipped;
    if (slowdown < 0 || rank != 0 || (is_small && ++skipped % 16)) return code;
    double time = PMPI_Wtime(), until = time + slowdown * (time - checkpoint);
    while (time < until) time = PMPI_Wtime();
    checkpoint = time;
    return code;
}

int MPI_Recv(void *data, int count, MPI_Datatype type, int from, int tag, MPI_Comm comm,
             MPI_Status *status) {
    return dawdle(PMPI_Recv(data, count, type, from, tag, comm, status), count < 4096);
}

int MPI_Waitall(int count, MPI_Request *requests, MPI_Status *statuses) {
    return dawdle(PMPI_Waitall(count, requests, statuses), 0);
}

/* The control plane polls with this, so the last call before a sample marks its start. */
int MPI_Testall(int count, MPI_Request *requests, int *done, MPI_Status *statuses) {
    int code = PMPI_Testall(count, requests, done, statuses);
    if (slowdown >= 0) checkpoint = PMPI_Wtime();
    return code;
}
