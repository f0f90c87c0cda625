//! A record in the layout of the OSU micro-benchmarks 7.4, for scripts that parse those.

use crate::points::{self, curve_label, grouped};
use crate::record::{Figure, Measure, OsuLayout as Layout, Outcome, Record};
use crate::text::printable;
use crate::{Result, refused};

const SIZE_WIDTH: usize = 10;
const FIELD_WIDTH: usize = 20;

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
    let osu = curve[0].description.osu.as_ref();
    let layout = match (osu, curve[0].measure) {
        (Some(osu), _) => osu.layout,
        (None, Measure::Latency) => Layout::Latency,
        (None, Measure::Rate) => Layout::MessageRate,
    };
    let mut lines = Vec::from_iter(osu.map(|it| comment(format!("OSU {} Test v7.4", it.title))));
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
    let rank_mean = outcome.figure(&Figure::RANK_MEAN).unwrap_or(median);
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
