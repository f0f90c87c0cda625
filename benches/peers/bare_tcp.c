/* Ping-pong and bandwidth as bare C loops over sockets on loopback: the floor for the TCP transport.
 *
 * Usage: bare_tcp PATTERN SIZE MESSAGES WINDOW 1 SAMPLES, on two ranks, which MPI only lines up.
 * Prints the median, over the samples, of the seconds per message.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <mpi.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum { MOST_SAMPLES = 200, PAGE = 4096 };
static int link;

/* It spins, which is quicker than to block. */
static void move(int sends, char *data, int len) {
    for (int done = 0; done < len;) {
        int moved = sends ? send(link, data + done, len - done, MSG_DONTWAIT)
                          : recv(link, data + done, len - done, MSG_DONTWAIT);
        if (moved > 0) done += moved;
        else if (moved == 0 || errno != EAGAIN) MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

static void join(int rank) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    socklen_t len = sizeof address;
    link = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 0) bind(link, any, len), listen(link, 1), getsockname(link, any, &len);
    MPI_Bcast(&address, len, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (rank == 0) link = accept(link, NULL, NULL);
    else connect(link, any, len);
    setsockopt(link, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int count, char **words) {
    if (count != 7 || atoi(words[6]) > MOST_SAMPLES)
        return fputs("usage: bare_tcp PATTERN SIZE MESSAGES WINDOW 1 SAMPLES\n", stderr), 2;
    int trips = strcmp(words[1], "ping-pong") == 0, size = atoi(words[2]), messages = atoi(words[3]);
    int window = atoi(words[4]), samples = atoi(words[6]), rank;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    join(rank);
    size_t len = (size / PAGE + 1) * PAGE;
    char *out = memset(aligned_alloc(PAGE, len), 1, len), *in = memset(aligned_alloc(PAGE, len), 1, len);

    /* The first sample is the warm-up. */
    double seconds[MOST_SAMPLES + 1];
    for (int sample = 0; sample <= samples; sample++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int done = 0; done < messages; done += window) {
            for (int i = 0; i < window; i++) move(rank == 0, rank == 0 ? out : in, size);
            move(rank == 1, rank == 1 ? out : in, trips ? size : 1);
        }
        seconds[sample] = MPI_Wtime() - start;
    }
    qsort(seconds + 1, samples, sizeof *seconds, ascending);
    if (rank == 0) printf("%e\n", seconds[1 + samples / 2] / messages / (1 + trips));
    return MPI_Finalize();
}
