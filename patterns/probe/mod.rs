mod receiver;

use self::receiver::{Receiver, SizeDistribution};
use rankbench::options::{self, List};
use rankbench::pattern::{
    About, Context, Headline, Pattern, Point, Threading, Variant, Windowing, World,
};
use rankbench::record::Measure;
use rankbench::schedule::{Fan, Hub, HubMode, Pairing};
use rankbench::transport::{Capability, Dynamic, Matching, Strategy};
use rankbench::{Result, clap, refused};

const RATE: &str = "each sender at its own pace, at most two windows ahead of the acknowledgements: all \
                    that was delivered, divided by the longest time from the common start";

#[derive(clap::Args)]
pub struct Probe {
    /// Fan-in's shape, or ping-pong's
    #[arg(long, default_value = "rate")]
    measure: Measure,
    /// What a receive names: nothing, the source, the tag, or both
    #[arg(long = "match", value_name = "any,source,tag,exact", default_value = "any")]
    matching: List<Matching>,
    /// Poll all peers in turn instead of waiting in the library
    #[arg(long)]
    nonblocking: bool,
    /// mprobe: a matched probe, into reused buffers. locked: probe, allocate and post under a
    /// lock. bounded: a fixed buffer, and a follow-up for what exceeds it [default: mprobe; on
    /// verbs, bounded]
    #[arg(long, value_name = "mprobe,locked,bounded")]
    strategy: Option<List<Strategy>>,
    /// The fixed buffer of --strategy bounded [default: 8K]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| options::size_within(text, 1..=1 << 30))]
    bound: Option<usize>,
    /// How each message's size is drawn, up to the point's
    #[arg(long, value_name = "fixed,uniform,zipf", default_value = "fixed")]
    size_dist: List<SizeDistribution>,
    /// Which ranks are paired for --measure latency
    #[arg(long, default_value = "halves")]
    pairing: Pairing,
    #[command(flatten)]
    hub: Hub,
    #[command(flatten)]
    threading: Threading,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Probe {
    const ABOUT: About = About {
        name: "probe",
        summary: "Receiving messages of unknown size",
        timed: "rate: as fan-in. Latency: half a round trip, as ping-pong, with as many \
                conversations per pair as --threads or --receivers says, or as many pairs as there \
                are process receivers",
        example: "mpirun -np 2 rankbench probe --strategy mprobe,locked,bounded --sizes 8",
        sizes: "8..64K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let probes = self.probes(context)?;
        let variants = self.threading.variants(context, |threads| {
            probes.iter().flat_map(move |&probe| {
                self.hub.variants(threads, move |fan| self.variant(probe, fan))
            })
        })?;
        match self.measure {
            Measure::Latency => self.windowing.forbid().map(|()| variants),
            Measure::Rate if self.pairing == Pairing::default() => {
                self.windowing.apply(context, variants)
            }
            Measure::Rate => Err(refused!("--pairing goes with --measure latency")),
        }
    }
}

impl Probe {
    fn probes(&self, context: &Context) -> Result<Vec<Receiver>> {
        let (matches, transport) = (context.can(Capability::Matching), context.transport());
        let native = [if matches { Strategy::Mprobe } else { Strategy::Bounded }];
        let strategies = self.strategy.as_ref().map_or(&native[..], |list| &list.0);
        if !matches && self.matching.0 != [Matching::Any] {
            return Err(refused!(
                "{transport} does not match by source or tag: a message takes the next posted buffer; use --match any"
            ));
        }
        if !matches && strategies != native {
            return Err(refused!(
                "{transport} has nothing to probe: the size comes with the completion; use --strategy bounded"
            ));
        }
        if self.bound.is_some() && !strategies.contains(&Strategy::Bounded) {
            return Err(refused!("--bound goes with --strategy bounded"));
        }
        let (bound, blocking, mut probes) =
            (self.bound.unwrap_or(8 << 10), !self.nonblocking, vec![]);
        for sizes in self.size_dist.iter() {
            for matching in self.matching.iter() {
                let dynamic = |&strategy| Dynamic { matching, strategy, bound };
                probes.extend(strategies.iter().map(|it| Receiver {
                    dynamic: dynamic(it),
                    blocking,
                    sizes,
                }));
            }
        }
        Ok(probes)
    }

    fn variant(&self, probe: Receiver, fan: Fan) -> Variant {
        let (pairing, Dynamic { matching, strategy, .. }) = (self.pairing, probe.dynamic);
        let variant = match self.measure {
            Measure::Rate => {
                Variant::new(Headline::Rate, move |point| probe.rate(point, fan)).timed(RATE)
            }
            Measure::Latency => {
                let variant = Variant::new(Headline::Latency { legs: 2 }, move |point| {
                    round_trips(probe, fan, pairing, point)
                });
                variant
                    .other_choice("pairing", pairing)
                    .timed(super::ping_pong::PingPong::ABOUT.timed)
            }
        };
        let variant = variant
            .choice("measure", self.measure)
            .choice("match", matching)
            .choice("strategy", strategy);
        let variant =
            variant.choice("size_dist", probe.sizes).param("nonblocking", self.nonblocking);
        variant.bytes("bound", self.bound.filter(|_| strategy == Strategy::Bounded))
    }
}

fn round_trips(
    probe: Receiver,
    fan: Fan,
    pairing: Pairing,
    point: &Point,
) -> Result<rankbench::pattern::Part> {
    fan.check(point.world)?;
    let (world, threads) = match (fan.mode, fan.threads, fan.centres) {
        (HubMode::Processes, threads, pairs) => {
            point.world.needs(2 * pairs)?;
            (
                World { rank: point.world.rank, hosts: point.world.hosts[..2 * pairs].to_vec() },
                threads,
            )
        }
        (HubMode::Threads, 1, threads) | (HubMode::Threads, threads, 1) => {
            (point.world.clone(), threads)
        }
        (HubMode::Threads, threads, receivers) if threads == receivers => {
            (point.world.clone(), threads)
        }
        _ => {
            return Err(refused!(
                "for latency, --threads and --receivers both count a pair's conversations; give one of them"
            ));
        }
    };
    Ok(probe.latency(point, pairing.partner(&world, point.seed)?, threads))
}
