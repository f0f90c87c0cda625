//! A record in the layout of the OSU micro-benchmarks 7.4, for scripts that parse those.

use super::points::{self, curve_label, grouped};
use super::text::printable;
use crate::record::{Measure, Outcome, Record, figure};
use crate::{Result, refused};

const SIZE_WIDTH: usize = 10;
const FIELD_WIDTH: usize = 20;

#[derive(Clone, Copy)]
enum Layout {
    Latency,
    Bandwidth,
    MessageRate,
    Collective,
    Barrier,
}

/// One block for each curve, in the order of the run.
pub fn render(record: &Record) -> Result<String> {
    if record.results.iter().all(|outcome| points::median(outcome).is_none()) {
        return Err(refused!("the record holds no figures; show it without --osu to see why"));
    }
    let curves = grouped(&record.results, |outcome| (outcome.step, curve_label(outcome)));
    let blocks = curves.iter().map(|((_, label), curve)| block(record, label, curve));
    Ok(blocks.collect::<Vec<_>>().join("\n"))
}

fn block(record: &Record, label: &str, curve: &[&Outcome]) -> String {
    let comment = |text: String| format!("# {}\n", printable(&text));
    let (title, layout) = counterpart(curve[0]);
    let mut lines = Vec::from_iter(title.map(|title| comment(format!("OSU {title} Test v7.4"))));
    lines.push(comment(format!("Measured by rankbench {}: {label}", record.run.version)));
    lines.extend(points::incompleteness(record).map(|why| comment(format!("Warning: {why}"))));
    lines.push(match layout {
        Layout::Latency => line("# Size", &["Latency (us)"]),
        Layout::Bandwidth => line("# Size", &["Bandwidth (MB/s)"]),
        Layout::MessageRate => line("# Size", &["MB/s", "Messages/s"]),
        Layout::Collective => line("# Size", &["Avg Latency(us)"]),
        Layout::Barrier => "# Avg Latency(us)\n".into(),
    });
    lines.extend(curve.iter().map(|outcome| {
        row(outcome, layout).unwrap_or_else(|| {
            let why = outcome.skipped.as_deref().unwrap_or("not measured");
            comment(format!("Skipped size {}: {why}", outcome.size))
        })
    }));
    lines.concat()
}

fn line(first: &str, fields: &[impl std::fmt::Display]) -> String {
    let fields = fields.iter().map(|field| format!("{:>FIELD_WIDTH$}", field.to_string()));
    format!("{first:<SIZE_WIDTH$}{}\n", fields.collect::<String>())
}

fn row(outcome: &Outcome, layout: Layout) -> Option<String> {
    let median = points::median(outcome)?;
    let rank_mean = outcome.figures.get(figure::RANK_MEAN_SECONDS).unwrap_or(&median);
    let rate = points::judged_time(outcome)?.recip();
    let megabytes = rate * points::bytes_per_message(outcome) / 1e6;
    let figures = match layout {
        Layout::Latency => vec![median * 1e6],
        Layout::Bandwidth => vec![megabytes],
        Layout::MessageRate => vec![megabytes, rate],
        Layout::Collective => vec![rank_mean * 1e6],
        Layout::Barrier => return Some(format!("{:17.2}\n", rank_mean * 1e6)),
    };
    let fields: Vec<_> = figures.iter().map(|figure| format!("{figure:.2}")).collect();
    Some(line(&outcome.size.to_string(), &fields))
}

/// The OSU test that measures the same thing, if there is one, and the columns to use.
fn counterpart(outcome: &Outcome) -> (Option<&'static str>, Layout) {
    use Measure::{Latency, Rate};
    let several_pairs = outcome.per_rank.iter().filter(|rank| !rank.peers.is_empty()).count() > 2;
    let (title, layout) = match (outcome.pattern.as_str(), outcome.measure) {
        ("ping-pong", Latency) if several_pairs => ("MPI Multi Latency", Layout::Latency),
        ("ping-pong", Latency) => ("MPI Latency", Layout::Latency),
        ("bandwidth", Rate) if points::is_bidirectional(outcome) => {
            ("MPI Bi-Directional Bandwidth", Layout::Bandwidth)
        }
        ("bandwidth", Rate) if several_pairs => {
            ("MPI Multiple Bandwidth / Message Rate", Layout::MessageRate)
        }
        ("bandwidth", Rate) => ("MPI Bandwidth", Layout::Bandwidth),
        ("write", Latency) => ("MPI_Put Latency", Layout::Latency),
        ("write", Rate) => ("MPI_Put Bandwidth", Layout::Bandwidth),
        ("read", Latency) => ("MPI_Get latency", Layout::Latency),
        ("read", Rate) => ("MPI_Get Bandwidth", Layout::Bandwidth),
        ("cas", Latency) => ("MPI_Compare_and_swap latency", Layout::Latency),
        ("fetch-add", Latency) => ("MPI_Fetch_and_op latency", Layout::Latency),
        ("barrier", Latency) => ("MPI Barrier Latency", Layout::Barrier),
        ("broadcast", Latency) => ("MPI Broadcast Latency", Layout::Collective),
        ("reduce", Latency) => ("MPI Reduce Latency", Layout::Collective),
        ("allreduce", Latency) => ("MPI Allreduce Latency", Layout::Collective),
        ("gather", Latency) => ("MPI Gather Latency", Layout::Collective),
        ("scatter", Latency) => ("MPI Scatter Latency", Layout::Collective),
        ("allgather", Latency) => ("MPI Allgather Latency", Layout::Collective),
        ("reduce-scatter", Latency) => ("MPI Reduce_scatter Latency", Layout::Collective),
        ("alltoall", Latency) => {
            ("MPI All-to-All Personalized Exchange Latency", Layout::Collective)
        }
        (_, Latency) => return (None, Layout::Latency),
        (_, Rate) => return (None, Layout::MessageRate),
    };
    (Some(title), layout)
}
