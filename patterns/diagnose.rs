use std::path::Path;
use std::rc::Rc;

use rankbench::pattern::{
    About, Context, Driver, Engine, Headline, Pattern, Summary, Variant, Windowing, World,
};
use rankbench::record::{Links, Measure};
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel, options};

use super::survey::{Common, TopologyOption};

#[derive(clap::Args)]
pub struct Diagnose {
    #[command(flatten)]
    topology: TopologyOption,
    /// The size for latency; --sizes is for bandwidth
    #[arg(long, value_name = "SIZE", default_value = "8", value_parser = options::size)]
    latency_size: u64,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Diagnose {
    const ABOUT: About = About {
        name: "diagnose",
        summary: "Whether the fabric is sound, and which host, uplink or pair is not",
        timed: "each host's flows, alone and under load; the headline is the median host alone",
        example: "mpirun --hostfile hosts --map-by node -np 4 rankbench diagnose --topology topology.conf",
        sizes: "256K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let driver = EveryHost(Common::new(&self.topology));
        // These say what memory and queues a flow needs. The survey brings its own loops.
        let latency = Variant::new(Headline::Latency { legs: 2 }, |point| {
            Ok(kernel::ping_pong(point, point.assigned, 1))
        });
        let rate = Variant::new(Headline::Rate, |point| {
            Ok(kernel::stream(point, point.assigned, 1, true))
        });
        let latency = latency
            .driven_by(driver.clone())
            .choice("measure", Measure::Latency)
            .at_size(self.latency_size);
        let rates = self
            .windowing
            .apply(context, vec![rate.driven_by(driver).choice("measure", Measure::Rate)])?;
        Ok([latency].into_iter().chain(rates).collect())
    }
}

#[derive(Clone)]
struct EveryHost(Rc<Common>);

impl Driver for EveryHost {
    fn links(&self) -> Links {
        Links::Hosts
    }

    fn survives_dead_links(&self) -> bool {
        true
    }

    fn input(&self) -> Option<&Path> {
        self.0.layout.file()
    }

    fn check(&self, world: &World, _: u64) -> Result<()> {
        self.0.check_hosts(world, "diagnose", "all-pairs")
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        self.0.survey_hosts(engine)?.conclude()
    }
}
