mod reply;

use self::reply::{GatherMode, Reply};
use rankbench::kernel::{Access, Spread};
use rankbench::options::{self, Counts, List};
use rankbench::pattern::{About, Context, Headline, Pattern, Totals, Variant, Windowing};
use rankbench::record::{Better, Contest, Figure, Unit};
use rankbench::transport::Capability;
use rankbench::{Result, clap, refused};

const RECORDS: Figure =
    Figure::new("records_per_second", "records", Unit::PerSecond, Better::Higher);

/// The sender's time for a message, by what it was doing.
const PHASES: [Figure; 4] = [
    Figure::new("build_seconds", "build", Unit::Seconds, Better::Neither),
    Figure::new("copy_seconds", "copy", Unit::Seconds, Better::Neither),
    Figure::new("post_seconds", "post", Unit::Seconds, Better::Neither),
    Figure::new("wait_seconds", "wait", Unit::Seconds, Better::Neither),
];

#[derive(clap::Args)]
pub struct ScatterGather {
    /// Let the transport gather the records, or copy them into one buffer first
    #[arg(long, value_name = "zero-copy,copy-out", default_value = "zero-copy,copy-out")]
    mode: List<GatherMode>,
    /// Records of --sizes bytes in each message, up to 32
    #[arg(long, value_name = "COUNTS", default_value = "1..32")]
    chunks: Counts<1, 32>,
    /// Small records added to each message
    #[arg(long, value_name = "COUNTS", default_value = "0")]
    deltas: Counts<0, 64>,
    /// The size of each of those [default: 64]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| options::size_within(text, 1..=1 << 20))]
    delta_size: Option<usize>,
    /// The memory that records come from [default: 8 times the last-level cache, at least 256M]
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| options::size_within(text, 1..=1 << 46))]
    region: Option<usize>,
    /// How records are chosen
    #[arg(long, value_name = "random,zipf,sequential", default_value = "random")]
    access: List<Access>,
    #[command(flatten)]
    spread: Spread,
    #[command(flatten)]
    windowing: Windowing,
}

impl Pattern for ScatterGather {
    const ABOUT: About = About {
        name: "scatter-gather",
        summary: "Zero-copy against copy-out, for scattered records",
        timed: "acknowledged windows from rank 0, which has a thread for each other rank: all that \
                was delivered, divided by the longest time from the common start",
        example: "mpirun -np 2 rankbench scatter-gather --chunks 1,8 --deltas 0,4",
        sizes: "128,1024",
        needs: Capability::Gather,
    };

    fn variants(&self, context: &Context) -> Result<Vec<Variant>> {
        if self.delta_size.is_some() && self.deltas.0 == [0] {
            return Err(refused!("--delta-size goes with --deltas"));
        }
        let (delta_size, region) = (self.delta_size.unwrap_or(64), self.region);
        let threaded = context.launched_ranks.is_none_or(|ranks| ranks > 2);
        let mut variants = vec![];
        for walk in self.spread.walks(&self.access.0)? {
            for (deltas, chunks) in
                self.deltas.iter().flat_map(|deltas| self.chunks.iter().map(move |it| (deltas, it)))
            {
                let reply = |mode| Reply { mode, chunks, deltas, delta_size, region, walk };
                variants
                    .extend(self.mode.iter().map(|mode| variant(reply(mode)).threaded(threaded)));
            }
        }
        self.windowing.apply(context, variants)
    }
}

fn variant(reply: Reply) -> Variant {
    let contest = Contest {
        param: "mode".into(),
        sides: [GatherMode::ZeroCopy, GatherMode::CopyOut].map(|mode| options::name_of(&mode)),
        axes: vec!["chunks".into(), "deltas".into()],
        sized: "Records".into(),
    };
    let variant = reply
        .walk
        .label(Variant::new(Headline::Rate, move |point| reply.part(point)))
        .choice("mode", reply.mode)
        .param("chunks", reply.chunks)
        .param("deltas", reply.deltas)
        .bytes("delta_size", (reply.deltas > 0).then_some(reply.delta_size))
        .bytes("region", reply.region)
        .in_contest(contest)
        .figure(RECORDS, move |it| Some(it.outcome.messages_per_second? * reply.records() as f64));
    PHASES.into_iter().enumerate().fold(variant.profiled(), |variant, (phase, figure)| {
        variant.figure(figure, move |Totals { profiled, .. }| {
            Some(profiled.own[phase] as f64 / 1e9 / profiled.sent as f64)
        })
    })
}
