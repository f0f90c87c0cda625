/* Makes any RDMA device inline at most 100 bytes, as real adapters each have a limit.
 * With SAY_QUEUE_PAIRS, it writes a line for each that is made. With DEAF, its queue pairs
 * call ones that do not exist, and so reach nobody. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
    if (wanted->cap.max_inline_data > 100) return errno = EINVAL, NULL;
    if (getenv("SAY_QUEUE_PAIRS")) fputs("queue pair\n", stderr);
    typeof(ibv_create_qp) *real = dlvsym(RTLD_NEXT, "ibv_create_qp", "IBVERBS_1.1");
    return real(domain, wanted);
}

int ibv_modify_qp(struct ibv_qp *pair, struct ibv_qp_attr *wanted, int mask) {
    if (getenv("DEAF") && (mask & IBV_QP_DEST_QPN)) wanted->dest_qp_num |= 1 << 23;
    typeof(ibv_modify_qp) *real = dlvsym(RTLD_NEXT, "ibv_modify_qp", "IBVERBS_1.1");
    return real(pair, wanted, mask);
}
