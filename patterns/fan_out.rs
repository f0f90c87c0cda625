use rankbench::pattern::{About, Context, Pattern, Variant};
use rankbench::schedule::Direction;
use rankbench::{Result, clap};

use super::fan_in::FanIn;

#[derive(clap::Args)]
#[command(
    mut_arg("receivers", |arg| arg.visible_alias("senders")),
    mut_arg("receiver_mode", |arg| arg.visible_alias("sender-mode")),
)]
pub struct FanOut {
    #[command(flatten)]
    mirror: FanIn,
}

impl Pattern for FanOut {
    const ABOUT: About = About {
        name: "fan-out",
        summary: "A few senders to many receivers: the mirror of fan-in",
        timed: "acknowledged windows, each receiver at its own pace: all that was delivered, \
                divided by the longest time from the common start",
        example: "mpirun -np 4 rankbench fan-out --senders 2 --sender-mode processes --sizes 8",
        ..FanIn::ABOUT
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        self.mirror.towards(Direction::Out, context)
    }
}
