//! A pattern's command, and the step that its options make. Plans come through here too.

use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, ValueEnum};
use itertools::{Itertools, iproduct};

use super::command::read;
use super::transports;
use crate::harness::{Sampling, Spec, Step};
use crate::host::counters::Selection;
use crate::host::launcher::Launcher;
use crate::options::{self, Counts, MAX_POINTS, Sizes};
use crate::pattern::{About, Checks, Context, Entry};
use crate::report::limits::Limit;
use crate::transport::Kind;
use crate::{Result, refused};

const DEFAULT_PRECISION: f64 = 0.02;
/// The seconds that the points of a pattern share, and those of one step of a suite.
const BUDGET: f64 = 0.6;
const BUDGET_IN_SUITE: f64 = 0.4;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Verify {
    Rounds,
    All,
}

/// The options that every pattern has.
#[derive(Args)]
#[command(next_help_heading = "Measuring", about = None, long_about = None)]
struct StepOptions {
    /// A size, a list, a doubling range (1..4M) or a linear one (1..32+1); K is 1024
    #[arg(long)]
    sizes: Option<Sizes>,
    /// Fixed work: this many messages, round trips or operations per sender thread in a sample
    #[arg(long, value_name = "COUNTS")]
    messages: Option<Counts<1, { 1 << 40 }>>,
    /// Fixed work: this many timed samples
    #[arg(long, value_name = "COUNTS", conflicts_with = "max_time")]
    reps: Option<Counts<1, { 1 << 32 }>>,
    /// How narrow the interval should be on each side of the median [default: 2%]
    #[arg(long, value_name = "PERCENT", value_parser = options::percent)]
    precision: Option<f64>,
    /// The time for each point [default: 0.6 s for the whole sweep, or more on a slow link]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    max_time: Option<Duration>,
    /// Check messages between rounds and what the samples leave behind, or all, which slows them
    #[arg(long, default_value = "rounds")]
    verify: Verify,
    /// Evict the last-level cache before each sample
    #[arg(long)]
    flush_cache: bool,
    /// Perf events to count in the timed samples, or the presets memory, ddio and pcie
    #[arg(long, value_name = "EVENT,...")]
    counters: Vec<String>,
    /// Exit with 3 unless this holds for every pair, as in 'latency < 2 us'; may be repeated
    #[arg(long)]
    limit: Vec<Limit>,
}

pub(super) fn command(entry: &Entry) -> Command {
    let About { name, timed, example, sizes, .. } = entry.about;
    let command = StepOptions::augment_args((entry.options)(Command::new(name)));
    transports::with_options_of(command, transports::carriers(&entry.about))
        .mut_arg("sizes", |arg| arg.default_value(sizes))
        .long_about(None)
        .after_help(format!("What is timed: {timed}.\n\nExample:\n  {example}"))
}

pub(super) fn build(
    entry: &Entry,
    matches: &ArgMatches,
    arguments: Vec<String>,
    suite: Option<&ArgMatches>,
) -> Result<Step> {
    let options: StepOptions = read(matches)?;
    let transports = transports::of_step(&entry.about, matches, suite)?;
    let points =
        points(entry, matches, &options, &transports.iter().map(|(kind, _)| *kind).collect_vec())?;
    if points.iter().any(|spec| spec.variant.survey.is_some())
        && (options.precision.is_some() || options.max_time.is_some())
    {
        return Err(refused!(
            "{} takes a few samples of each link; set them with --reps and --messages, not --precision or --max-time",
            entry.about.name
        ));
    }
    if let Some(limit) = options
        .limit
        .iter()
        .find(|limit| !points.iter().any(|spec| limit.applies_to(spec.variant.measure())))
    {
        return Err(refused!(
            "the limit '{limit}' matches no result of {}; limit what it measures",
            entry.about.name
        ));
    }
    let verifies_all = options.verify == Verify::All;
    if verifies_all && points.iter().any(|spec| spec.variant.checks != Checks::Content) {
        return Err(refused!("{} carries no data to check; leave out --verify", entry.about.name));
    }
    Ok(Step {
        arguments,
        origin: None,
        about: entry.about,
        transports,
        points,
        sampling: Sampling {
            precision: options.precision.unwrap_or(DEFAULT_PRECISION),
            budget: if suite.is_some() { BUDGET_IN_SUITE } else { BUDGET },
            max_time: options.max_time,
        },
        limits: options.limit,
        counters: (!options.counters.is_empty())
            .then(|| Selection::parse(&options.counters))
            .transpose()?,
        flush_cache: options.flush_cache,
        verifies_all,
        has_default_sizes: matches.value_source("sizes") == Some(ValueSource::DefaultValue),
        is_optional: false,
    })
}

fn points(
    entry: &Entry,
    matches: &ArgMatches,
    options: &StepOptions,
    all_transports: &[&Kind],
) -> Result<Vec<Spec>> {
    let launched_ranks = Launcher::detect().map(|launcher| launcher.size);
    let (messages, reps) = (Counts::each(&options.messages), Counts::each(&options.reps));
    let mut points = vec![];
    for (index, &transport) in all_transports.iter().enumerate() {
        for variant in
            (entry.variants)(matches, &Context { transport, all_transports, launched_ranks })?
        {
            let sizes = variant.size.map_or_else(
                || options.sizes.iter().flat_map(|it| it.0.clone()).collect(),
                |size| vec![size],
            );
            for (&each, &samples, size) in iproduct!(&messages, &reps, sizes) {
                // The amount of work tells points apart only when it is swept.
                let variant = variant
                    .clone()
                    .param("verify", (options.verify == Verify::All).then_some("all"))
                    .param("messages", each.filter(|_| messages.len() > 1))
                    .param("reps", samples.filter(|_| reps.len() > 1));
                let [messages, reps] = [each, samples].map(|count| count.map(|count| count as u64));
                points.push(Spec { transport: index, variant, size, messages, reps });
                if points.len() > MAX_POINTS {
                    return Err(refused!(
                        "the options multiply to over {MAX_POINTS} points; shorten the lists, or split the run"
                    ));
                }
            }
        }
    }
    Ok(points)
}
