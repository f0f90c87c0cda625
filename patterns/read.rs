use rankbench::kernel::OneSided;
use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::Operation;
use rankbench::{Result, clap};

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
        ..super::write::Write::ABOUT
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        self.one_sided.variants(context, Operation::Read, &[], &[])
    }
}
