//! Initiators that work on the memory of targets.

mod both;
mod initiator;
mod options;
mod part;
mod target;
mod work;

use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::{Capability, Operation};
use rankbench::{Result, clap};

use self::options::{Contention, Duplex, Durability, Extras, OneSided};

#[derive(clap::Args)]
pub struct Write {
    /// Send immediate data with each write, which the target must take from its queue
    #[arg(long)]
    immediate: bool,
    #[command(flatten)]
    duplex: Duplex,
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
        let extras = Extras {
            persists: &self.durability.persist.0,
            contention: &[],
            bidirectional: self.duplex.bidirectional,
            immediate: self.immediate,
        };
        self.one_sided.variants(context, Operation::Write, extras)
    }
}

#[derive(clap::Args)]
pub struct Read {
    #[command(flatten)]
    duplex: Duplex,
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
        let extras = Extras { bidirectional: self.duplex.bidirectional, ..Extras::default() };
        self.one_sided.variants(context, Operation::Read, extras)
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
        let (persists, contention) = (&self.durability.persist.0, &self.contention.0);
        self.one_sided.variants(
            context,
            operation,
            Extras { persists, contention, ..Extras::default() },
        )
    }
}
