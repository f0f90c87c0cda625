use rankbench::options::{self, List};
use rankbench::pattern::{
    About, Context, Headline, Part, Pattern, Point, Totals, Variant, Windowing,
};
use rankbench::record::{Better, Figure, Measure, Unit};
use rankbench::schedule::ring_neighbours;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

/// What one rank sends to both its neighbours.
const EACH_RANK: Figure =
    Figure::new("rank_bytes_per_second", "each rank", Unit::BytesPerSecond, Better::Higher);

#[derive(clap::Args)]
pub struct RandomRing {
    /// One message to each neighbour at a time, or a window
    #[arg(long, value_name = "latency,rate", default_value = "latency,rate")]
    measure: List<Measure>,
    /// The size for latency; --sizes is for bandwidth
    #[arg(long, value_name = "SIZE", default_value = "8", value_parser = options::size)]
    latency_size: u64,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for RandomRing {
    const ABOUT: About = About {
        name: "random-ring",
        summary: "Latency and bandwidth with both neighbours in random rings",
        timed: "an exchange with both neighbours, in a new ring each round. Latency: half of it, the \
                mean over ranks. Rate: all that was delivered, divided by the longest time",
        example: "mpirun -np 4 rankbench random-ring --load incast",
        sizes: "128K",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let mut variants = vec![];
        if !self.measure.0.contains(&Measure::Rate) {
            self.windowing.forbid()?;
        }
        for measure in self.measure.iter() {
            let variant = |headline| Variant::new(headline, part).choice("measure", measure);
            match measure {
                Measure::Latency => {
                    variants.push(variant(Headline::Latency { legs: 2 }).at_size(self.latency_size))
                }
                Measure::Rate => {
                    let rate = variant(Headline::Rate).figure(EACH_RANK, of_each_rank);
                    variants.extend(self.windowing.apply(context, vec![rate])?);
                }
            }
        }
        Ok(variants)
    }
}

fn part(point: &Point) -> Result<Part> {
    point.world.needs(2)?;
    let neighbours = ring_neighbours(point.world, point.visit_seed);
    Ok(neighbours.map_or_else(|| Part::idle(point), |peers| kernel::neighbours(point, &peers)))
}

fn of_each_rank(Totals { outcome, .. }: &Totals) -> Option<f64> {
    let active = outcome.per_rank.iter().filter(|it| it.role != Part::IDLE).count();
    Some(outcome.sustained_bytes_per_second? / active as f64)
}
