//! Initiators that work on the memory of targets.

mod initiator;
mod options;
mod part;
mod target;
mod work;

use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::{Capability, Operation};
use rankbench::{Result, clap};

use self::options::{Contention, Durability, OneSided};

#[derive(clap::Args)]
pub struct Write {
    #[command(flatten)]
    durability: Durability,
    #[command(flatten)]
    one_sided: OneSided,
}

impl Pattern for Write {
    const ABOUT: About = About {
        name: "write",
        summary: "One-sided writes into remote memory",
        timed: "rate: all completed operations, divided by the longest time from the common start. \
                Latency: the whole time from post to completion, one at a time",
        example: "mpirun -np 2 rankbench write --sizes 8..8K --access random --region 64M",
        sizes: "8..1M",
        needs: Capability::RemoteMemory,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        self.one_sided.variants(context, Operation::Write, &self.durability.persist.0, &[])
    }
}

#[derive(clap::Args)]
pub struct Read {
    #[command(flatten)]
    one_sided: OneSided,
}

impl Pattern for Read {
    const ABOUT: About = About {
        name: "read",
        summary: "One-sided reads from remote memory",
        example: "mpirun -np 2 rankbench read --measure latency --sizes 8,4K",
        ..Write::ABOUT
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        self.one_sided.variants(context, Operation::Read, &[], &[])
    }
}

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
            needs: Capability::Atomics,
            ..Write::ABOUT
        },
        false => About {
            name: "fetch-add",
            summary: "Remote fetch-and-add",
            example: "mpirun -np 2 rankbench fetch-add --measure latency",
            sizes: "8",
            needs: Capability::Atomics,
            ..Write::ABOUT
        },
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let operation = if COMPARES { Operation::CompareSwap } else { Operation::FetchAdd };
        self.one_sided.variants(context, operation, &self.durability.persist.0, &self.contention.0)
    }
}
