use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use rankbench::pattern::{
    About, Context, Driver, Engine, Headline, Pattern, Summary, Variant, Windowing, World,
};
use rankbench::record::Links;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

use super::survey::{Common, TopologyOption};

#[derive(clap::Args)]
pub struct Soak {
    #[command(flatten)]
    topology: TopologyOption,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Soak {
    const ABOUT: About = About {
        name: "soak",
        summary: "A burn-in with changing partners, and which host has slow spells",
        timed: "every host sends to one and receives from another, with new partners four times an \
                interval; the headline is the median host's slower direction",
        example: "mpirun --hostfile hosts --map-by node -np 4 rankbench soak --duration 2s",
        sizes: "256K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        // This says what memory and queues a flow needs. The survey brings its own loop.
        let rate = Variant::new(Headline::Rate, |point| {
            Ok(kernel::stream(point, point.assigned, 1, true))
        });
        self.windowing.apply(context, vec![rate.driven_by(BurnIn(Common::new(&self.topology)))])
    }
}

struct BurnIn(Rc<Common>);

impl Driver for BurnIn {
    fn links(&self) -> Links {
        Links::Changing
    }

    fn survives_dead_links(&self) -> bool {
        true
    }

    fn duration(&self) -> Option<Duration> {
        Some(Duration::from_mins(10))
    }

    fn input(&self) -> Option<&Path> {
        self.0.layout.file()
    }

    fn check(&self, world: &World, _: u64) -> Result<()> {
        self.0.check_hosts(world, "soak", "bandwidth --duration")
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        self.0.survey_hosts(engine)?.burn_in()
    }
}
