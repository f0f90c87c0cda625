use rankbench::kernel::{self, Call};
use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::Capability;
use rankbench::{Result, clap};

const LINED_UP: &str = "the slowest rank's time per call; an untimed barrier lines the ranks up \
                        before each call, so calls do not overlap. The size is one rank's block";

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines them.
fn whole(_: f64) -> f64 {
    1.0
}

fn all_but_own(ranks: f64) -> f64 {
    (ranks - 1.0) / ranks
}

macro_rules! collectives {
    ($($call:ident: $name:literal, $sizes:literal, $bus:expr, $timed:expr, $summary:literal;)*) => {$(
        #[derive(clap::Args)]
        pub struct $call {}

        impl Pattern for $call {
            const ABOUT: About = About {
                name: $name,
                summary: $summary,
                timed: $timed,
                example: concat!("mpirun -np 4 rankbench ", $name),
                sizes: $sizes,
                needs: Capability::Collectives,
            };

            fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
                Ok(vec![kernel::collective(Call::$call, $bus)])
            }
        }
    )*};
}

collectives! {
    Barrier: "barrier", "0", whole, "the slowest rank's time per call, in a run of calls",
        "MPI_Barrier";
    Broadcast: "broadcast", "1..1M", whole, LINED_UP,
        "MPI_Bcast from rank 0";
    Reduce: "reduce", "4..1M", whole, LINED_UP,
        "MPI_Reduce to rank 0: a sum of 32-bit integers";
    AllReduce: "allreduce", "4..1M", |ranks| 2.0 * all_but_own(ranks), LINED_UP,
        "MPI_Allreduce: a sum of 32-bit integers";
    Gather: "gather", "1..1M", all_but_own, LINED_UP,
        "MPI_Gather to rank 0";
    Scatter: "scatter", "1..1M", all_but_own, LINED_UP,
        "MPI_Scatter from rank 0";
    AllGather: "allgather", "1..1M", all_but_own, LINED_UP,
        "MPI_Allgather";
    ReduceScatter: "reduce-scatter", "4..1M", all_but_own, LINED_UP,
        "MPI_Reduce_scatter_block: a sum of 32-bit integers";
    AllToAll: "alltoall", "1..1M", all_but_own, LINED_UP,
        "MPI_Alltoall";
}
