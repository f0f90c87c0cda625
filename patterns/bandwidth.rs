use rankbench::pattern::{About, Context, Headline, Pattern, Threading, Variant, Windowing};
use rankbench::record::OsuLayout;
use rankbench::schedule::Pairing;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

#[derive(clap::Args)]
pub struct Bandwidth {
    /// Send both ways at once, and count both
    #[arg(long)]
    bidirectional: bool,
    /// Which ranks are paired
    #[arg(long, default_value = "halves")]
    pairing: Pairing,
    #[command(flatten)]
    threading: Threading,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for Bandwidth {
    const ABOUT: About = About {
        name: "bandwidth",
        summary: "Bandwidth and message rate between pairs of ranks",
        timed: "acknowledged windows of messages: all that all pairs delivered, divided by the \
                longest time from the common start",
        example: "mpirun -np 2 rankbench bandwidth --sizes 1M --bidirectional",
        sizes: "1..4M",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let Self { pairing, bidirectional, .. } = *self;
        let variants = self.threading.variants(context, |threads| {
            let variant = Variant::new(Headline::Rate, move |point| {
                let partner = pairing.partner(point.world, point.seed)?;
                Ok(kernel::stream(point, partner, threads, bidirectional))
            });
            let variant = variant.other_choice("pairing", pairing).bidirectional(bidirectional);
            [match bidirectional {
                true => variant.like_osu(2, "MPI Bi-Directional Bandwidth", OsuLayout::Bandwidth),
                false => variant.like_osu(2, "MPI Bandwidth", OsuLayout::Bandwidth).like_osu(
                    4,
                    "MPI Multiple Bandwidth / Message Rate",
                    OsuLayout::MessageRate,
                ),
            }]
        });
        self.windowing.apply(context, variants?)
    }
}
