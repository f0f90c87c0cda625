/* Ping-pong and a windowed stream as bare C loops over PSM2, between two ranks.
 *
 * Usage: bare_psm2 ping-pong|bandwidth SIZE MESSAGES WINDOW
 * Prints the median, over the samples, of the seconds per message.
 */
#include <mpi.h>
#include <psm2.h>
#include <psm2_mq.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 21, PAYLOAD = 0, ACKNOWLEDGEMENT = 1, PAGE = 4096 };

static psm2_mq_t queue;

static void receive(uint64_t tag, char *data, int len) {
    psm2_mq_req_t request;
    psm2_mq_irecv(queue, tag, ~0ull, 0, data, len, NULL, &request);
    psm2_mq_wait(&request, NULL);
}

/* Keeps the median in its place as the samples come. */
static void insert_sorted(double *sorted, int count, double value) {
    for (; count > 0 && sorted[count - 1] > value; count--) sorted[count] = sorted[count - 1];
    sorted[count] = value;
}

int main(int count, char **words) {
    if (count < 5) return fputs("usage: bare_psm2 PATTERN SIZE MESSAGES WINDOW\n", stderr), 2;
    int latency = strcmp(words[1], "ping-pong") == 0, size = atoi(words[2]);
    int messages = atoi(words[3]), window = atoi(words[4]), rank, major = 2, minor = 1;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);

    psm2_uuid_t key = {1};
    psm2_ep_t endpoint;
    psm2_epid_t own, ids[2];
    psm2_epaddr_t peer;
    psm2_error_t error;
    struct psm2_ep_open_opts options;
    psm2_init(&major, &minor);
    psm2_ep_open_opts_get_defaults(&options);
    options.affinity = PSM2_EP_OPEN_AFFINITY_SKIP;
    if (psm2_ep_open(key, &options, &endpoint, &own) != PSM2_OK) return 1;
    psm2_mq_init(endpoint, ~0ull, NULL, 0, &queue);
    MPI_Allgather(&own, 1, MPI_UINT64_T, ids, 1, MPI_UINT64_T, MPI_COMM_WORLD);
    if (psm2_ep_connect(endpoint, 1, &ids[!rank], NULL, &error, &peer, 0) != PSM2_OK) return 1;

    size_t room = (size / PAGE + 1) * PAGE;
    char *out = memset(aligned_alloc(PAGE, 2 * room), 1, 2 * room), *in = out + room;
    psm2_mq_req_t requests[window];
    double seconds[SAMPLES];
    for (int sample = -1; sample < SAMPLES; sample++) {
        double start = MPI_Wtime();
        for (int i = 0; i < messages && latency; i++) {
            if (rank == 0) psm2_mq_send(queue, peer, 0, PAYLOAD, out, size);
            receive(PAYLOAD, in, size);
            if (rank == 1) psm2_mq_send(queue, peer, 0, PAYLOAD, out, size);
        }
        for (int done = 0; done < messages && !latency; done += window) {
            for (int i = 0; i < window; i++)
                if (rank == 0) psm2_mq_isend(queue, peer, 0, PAYLOAD, out, size, NULL, &requests[i]);
                else psm2_mq_irecv(queue, PAYLOAD, ~0ull, 0, in, size, NULL, &requests[i]);
            for (int i = 0; i < window; i++) psm2_mq_wait(&requests[i], NULL);
            if (rank == 0) receive(ACKNOWLEDGEMENT, in, 1);
            else psm2_mq_send(queue, peer, 0, ACKNOWLEDGEMENT, out, 1);
        }
        if (sample >= 0) insert_sorted(seconds, sample, MPI_Wtime() - start);
    }
    if (rank == 0) printf("%e\n", seconds[SAMPLES / 2] / messages / (1 + latency));
    /* The peer's last send completes only while this endpoint is polled. */
    MPI_Request barrier;
    MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    for (int done = 0; !done; psm2_poll(endpoint)) MPI_Test(&barrier, &done, MPI_STATUS_IGNORE);
    psm2_ep_close(endpoint, PSM2_EP_CLOSE_FORCE, -1);
    return MPI_Finalize();
}
