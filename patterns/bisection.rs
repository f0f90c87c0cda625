use rankbench::options::Counts;
use rankbench::pattern::{About, Context, Headline, Pattern, Variant, Windowing};
use rankbench::schedule::Survey;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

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
            .surveyed(Survey::Bisection { pairings })
            .param("pairings", pairings)
            .param("bidirectional", bidirectional)
        });
        self.windowing.apply(context, variants.collect())
    }
}
