use rankbench::kernel::{Durability, OneSided};
use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::{Capability, Operation};
use rankbench::{Result, clap};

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
