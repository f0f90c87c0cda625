//! The collectives, a line each.

mod call;

use rankbench::pattern::{About, Checks, Context, Headline, Pattern, Totals, Variant};
use rankbench::record::{Better, Figure, OsuLayout, Unit};
use rankbench::transport::{Call, Capability};
use rankbench::{Result, clap};

const ALGORITHM: Figure =
    Figure::new("algorithm_bytes_per_second", "algorithm", Unit::BytesPerSecond, Better::Higher);
const BUS: Figure =
    Figure::new("bus_bytes_per_second", "bus", Unit::BytesPerSecond, Better::Higher);

const LINED_UP: &str = "the slowest rank's time per call; an untimed barrier lines the ranks up \
                        before each call, so calls do not overlap. The size is one rank's block";

/// Bus bandwidth over algorithm bandwidth, as nccl-tests defines them.
fn whole(_: f64) -> f64 {
    1.0
}

fn all_but_own(ranks: f64) -> f64 {
    (ranks - 1.0) / ranks
}

fn variant(call: Call, bus_factor: fn(f64) -> f64, osu: &str) -> Variant {
    let variant = Variant::new(Headline::SlowestRank, move |point| call::part(call, point));
    let title = format!("MPI {osu} Latency");
    if call == Call::Barrier {
        return variant.checking(Checks::Untimed).like_osu(2, &title, OsuLayout::Barrier);
    }
    let bus = move |it: &Totals| Some(it.outcome.bytes_per_second? * bus_factor(it.ranks as f64));
    let variant = variant.figure(ALGORITHM, |it| it.outcome.bytes_per_second).figure(BUS, bus);
    variant.self_timed().like_osu(2, &title, OsuLayout::Collective)
}

macro_rules! collectives {
    ($($call:ident: $name:literal, $sizes:literal, $bus:expr, $timed:expr, $osu:literal, $summary:literal;)*) => {$(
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
                Ok(vec![variant(Call::$call, $bus, $osu)])
            }
        }
    )*};
}

collectives! {
    Barrier: "barrier", "0", whole, "the slowest rank's time per call, in a run of calls",
        "Barrier", "MPI_Barrier";
    Broadcast: "broadcast", "1..1M", whole, LINED_UP,
        "Broadcast", "MPI_Bcast from rank 0";
    Reduce: "reduce", "4..1M", whole, LINED_UP,
        "Reduce", "MPI_Reduce to rank 0: a sum of 32-bit integers";
    AllReduce: "allreduce", "4..1M", |ranks| 2.0 * all_but_own(ranks), LINED_UP,
        "Allreduce", "MPI_Allreduce: a sum of 32-bit integers";
    Gather: "gather", "1..1M", all_but_own, LINED_UP,
        "Gather", "MPI_Gather to rank 0";
    Scatter: "scatter", "1..1M", all_but_own, LINED_UP,
        "Scatter", "MPI_Scatter from rank 0";
    AllGather: "allgather", "1..1M", all_but_own, LINED_UP,
        "Allgather", "MPI_Allgather";
    ReduceScatter: "reduce-scatter", "4..1M", all_but_own, LINED_UP,
        "Reduce_scatter", "MPI_Reduce_scatter_block: a sum of 32-bit integers";
    AllToAll: "alltoall", "1..1M", all_but_own, LINED_UP,
        "All-to-All Personalized Exchange", "MPI_Alltoall";
}
