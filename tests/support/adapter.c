/* Makes the soft-RoCE device rxe0 report and enforce the limits of the real adapter that $ADAPTER
 * names. The figures are from the drivers in Linux and rdma-core, and from published listings of
 * `ibv_devinfo -v`. A request that the adapter would reject fails, and no queue has spare room.
 *
 * TRACE=1       writes a line for each registration, connection, prefetch and queue pair's end
 * DEAF=1        queue pairs call ones that do not exist, and so reach nobody
 * MUTE=1        the device does not tell its addresses, and the others are listed too
 * CROSSED=1     the two ports are cabled to each other's subnets
 * PKEYS=A,B,C   the partition table, in hexadecimal
 * PIN_ERROR=N   memory for peers can be registered only on demand, and otherwise fails with N */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#undef ibv_query_port
#define REAL(name, version) ((typeof(name) *)dlvsym(RTLD_NEXT, #name, "IBVERBS_" version))
#define FAIL(code) return errno = (code), NULL
#define SAY(...) (getenv("TRACE") ? fprintf(stderr, "adapter: " __VA_ARGS__) : 0)

enum {
    NO_ATOMICS = 1,
    NO_SHARED_QUEUE = 2,
    GRANTS_LESS = 4, /* Asked to inline too much, it does not fail. */
    COUNTS_BLOCKS = 8, /* max_qp_wr is in blocks of 64 bytes. */
    NEEDS_SCATTER = 16, /* In a shared queue; the provider adds one in any other. */
    THREAD_DOMAINS = 32,
    ON_DEMAND = 64,
};

static const struct profile {
    const char *name;
    int ports, gbits, qp_wr, sge, cqe, reads_in, reads_out, inline_bytes, traits;
    const char *pkeys; /* Of InfiniBand only. */
} profiles[] = {
    {"connectx-3", 2, 56, 16351, 32, 4194303, 16, 128, 912, 0, "ffff"},
    {"connectx-7", 1, 400, 32768, 30, 4194303, 16, 16, 828, COUNTS_BLOCKS | THREAD_DOMAINS | ON_DEMAND, "7fff,0,8005"},
    {"e810", 1, 100, 4063, 13, 1048574, 127, 255, 101, NO_ATOMICS | NO_SHARED_QUEUE, NULL},
    {"broadcom", 1, 100, 65407, 6, 1048576, 126, 126, 96, NEEDS_SCATTER, NULL},
    {"hisilicon", 1, 100, 32768, 64, 4194304, 128, 128, 32, GRANTS_LESS | THREAD_DOMAINS, NULL},
    {"omni-path", 1, 100, 16383, 96, 3145727, 16, 255, 0, GRANTS_LESS, "8001,7fff,ffff"},
}, *is;

static struct pair {
    struct ibv_qp_cap cap;
    int port, pkey, has_thread_domain;
    long posted, completed, receives, bytes;
    long *signalled, first, last; /* A ring of `posted` at each signalled request. */
} pairs[1 << 16];
#define PAIR(number) (&pairs[(number) & 0xffff])

static struct ibv_context_ops real;

__attribute__((constructor)) static void choose(void) {
    for (size_t i = 0; i < sizeof profiles / sizeof *profiles; i++)
        if (!strcmp(profiles[i].name, getenv("ADAPTER") ?: "")) is = &profiles[i];
    if (!is) abort();
}

static int subnet(int port) { return getenv("CROSSED") ? 3 - port : port; }

static int pkey_at(int index) {
    const char *list = getenv("PKEYS") ?: is->pkeys ?: "ffff";
    while (index-- && list) list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    return list ? strtol(list, NULL, 16) : 0;
}

/* ---- What it reports */

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (!strstr(path, "/infiniband/rxe0/ports/") || strcmp(strrchr(path, '/'), "/rate"))
        return ((typeof(open64) *)dlsym(RTLD_NEXT, "open64"))(path, flags, mode);
    int file = memfd_create("rate", 0);
    dprintf(file, "%d Gb/sec\n", is->gbits);
    return lseek(file, 0, SEEK_SET), file;
}

struct ibv_device **ibv_get_device_list(int *count) {
    struct ibv_device **list = REAL(ibv_get_device_list, "1.1")(count);
    if (getenv("MUTE")) return list;
    for (int i = 0; list[i]; i++)
        if (!strcmp(list[i]->name, "rxe0")) list[0] = list[i];
    list[1] = NULL;
    if (count) *count = 1;
    return list;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *it) {
    int code = REAL(ibv_query_device, "1.1")(context, it);
    it->phys_port_cnt = is->ports, it->max_qp_wr = is->qp_wr, it->max_sge = is->sge, it->max_cqe = is->cqe;
    it->max_qp_rd_atom = is->reads_in, it->max_qp_init_rd_atom = is->reads_out;
    if (is->traits & NO_ATOMICS) it->atomic_cap = IBV_ATOMIC_NONE;
    if (is->traits & NO_SHARED_QUEUE) it->max_srq = it->max_srq_wr = 0;
    return code;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *front) {
    struct ibv_port_attr *it = (void *)front;
    int code = port > is->ports ? EINVAL : REAL(ibv_query_port, "1.1")(context, 1, front);
    if (is->pkeys) it->link_layer = IBV_LINK_LAYER_INFINIBAND, it->lid = subnet(port), it->pkey_tbl_len = 16, it->flags = 0;
    return code;
}

int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *key) {
    return *key = htons(pkey_at(index)), 0;
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries, size_t room, uint32_t flags, size_t each) {
    if (getenv("MUTE") && !strcmp(context->device->name, "rxe0")) return -EIO;
    ssize_t count = REAL(_ibv_query_gid_table, "1.11")(context, entries, room, flags, each);
    if (count < 0 || !is->pkeys) return count;
    for (int port = 1; port <= is->ports; port++)
        entries[port - 1] = (struct ibv_gid_entry){{{0xfe, 0x80, [7] = subnet(port) - 1, [15] = 1}}, 0, port, IBV_GID_TYPE_IB, 0};
    return is->ports;
}

/* ---- Posting */

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *list, struct ibv_send_wr **bad) {
    struct pair *pair = PAIR(qp->qp_num);
    for (struct ibv_send_wr *it = *bad = list; it; it = it->next) {
        unsigned len = 0;
        for (int i = 0; i < it->num_sge; len += it->sg_list[i++].length)
            if (!it->sg_list[i].length) return EINVAL;
        if (it->send_flags & IBV_SEND_INLINE && len > pair->cap.max_inline_data) return EINVAL;
        if (it->num_sge > (int)pair->cap.max_send_sge) return EINVAL;
        if (++pair->posted - pair->completed > pair->cap.max_send_wr) return ENOMEM;
        if (it->send_flags & IBV_SEND_SIGNALED) pair->signalled[pair->last++ % pair->cap.max_send_wr] = pair->posted;
        pair->bytes += len;
    }
    return real.post_send(qp, list, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *list, struct ibv_recv_wr **bad) {
    struct pair *pair = PAIR(qp->qp_num);
    for (struct ibv_recv_wr *it = *bad = list; it; it = it->next) {
        if (it->num_sge && !it->sg_list->length) return EINVAL;
        if (++pair->receives > pair->cap.max_recv_wr) return ENOMEM;
    }
    return real.post_recv(qp, list, bad);
}

static int post_srq_recv(struct ibv_srq *queue, struct ibv_recv_wr *list, struct ibv_recv_wr **bad) {
    for (struct ibv_recv_wr *it = *bad = list; it; it = it->next)
        if (!it->num_sge && is->traits & NEEDS_SCATTER) return EINVAL;
    return real.post_srq_recv(queue, list, bad);
}

static int poll_cq(struct ibv_cq *queue, int room, struct ibv_wc *done) {
    int count = real.poll_cq(queue, room, done);
    for (int i = 0; i < count && !done[i].status; i++) {
        struct pair *pair = PAIR(done[i].qp_num);
        if (done[i].opcode & IBV_WC_RECV) pair->receives--;
        else pair->completed = pair->signalled[pair->first++ % pair->cap.max_send_wr];
    }
    return count;
}

/* ---- Domains and memory */

struct parent {
    struct ibv_pd front, *domain;
};
#define PARENT 0xfffffffe

static struct ibv_td *alloc_td(struct ibv_context *context, struct ibv_td_init_attr *wanted) {
    return calloc(1, sizeof(struct ibv_td));
}

static int dealloc_td(struct ibv_td *it) { return free(it), 0; }

static struct ibv_pd *alloc_parent_domain(struct ibv_context *context, struct ibv_parent_domain_init_attr *wanted) {
    if (!wanted->td || wanted->comp_mask) FAIL(EINVAL);
    struct parent *it = malloc(sizeof *it);
    *it = (struct parent){{context, PARENT}, wanted->pd};
    return &it->front;
}

int ibv_dealloc_pd(struct ibv_pd *it) {
    return it->handle == PARENT ? free(it), 0 : REAL(ibv_dealloc_pd, "1.1")(it);
}

static int advise_mr(struct ibv_pd *domain, enum ibv_advise_mr_advice advice, uint32_t flags, struct ibv_sge *list, uint32_t count) {
    if (advice != IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE || flags != IBV_ADVISE_MR_FLAG_FLUSH) return EINVAL;
    return SAY("prefetches %u\n", list->length), 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device) {
    struct ibv_context *context = REAL(ibv_open_device, "1.1")(device);
    struct verbs_context *extended = verbs_get_ctx(context);
    real = context->ops;
    context->ops.post_send = post_send, context->ops.post_recv = post_recv, context->ops.poll_cq = poll_cq;
    context->ops.post_srq_recv = post_srq_recv;
    if (is->traits & THREAD_DOMAINS)
        extended->alloc_td = alloc_td, extended->dealloc_td = dealloc_td, extended->alloc_parent_domain = alloc_parent_domain;
    if (is->traits & ON_DEMAND) extended->advise_mr = advise_mr;
    return context;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *domain, void *start, size_t len, uint64_t address, unsigned access) {
    int is_remote = access & IBV_ACCESS_REMOTE_WRITE;
    if (access & IBV_ACCESS_REMOTE_ATOMIC && is->traits & NO_ATOMICS) FAIL(EINVAL);
    if (access & IBV_ACCESS_ON_DEMAND && !(is->traits & ON_DEMAND)) FAIL(EOPNOTSUPP);
    if (!(access & IBV_ACCESS_ON_DEMAND) && is_remote && getenv("PIN_ERROR")) FAIL(atoi(getenv("PIN_ERROR")));
    SAY("registers %s, %s\n", is_remote ? "remote" : "local", access & IBV_ACCESS_RELAXED_ORDERING ? "relaxed" : "strict");
    return REAL(ibv_reg_mr_iova2, "1.8")(domain, start, len, address, access & ~IBV_ACCESS_ON_DEMAND);
}

/* ---- Queues */

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *own, struct ibv_comp_channel *channel, int vector) {
    const int most_of_soft_roce = 32767;
    if (entries > is->cqe) FAIL(EINVAL);
    return REAL(ibv_create_cq, "1.1")(context, MIN(entries, most_of_soft_roce), own, channel, vector);
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted) {
    if (is->traits & NO_SHARED_QUEUE) FAIL(EOPNOTSUPP);
    return REAL(ibv_create_srq, "1.1")(domain, wanted);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
    struct ibv_qp_cap cap = wanted->cap;
    if (is->traits & GRANTS_LESS) cap.max_inline_data = MIN((int)cap.max_inline_data, is->inline_bytes);
    /* mlx5 has 192 bytes of headers in each request. */
    int data = MAX(16 * cap.max_send_sge, cap.max_inline_data ? 4 + cap.max_inline_data : 0);
    int blocks = is->traits & COUNTS_BLOCKS ? (192 + data + 63) / 64 : 1;
    if ((int)cap.max_inline_data > is->inline_bytes || (int)cap.max_send_sge > is->sge) FAIL(EINVAL);
    if ((int)cap.max_send_wr * blocks > is->qp_wr || (int)cap.max_recv_wr > is->qp_wr) FAIL(EINVAL);
    int is_parent = domain->handle == PARENT;
    struct ibv_qp *qp = REAL(ibv_create_qp, "1.1")(is_parent ? ((struct parent *)domain)->domain : domain, wanted);
    wanted->cap = cap;
    if (qp) *PAIR(qp->qp_num) = (struct pair){cap, .has_thread_domain = is_parent, .signalled = calloc(cap.max_send_wr, sizeof(long))};
    return qp;
}

int ibv_destroy_qp(struct ibv_qp *qp) {
    struct pair *pair = PAIR(qp->qp_num);
    SAY("queue pair%s carried %ld\n", pair->has_thread_domain ? " in a thread domain" : "", pair->bytes);
    free(pair->signalled);
    return REAL(ibv_destroy_qp, "1.1")(qp);
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *wanted, int mask) {
    struct pair *pair = PAIR(qp->qp_num);
    struct ibv_qp_attr it = *wanted;
    if (mask & IBV_QP_PORT) pair->port = it.port_num, pair->pkey = pkey_at(it.pkey_index), it.port_num = 1, it.pkey_index = 0;
    if (mask & IBV_QP_ACCESS_FLAGS && it.qp_access_flags & IBV_ACCESS_REMOTE_ATOMIC && is->traits & NO_ATOMICS) return EINVAL;
    if (mask & IBV_QP_MAX_DEST_RD_ATOMIC && it.max_dest_rd_atomic > is->reads_in) return EINVAL;
    if (mask & IBV_QP_MAX_QP_RD_ATOMIC && it.max_rd_atomic > is->reads_out) return EINVAL;
    if (mask & IBV_QP_AV) SAY("connects with label %u\n", it.ah_attr.grh.flow_label), SAY("level %d\n", it.ah_attr.sl);
    if (mask & IBV_QP_TIMEOUT) SAY("timeout %d, %d retries, %d reads\n", it.timeout, it.retry_cnt, it.max_rd_atomic);
    int is_deaf = getenv("DEAF") != NULL;
    if (mask & IBV_QP_AV && is->pkeys) {
        /* A LID means nothing on another subnet, and limited members cannot talk to each other. */
        is_deaf |= it.ah_attr.dlid != subnet(pair->port) || it.ah_attr.port_num != pair->port || !(pair->pkey & 0x8000);
        it.ah_attr = (struct ibv_ah_attr){.is_global = 1, .port_num = 1, .grh.hop_limit = 1};
        REAL(ibv_query_gid, "1.1")(qp->context, 1, 0, &it.ah_attr.grh.dgid);
    }
    /* Ends in different partitions disagree on the numbers of packets. */
    it.rq_psn ^= pair->pkey & 0x7fff, it.sq_psn ^= pair->pkey & 0x7fff;
    it.dest_qp_num |= is_deaf << 23;
    return REAL(ibv_modify_qp, "1.1")(qp, &it, mask);
}
