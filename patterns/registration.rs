use rankbench::kernel::{self, BufferSource};
use rankbench::options::List;
use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::transport::Capability;
use rankbench::{Result, clap};

#[derive(clap::Args)]
pub struct Registration {
    /// Register and deregister a buffer, or take one from a pool and return it
    #[arg(long, value_name = "register,pool", default_value = "register,pool")]
    mode: List<BufferSource>,
}

impl Pattern for Registration {
    const ABOUT: About = About {
        name: "registration",
        summary: "Registering memory, beside taking it from a pool",
        timed: "registering resident memory with every device in use and deregistering it, or \
                taking a buffer from a pool and returning it; all ranks at once, the mean over them",
        example: "mpirun -np 1 rankbench registration --sizes 4K,1M",
        sizes: "4K..16M",
        needs: Capability::Registration,
    };

    fn variants(&self, _: &Context) -> Result<Vec<Variant>> {
        Ok(self.mode.iter().map(|mode| kernel::registration(mode).choice("mode", mode)).collect())
    }
}
