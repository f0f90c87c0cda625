use rankbench::pattern::{About, Context, Headline, Pattern, Threading, Variant};
use rankbench::record::OsuLayout;
use rankbench::schedule::Pairing;
use rankbench::transport::Capability;
use rankbench::{Result, clap, kernel};

#[derive(clap::Args)]
pub struct PingPong {
    /// Which ranks are paired
    #[arg(long, default_value = "halves")]
    pairing: Pairing,
    #[command(flatten)]
    threading: Threading,
}

impl Pattern for PingPong {
    const ABOUT: About = About {
        name: "ping-pong",
        summary: "Latency between pairs of ranks",
        timed: "half a round trip, per conversation; all pairs at once, the mean over them",
        example: "mpirun -np 2 rankbench ping-pong --sizes 8,4K",
        sizes: "1..4M",
        needs: Capability::Messaging,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        let pairing = self.pairing;
        self.threading.variants(context, |threads| {
            let variant = Variant::new(Headline::Latency { legs: 2 }, move |point| {
                Ok(kernel::ping_pong(point, pairing.partner(point.world, point.seed)?, threads))
            });
            [variant
                .other_choice("pairing", pairing)
                .like_osu(2, "MPI Latency", OsuLayout::Latency)
                .like_osu(4, "MPI Multi Latency", OsuLayout::Latency)]
        })
    }
}
