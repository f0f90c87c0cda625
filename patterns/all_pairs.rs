use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;

use itertools::Itertools;
use rankbench::options::{self, Counts};
use rankbench::pattern::{
    About, Brief, Context, Driver, Engine, Headline, Pattern, Request, Summary, Variant, Windowing,
    World,
};
use rankbench::record::{Links, Measure};
use rankbench::schedule::{Partner, Tournament};
use rankbench::transport::Capability;
use rankbench::{Error, Result, clap, kernel};

use super::survey::{Common, Survey, TopologyOption};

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
    topology: TopologyOption,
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
        let (mut variants, shared) = (vec![], Common::new(&self.topology));
        for rounds in Counts::each(&self.rounds) {
            let driven = |variant: Variant, measure: Measure| {
                let variant = variant.driven_by(EveryLink(
                    Tournament { serial, per_host, most: rounds },
                    shared.clone(),
                ));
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

struct EveryLink(Tournament, Rc<Common>);

impl Driver for EveryLink {
    fn links(&self) -> Links {
        Links::All
    }

    fn survives_dead_links(&self) -> bool {
        true
    }

    fn input(&self) -> Option<&Path> {
        self.1.layout.file()
    }

    fn check(&self, world: &World, seed: u64) -> Result<()> {
        self.0.pairings(world, seed).and_then(|_| self.1.layout.check(world))
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        let Brief { control, world, seed, measure, budget, watch, .. } = engine.brief();
        let (mut survey, all) =
            (Survey::new(engine, &self.1.layout, false)?, self.0.pairings(world, seed)?.1);
        survey.reach(&self.1.memory, |site| {
            let pairs = all.flatten().collect_vec();
            let members: HashSet<_> = pairs.iter().flatten().collect();
            site.lost.extend((0..world.size()).filter(|rank| !members.contains(rank)));
            pairs
        })?;
        let dead = control.broadcast(0, || survey.site.dead.clone());
        let (count, pairings) = self.0.pairings(world, seed)?;
        let reversals = if measure == Measure::Rate { &[false, true][..] } else { &[false] };
        // A limit judges every link.
        let seconds = watch.max(budget / (count * reversals.len()) as f64);
        for (mut pairs, number) in pairings.zip(1..) {
            let place = format!("{}, pairing {number} of {count}", options::name_of(&measure));
            survey.engine.progress(&place);
            pairs.retain(|pair| !dead.contains(pair));
            reversals.iter().try_for_each(|&it| play(&mut survey, &mut pairs, it, seconds))?;
            survey.engine.save(&survey.summary)?;
        }
        survey.conclude()
    }
}

/// Measures the pairs at once, and again without any that die.
fn play(
    survey: &mut Survey,
    pairs: &mut Vec<[usize; 2]>,
    is_reversed: bool,
    seconds: f64,
) -> Result<()> {
    let Brief { control, measure, timeout, shares_control, .. } = survey.engine.brief();
    // A timeout makes waits poll, which would add to a library's latency.
    let timeout = (measure == Measure::Rate || !shares_control).then_some(timeout / 2);
    while !pairs.is_empty() {
        let partner = Partner::among(pairs.iter().copied(), control.rank);
        let partner = partner.map(|it| Partner { leads: it.leads ^ is_reversed, ..it });
        match survey.engine.measure(Request { partner, seconds, timeout }) {
            Err(Error::Link(failure)) => {
                let has_failed = |pair: &mut [usize; 2]| {
                    failure.links.as_flattened().contains(&control.job_rank(pair[0]))
                };
                survey.bury(&pairs.extract_if(.., has_failed).collect_vec());
            }
            measured => {
                let links = measured?.links;
                survey.summary.times.extend(links.iter().map(|link| link.time));
                survey.summary.links.extend(links);
                break;
            }
        }
    }
    Ok(())
}
