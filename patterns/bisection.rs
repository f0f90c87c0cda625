use rankbench::options::Counts;
use rankbench::pattern::{
    About, Brief, Context, Driver, Engine, Headline, Measured, Pattern, Request, Summary, Variant,
    Windowing,
};
use rankbench::record::{Better, Figure, Links, Unit};
use rankbench::schedule::Pairing;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel, seed, stats};

/// The mean bandwidth of one direction of a pair, over all pairings.
const MEAN_PAIR: Figure =
    Figure::new("pair_bytes_per_second", "mean pair", Unit::BytesPerSecond, Better::Higher);

#[derive(clap::Args)]
pub struct Bisection {
    /// How many random pairings to measure
    #[arg(long, value_name = "COUNTS", default_value = "40")]
    pairings: Counts,
    /// Send both ways at once, and count both
    #[arg(long)]
    bidirectional: bool,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Bisection {
    const ABOUT: About = About {
        name: "bisection",
        summary: "Effective bisection bandwidth over random pairings",
        timed: "for each seeded random pairing, all that the pairs delivered, divided by the \
                longest time from the common start; the headline is the median pairing",
        example: "mpirun -np 4 rankbench bisection --pairings 100",
        sizes: "1M",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let bidirectional = self.bidirectional;
        let variants = self.pairings.iter().map(|pairings| {
            Variant::new(Headline::Rate, move |point| {
                Ok(kernel::stream(point, point.assigned, 1, bidirectional))
            })
            .driven_by(RandomPairings(pairings as u64))
            .announcing(MEAN_PAIR)
            .param("pairings", pairings)
            .bidirectional(bidirectional)
        });
        self.windowing.apply(context, variants.collect())
    }
}

struct RandomPairings(u64);

impl Driver for RandomPairings {
    fn links(&self) -> Links {
        Links::WorstPairing
    }

    fn drive(&self, engine: &mut dyn Engine) -> Result<Summary> {
        let (Brief { world, seed, budget, watch, .. }, count) = (engine.brief(), self.0);
        // A limit judges only the whole and the worst.
        let seconds = watch.max(budget) / count as f64;
        let (mut found, mut worst, mut sum, mut summed) = (Summary::default(), 0.0, 0.0, 0);
        for number in 0..count {
            engine.progress(&format!("pairing {} of {count}", number + 1));
            let partner = Pairing::Random.partner(world, seed::derive([seed, number]))?;
            let Measured { median, sustained, links } =
                engine.measure(Request { partner, seconds, ..Request::default() })?;
            sum += links.iter().filter_map(|link| link.sustained_bytes_per_second).sum::<f64>();
            summed += links.len();
            found.figures = vec![(MEAN_PAIR, sum / summed as f64)];
            found.times.push(median);
            found.has_stalls |= stats::has_stalls(sustained, median);
            if sustained > worst {
                (worst, found.links) = (sustained, links);
            }
            engine.save(&found)?;
        }
        Ok(found)
    }
}
