use rankbench::options::{self, Counts};
use rankbench::pattern::{
    About, Brief, Context, Driver, Engine, Headline, Pattern, Request, Summary, Variant, Windowing,
    World,
};
use rankbench::record::{Links, Measure};
use rankbench::schedule::{Partner, Tournament};
use rankbench::transport::Capability;
use rankbench::{Result, clap, diagnosis, failed, kernel};

#[derive(clap::Args)]
pub struct AllPairs {
    /// Measure one pair at a time
    #[arg(long)]
    serial: bool,
    /// Use one rank of each host
    #[arg(long)]
    per_host: bool,
    /// Run only this many of the tournament's pairings, drawn from the seed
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
            let driven = |variant: Variant, measure: Measure| {
                let variant =
                    variant.driven_by(EveryLink(Tournament { serial, per_host, most: rounds }));
                variant
                    .choice("measure", measure)
                    .param("serial", serial)
                    .param("per_host", per_host)
                    .param("rounds", rounds)
            };
            let latency = Variant::new(Headline::Latency { legs: 2 }, |point| {
                Ok(kernel::ping_pong(point, point.assigned, 1))
            });
            variants.push(driven(latency, Measure::Latency).at_size(self.latency_size));
            let rate = Variant::new(Headline::Rate, |point| {
                Ok(kernel::stream(point, point.assigned, 1, false))
            });
            variants.extend(self.windowing.apply(context, vec![driven(rate, Measure::Rate)])?);
        }
        Ok(variants)
    }
}

struct EveryLink(Tournament);

impl Driver for EveryLink {
    fn links(&self) -> Links {
        Links::All
    }

    fn check(&self, world: &World, seed: u64) -> Result<()> {
        self.0.pairings(world, seed).map(drop)
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        let Brief { world, seed, measure, budget, watch, .. } = engine.brief();
        let (count, pairings) = self.0.pairings(world, seed)?;
        let reversals = if measure == Measure::Rate { &[false, true][..] } else { &[false] };
        // A limit judges every link.
        let seconds = watch.max(budget / (count * reversals.len()) as f64);
        let mut found = Summary::default();
        for (pairs, number) in pairings.zip(1..) {
            engine
                .progress(&format!("{}, pairing {number} of {count}", options::name_of(&measure)));
            let partner = Partner::among(pairs, world.rank);
            for is_reversed in reversals {
                let partner = partner.map(|it| Partner { leads: it.leads ^ is_reversed, ..it });
                let links =
                    engine.measure(Request { partner, seconds, ..Request::default() })?.links;
                found.times.extend(links.iter().map(|link| link.time));
                found.links.extend(links);
            }
            engine.save(&found)?;
        }
        judge(engine, found, seconds)
    }
}

/// Rank 0 judges the links, and calls out each one that it wants measured on its own.
fn judge(engine: &mut dyn Engine, mut found: Summary, seconds: f64) -> Result<Summary> {
    let Brief { control, ranks, measure, .. } = engine.brief();
    let mut alone = |pair: [usize; 2]| {
        engine.progress("measuring suspects again");
        let partner = Partner::among([pair], control.rank);
        engine.measure(Request { partner, seconds, is_retest: true, timeout: None })
    };
    if control.rank > 0 {
        while let Some(pair) = control.broadcast(0, || None) {
            alone(pair)?;
        }
        return Ok(found);
    }
    found.suspects = diagnosis::judge(&mut found.links, ranks, measure, |from, to| {
        control.broadcast(0, || Some([from, to]));
        alone([from, to])?.links.pop().ok_or_else(|| failed!("the pair's leader keeps no time"))
    })?;
    control.broadcast(0, || None::<[usize; 2]>);
    found.times = found.links.iter().map(|link| link.time).collect();
    Ok(found)
}
