/* The patterns as bare C loops over MPI: the floor that rankbench's own loops are held to.
 *
 * Usage: bare PATTERN SIZE MESSAGES WINDOW THREADS SAMPLES
 * Prints the median, over the samples, of the seconds per message as rankbench defines them.
 */
#include <malloc.h>
#include <mpi.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_SAMPLES = 200, MOST_REQUESTS = 4096, PAGE = 4096 };
#define WORLD MPI_COMM_WORLD
#define BYTE MPI_UINT8_T

static int rank, ranks, size, messages, window, threads, samples;
static const char *pattern;
static MPI_Win remote;
#define STRIDE (size ? (size + 63) / 64 * 64 : 64) /* Places start on cache lines. */
static MPI_Aint page_start; /* MPI aligns a window less than a page, which slows copies. */
static pthread_barrier_t start_line;

/* A thread's buffers and tag; for each of its samples, the start and the seconds that counted. */
struct thread {
    char *out, *in;
    int tag;
    double busy, starts[MOST_SAMPLES + 1], seconds[MOST_SAMPLES + 1];
};

/* Unlike MPI_Wtime, it has the same zero in all ranks of a machine. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static int is(const char *name) { return strcmp(pattern, name) == 0; }
static int partner(void) { return (rank + ranks / 2) % (ranks / 2 * 2); }
static int is_spare(void) { return rank == ranks / 2 * 2; }

static void ping_pong(struct thread *t) {
    int peer = partner();
    for (int i = 0; i < messages && !is_spare(); i++) {
        if (rank < peer) MPI_Send(t->out, size, BYTE, peer, t->tag, WORLD);
        MPI_Recv(t->in, size, BYTE, peer, t->tag, WORLD, MPI_STATUS_IGNORE);
        if (rank > peer) MPI_Send(t->out, size, BYTE, peer, t->tag, WORLD);
    }
}

/* Windows with each of the ranks from `first` to `last`, acknowledged unless they go both ways. */
static void stream(struct thread *t, int first, int last, int sends, int receives) {
    MPI_Request requests[MOST_REQUESTS];
    for (int done = 0; done < messages; done += window) {
        int posted = 0;
        for (int peer = first; peer <= last; peer++) {
            for (int i = 0; i < window * receives; i++)
                MPI_Irecv(t->in, size, BYTE, peer, t->tag, WORLD, &requests[posted++]);
            for (int i = 0; i < window * sends; i++)
                MPI_Isend(t->out, size, BYTE, peer, t->tag, WORLD, &requests[posted++]);
        }
        MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
        for (int peer = first; peer <= last; peer++) {
            if (!sends) MPI_Send(t->out, 1, BYTE, peer, t->tag + 1, WORLD);
            if (!receives) MPI_Recv(t->in, 1, BYTE, peer, t->tag + 1, WORLD, MPI_STATUS_IGNORE);
        }
    }
}

static void bandwidth(struct thread *t) {
    int peer = partner(), both = is("bidirectional");
    if (!is_spare()) stream(t, peer, peer, both || rank < peer, both || rank > peer);
}

static void fan(struct thread *t) {
    int sends = (rank == 0) == is("fan-out");
    stream(t, rank == 0, rank == 0 ? ranks - 1 : 0, sends, !sends);
}

/* A receive of unknown size, as thread-safe code had to be written before MPI-3. */
static void receive_locked(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    MPI_Status status;
    MPI_Request request;
    int len;
    pthread_mutex_lock(&lock);
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, BYTE, &len);
    char *data = malloc(len);
    MPI_Irecv(data, len, BYTE, status.MPI_SOURCE, status.MPI_TAG, WORLD, &request);
    pthread_mutex_unlock(&lock);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    free(data);
}

static void receive_matched(char *data) {
    MPI_Status status;
    MPI_Message message;
    int len;
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &message, &status);
    MPI_Get_count(&status, BYTE, &len);
    MPI_Mrecv(data, len, BYTE, &message, MPI_STATUS_IGNORE);
}

static void receive_bounded(char *data) {
    MPI_Status status;
    int len;
    MPI_Recv(data, size, BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, BYTE, &len);
}

static void probe(struct thread *t) {
    int locks = is("locked"), matches = is("mprobe");
    for (int i = 0; i < messages && rank > 0; i++) MPI_Send(t->out, size, BYTE, 0, 0, WORLD);
    for (int i = 0; i < messages * (ranks - 1) && rank == 0; i++)
        if (locks) receive_locked();
        else if (matches) receive_matched(t->in);
        else receive_bounded(t->in);
}

static void one_sided(struct thread *t) {
    int writes = is("write"), reads = is("read"), adds = is("fetch-add"), swaps = is("cas");
    static uint64_t held[MOST_REQUESTS], wanted[MOST_REQUESTS];
    uint64_t one = 1, *results = (uint64_t *)t->in;
    for (int done = 0; done < messages && rank > 0; done += window) {
        for (int i = 0; i < window; i++) {
            MPI_Aint at = page_start + ((MPI_Aint)(rank - 1) * window + i) * STRIDE;
            if (writes) MPI_Put(t->out, size, BYTE, 0, at, size, BYTE, remote);
            else if (reads) MPI_Get(t->in, size, BYTE, 0, at, size, BYTE, remote);
            else if (adds) MPI_Fetch_and_op(&one, results + i, MPI_UINT64_T, 0, at, MPI_SUM, remote);
            else {
                wanted[i] = held[i] + 1;
                MPI_Compare_and_swap(wanted + i, held + i, results + i, MPI_UINT64_T, 0, at, remote);
            }
        }
        MPI_Win_flush(0, remote);
        /* A swap succeeds only if it knows what the word holds. */
        for (int i = 0; i < window && swaps; i++)
            held[i] = results[i] == held[i] ? wanted[i] : results[i];
    }
}

#define LINED_UP(name, call)                  \
    static void name(struct thread *t) {      \
        for (int i = 0; i < messages; i++) {  \
            MPI_Barrier(WORLD);               \
            double start = now();             \
            call;                             \
            t->busy += now() - start;         \
        }                                     \
    }
LINED_UP(broadcast, MPI_Bcast(t->out, size, BYTE, 0, WORLD))
LINED_UP(reduce, MPI_Reduce(t->out, t->in, size / 4, MPI_UINT32_T, MPI_SUM, 0, WORLD))
LINED_UP(allreduce, MPI_Allreduce(t->out, t->in, size / 4, MPI_UINT32_T, MPI_SUM, WORLD))
LINED_UP(gather, MPI_Gather(t->out, size, BYTE, t->in, size, BYTE, 0, WORLD))
LINED_UP(scatter, MPI_Scatter(t->out, size, BYTE, t->in, size, BYTE, 0, WORLD))
LINED_UP(allgather, MPI_Allgather(t->out, size, BYTE, t->in, size, BYTE, WORLD))
LINED_UP(alltoall, MPI_Alltoall(t->out, size, BYTE, t->in, size, BYTE, WORLD))
LINED_UP(reduce_scatter,
         MPI_Reduce_scatter_block(t->out, t->in, size / 4, MPI_UINT32_T, MPI_SUM, WORLD))

static void barrier(struct thread *t) {
    for (int i = 0; i < messages && t; i++) MPI_Barrier(WORLD);
}

static const struct {
    const char *name;
    void (*run)(struct thread *);
} LOOPS[] = {
    {"ping-pong", ping_pong}, {"bandwidth", bandwidth}, {"bidirectional", bandwidth},
    {"fan-in", fan},          {"fan-out", fan},         {"locked", probe},
    {"write", one_sided},     {"read", one_sided},      {"fetch-add", one_sided},
    {"cas", one_sided},       {"barrier", barrier},     {"broadcast", broadcast},
    {"reduce", reduce},       {"allreduce", allreduce}, {"gather", gather},
    {"scatter", scatter},     {"allgather", allgather}, {"alltoall", alltoall},
    {"mprobe", probe},        {"bounded", probe},       {"reduce-scatter", reduce_scatter},
};
static void (*run)(struct thread *);

/* The first sample is the warm-up. */
static void *take_samples(void *argument) {
    struct thread *t = argument;
    for (int sample = 0; sample <= samples; sample++) {
        if (t->tag == 0) MPI_Barrier(WORLD);
        if (threads > 1) pthread_barrier_wait(&start_line);
        t->busy = 0;
        t->starts[sample] = now();
        run(t);
        t->seconds[sample] = t->busy > 0 ? t->busy : now() - t->starts[sample];
        if (threads > 1) pthread_barrier_wait(&start_line);
    }
    return NULL;
}

static char *touched(size_t len) {
    len = (len / PAGE + 1) * PAGE;
    return memset(aligned_alloc(PAGE, len), 1, len);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* What a sample's seconds are divided by, for each of `messages`. */
static int messages_in_a_step(void) {
    if (run == ping_pong) return 2 * (ranks / 2) * threads;
    if (run == bandwidth) return (is("bidirectional") ? 2 : 1) * (ranks / 2) * threads;
    return run == fan || run == probe || run == one_sided ? ranks - 1 : 1;
}

int main(int count, char **words) {
    if (count != 7 || atoi(words[6]) > MOST_SAMPLES)
        return fputs("usage: bare PATTERN SIZE MESSAGES WINDOW THREADS SAMPLES\n", stderr), 2;
    pattern = words[1], size = atoi(words[2]), messages = atoi(words[3]), window = atoi(words[4]);
    threads = atoi(words[5]), samples = atoi(words[6]);
    for (size_t i = 0; i < sizeof LOOPS / sizeof *LOOPS; i++)
        if (is(LOOPS[i].name)) run = LOOPS[i].run;
    if (!run) return fputs("bare: unknown pattern\n", stderr), 2;

    /* As in rankbench; otherwise some of MPICH's reductions fault their buffers in on every call. */
    mallopt(M_MMAP_THRESHOLD, 32 << 20), mallopt(M_TRIM_THRESHOLD, 64 << 20);
    int provided, level = threads > 1 || is("locked") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
    MPI_Init_thread(&count, &words, level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    if (run == one_sided) {
        char *region;
        MPI_Aint len = rank == 0 ? (MPI_Aint)STRIDE * window * (ranks - 1) + 2 * PAGE : 0;
        if (is("write") || is("read")) MPI_Win_allocate(len, 1, MPI_INFO_NULL, WORLD, &region, &remote);
        else MPI_Win_allocate_shared(len, 1, MPI_INFO_NULL, WORLD, &region, &remote);
        if (len > 0) memset(region, 0, len);
        page_start = -(uintptr_t)region % PAGE;
        MPI_Bcast(&page_start, 1, MPI_AINT, 0, WORLD);
        MPI_Win_lock_all(MPI_MODE_NOCHECK, remote);
    }

    struct thread all[threads];
    pthread_t helpers[threads];
    pthread_barrier_init(&start_line, NULL, threads);
    for (int i = threads - 1; i >= 0; i--) {
        size_t len = (size_t)size * ranks + window * sizeof(uint64_t);
        all[i] = (struct thread){.out = touched(len), .in = touched(len), .tag = 2 * i};
        if (i > 0) pthread_create(&helpers[i], NULL, take_samples, &all[i]);
    }
    take_samples(&all[0]);
    for (int i = 1; i < threads; i++) pthread_join(helpers[i], NULL);

    /* A rate counts from the first start of any thread, since threads may take turns on a CPU. */
    int is_rate = run == bandwidth || run == fan || run == probe || run == one_sided;
    int idles = run == bandwidth && is_spare();
    double first[MOST_SAMPLES];
    for (int sample = 0; sample < samples; sample++) {
        first[sample] = now();
        for (int i = 0; i < threads && !idles; i++)
            if (all[i].starts[sample + 1] < first[sample]) first[sample] = all[i].starts[sample + 1];
    }
    MPI_Allreduce(MPI_IN_PLACE, first, samples, MPI_DOUBLE, MPI_MIN, WORLD);

    /* Latency is the mean over the threads that start a round trip; all else goes by the slowest. */
    double seconds[MOST_SAMPLES] = {0};
    for (int i = 0; i < threads && !idles; i++)
        for (int sample = 0; sample < samples; sample++) {
            double own = all[i].seconds[sample + 1];
            if (is_rate) own += all[i].starts[sample + 1] - first[sample];
            if (run == ping_pong) seconds[sample] += rank < ranks / 2 ? own : 0;
            else if (own > seconds[sample]) seconds[sample] = own;
        }
    MPI_Op combine = run == ping_pong ? MPI_SUM : MPI_MAX;
    MPI_Allreduce(MPI_IN_PLACE, seconds, samples, MPI_DOUBLE, combine, WORLD);
    qsort(seconds, samples, sizeof *seconds, ascending);
    if (rank == 0) printf("%e\n", seconds[samples / 2] / messages / messages_in_a_step());
    if (run == one_sided) MPI_Win_unlock_all(remote), MPI_Win_free(&remote);
    return MPI_Finalize();
}
