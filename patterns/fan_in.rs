use rankbench::pattern::{About, Context, Headline, Pattern, Threading, Variant, Windowing};
use rankbench::schedule::{Direction, Hub};
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

#[derive(clap::Args)]
pub struct FanIn {
    #[command(flatten)]
    hub: Hub,
    #[command(flatten)]
    threading: Threading,
    #[command(flatten)]
    windowing: Windowing,
}

impl FanIn {
    pub fn towards(&self, direction: Direction, context: &Context) -> Result<Vec<Variant>> {
        let variant = move |fan| {
            Variant::new(Headline::Rate, move |point| kernel::fan(point, fan, direction))
        };
        let variants =
            self.threading.variants(context, |threads| self.hub.variants(threads, variant));
        self.windowing.apply(context, variants?)
    }
}

impl Pattern for FanIn {
    const ABOUT: About = About {
        name: "fan-in",
        summary: "Many senders to a few receivers, and how fair the shares are",
        timed: "acknowledged windows, each sender at its own pace: all that was delivered, divided \
                by the longest time from the common start",
        example: "mpirun -np 4 rankbench fan-in --receivers 2 --receiver-mode processes --sizes 8",
        sizes: "8..64K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        self.towards(Direction::In, context)
    }
}
