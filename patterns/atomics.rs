use rankbench::kernel::{Contention, Durability, OneSided};
use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::Operation;
use rankbench::{Result, clap};

pub type Cas = Atomic<true>;
pub type FetchAdd = Atomic<false>;

#[derive(clap::Args)]
pub struct Atomic<const COMPARES: bool> {
    /// How many words a target's threads fight over: none, one (all), or K
    #[arg(long, value_name = "none,all,K", default_value = "none")]
    contention: Contention,
    #[command(flatten)]
    durability: Durability,
    #[command(flatten)]
    one_sided: OneSided,
}

impl<const COMPARES: bool> Pattern for Atomic<COMPARES> {
    const ABOUT: About = match COMPARES {
        true => About {
            name: "cas",
            summary: "Remote compare-and-swap: attempts and successes",
            example: "mpirun -np 3 rankbench cas --contention none,all",
            sizes: "8",
            ..super::write::Write::ABOUT
        },
        false => About {
            name: "fetch-add",
            summary: "Remote fetch-and-add",
            example: "mpirun -np 2 rankbench fetch-add --measure latency",
            sizes: "8",
            ..super::write::Write::ABOUT
        },
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let operation = if COMPARES { Operation::CompareSwap } else { Operation::FetchAdd };
        self.one_sided.variants(context, operation, &self.durability.persist.0, &self.contention.0)
    }
}
