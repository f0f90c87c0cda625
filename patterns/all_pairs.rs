use rankbench::options::{self, Counts};
use rankbench::pattern::{About, Context, Headline, Pattern, Variant, Windowing};
use rankbench::record::Measure;
use rankbench::schedule::Survey;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

#[derive(clap::Args)]
pub struct AllPairs {
    /// Measure one pair at a time
    #[arg(long)]
    serial: bool,
    /// Use one rank of each host
    #[arg(long)]
    per_host: bool,
    /// Run only this many of the tournament's rounds, drawn from the seed
    #[arg(long, value_name = "COUNTS")]
    rounds: Option<Counts>,
    /// The size for latency; --sizes is for bandwidth
    #[arg(long, value_name = "SIZE", default_value = "8", value_parser = options::size)]
    latency_size: u64,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for AllPairs {
    const ABOUT: About = About {
        name: "all-pairs",
        summary: "Every link, and which host or link is slow",
        timed: "each link as ping-pong, and each direction as bandwidth, in a round-robin \
                tournament; the headline is the median link",
        example: "mpirun -np 4 rankbench all-pairs",
        sizes: "256K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let Self { serial, per_host, .. } = *self;
        let mut variants = vec![];
        for rounds in Counts::each(&self.rounds) {
            let surveyed = |variant: Variant, measure: Measure| {
                let variant = variant.surveyed(Survey::AllPairs { serial, per_host, rounds });
                variant
                    .choice("measure", measure)
                    .param("serial", serial)
                    .param("per_host", per_host)
                    .param("rounds", rounds)
            };
            let latency = Variant::new(Headline::Latency { legs: 2 }, |point| {
                Ok(kernel::ping_pong(point, point.assigned, 1))
            });
            variants.push(surveyed(latency, Measure::Latency).at_size(self.latency_size));
            let rate = Variant::new(Headline::Rate, |point| {
                Ok(kernel::stream(point, point.assigned, 1, false))
            });
            variants.extend(self.windowing.apply(context, vec![surveyed(rate, Measure::Rate)])?);
        }
        Ok(variants)
    }
}
