//! A pattern's command, and the step that its options make. Plans come through here too.

use std::time::Duration;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, ValueEnum};
use itertools::{Itertools, iproduct};

use super::conditions::Conditions;
use super::transports::{self, Given};
use crate::engine::{Sampling, Spec, Step};
use crate::host::counters::Selection;
use crate::host::launcher::Launcher;
use crate::memory::Backing;
use crate::options::{self, Counts, MAX_POINTS, Sizes};
use crate::pattern::{About, Checks, Context, Entry, Registry};
use crate::record::Links;
use crate::report::limits::Limit;
use crate::report::words::read;
use crate::transport::Kind;
use crate::{Error, Result, refused};

const DEFAULT_PRECISION: f64 = 0.02;
/// The seconds that the points of a pattern share, and those of one step of a suite.
const BUDGET: f64 = 0.6;
const BUDGET_IN_SUITE: f64 = 0.4;
/// Those of a sweep of latencies, whose samples vary less than a rate's.
const LATENCY_BUDGET: f64 = 0.2;
const LATENCY_BUDGET_IN_SUITE: f64 = 0.1;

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
    /// Run on this many of the job's first ranks, while the others sleep [default: all]
    #[arg(long, value_name = "COUNTS")]
    ranks: Option<Counts>,
    /// Fixed work: this many messages, round trips or operations per sender thread in a sample
    #[arg(long, value_name = "COUNTS")]
    messages: Option<Counts<1, { 1 << 40 }>>,
    /// Fixed work: this many timed samples
    #[arg(long, value_name = "COUNTS", conflicts_with = "max_time")]
    reps: Option<Counts<1, { 1 << 32 }>>,
    /// How narrow the interval should be on each side of the median [default: 2%]
    #[arg(long, value_name = "PERCENT", value_parser = options::percent)]
    precision: Option<f64>,
    /// The time for each point [default: for the whole sweep, 0.2 s of latencies or 0.6 s of rates;
    /// more on a slow link]
    #[arg(long, value_name = "TIME", value_parser = options::duration)]
    max_time: Option<Duration>,
    /// Check messages between rounds and what the samples leave behind, or all, which slows them
    #[arg(long, default_value = "rounds")]
    verify: Verify,
    /// Evict the last-level cache before each sample
    #[arg(long)]
    flush_cache: bool,
    /// Take all buffers from reserved huge pages, of 2M unless 1G is given
    #[arg(long, value_name = "SIZE", num_args = 0..=1, default_missing_value = "2M", value_parser = options::huge_page)]
    huge_pages: Option<usize>,
    /// Perf events to count in the timed samples, or the presets memory, ddio and pcie
    #[arg(long, value_name = "EVENT,...")]
    counters: Vec<String>,
    /// Exit with 3 unless this holds for every pair, as in 'latency < 2 us'; may be repeated
    #[arg(long)]
    limit: Vec<Limit>,
}

pub(super) fn command(registry: &Registry, entry: &Entry) -> Command {
    let About { name, timed, example, sizes, .. } = entry.about;
    let command = StepOptions::augment_args((entry.options)(Command::new(name)));
    let command = Conditions::augment_args(command);
    transports::with_options_of(command, transports::carriers(registry, &entry.about))
        .mut_arg("sizes", |arg| arg.default_value(sizes))
        .long_about(None)
        .after_help(format!("What is timed: {timed}.\n\nExample:\n  {example}"))
}

pub(super) fn build(
    registry: &Registry,
    entry: &Entry,
    matches: &ArgMatches,
    arguments: Vec<String>,
    suite: Option<&ArgMatches>,
) -> Result<Step> {
    let options: StepOptions = read(matches)?;
    let given = Given { about: &entry.about, own: matches, suite };
    let kinds = given.kinds(registry)?;
    let (own, of_suite): (Conditions, _) =
        (read(matches)?, suite.map(read).transpose()?.unwrap_or_default());
    let points = points(
        registry,
        entry,
        given,
        &options,
        &own.clone().or(Conditions::clone(&of_suite), false),
        &kinds,
    )?;
    given.refuse_unused(registry, &kinds, points.iter().map(|spec| &spec.settings))?;
    let sets_work = options.precision.is_some()
        || options.max_time.is_some()
        || options.flush_cache
        || points.iter().any(|it| it.messages.or(it.reps).is_some());
    let mut drivers = points.iter().filter_map(|it| it.variant.driver.as_ref());
    let (usual, has_sweep) = (
        drivers.clone().find_map(|it| it.duration()),
        drivers.clone().all(|it| it.duration().is_some()),
    );
    let period = own.or(of_suite, has_sweep && !sets_work).period(usual)?;
    if period.is_some() && !has_sweep {
        return Err(refused!(
            "{} has no sweep to run for a set time; leave out --duration, or use soak",
            entry.about.name
        ));
    }
    if sets_work && (period.is_some() || drivers.any(|it| it.links() == Links::Hosts)) {
        let cause = match period {
            Some(_) if usual.is_none() => "--duration runs without a pause".into(),
            _ => format!("{} times its flows itself", entry.about.name),
        };
        return Err(refused!(
            "{cause}; leave out --messages, --reps, --precision, --max-time and --flush-cache"
        ));
    }
    if points.iter().any(|spec| spec.variant.driver.is_some())
        && (options.precision.is_some() || options.max_time.is_some())
    {
        return Err(refused!(
            "{} takes a few samples of each link; set them with --reps and --messages, not --precision or --max-time",
            entry.about.name
        ));
    }
    let verifies_all = options.verify == Verify::All;
    if verifies_all && points.iter().any(|spec| spec.variant.checks != Checks::Content) {
        return Err(refused!("{} carries no data to check; leave out --verify", entry.about.name));
    }
    let budget = match (points.iter().all(Spec::can_have_tail), suite) {
        (true, Some(_)) => LATENCY_BUDGET_IN_SUITE,
        (true, None) => LATENCY_BUDGET,
        (false, Some(_)) => BUDGET_IN_SUITE,
        (false, None) => BUDGET,
    };
    let step = Step {
        arguments,
        origin: None,
        about: entry.about,
        transports: kinds.iter().map(|&kind| (kind, given.first_values(kind))).collect(),
        points,
        sampling: Sampling {
            precision: options.precision.unwrap_or(DEFAULT_PRECISION),
            budget,
            max_time: options.max_time,
        },
        period,
        limits: options.limit,
        counters: (!options.counters.is_empty())
            .then(|| Selection::parse(&options.counters))
            .transpose()?,
        flush_cache: options.flush_cache,
        verifies_all,
        has_default_sizes: matches.value_source("sizes") == Some(ValueSource::DefaultValue),
        is_optional: false,
    };
    let outcomes = step.points.iter().map(|spec| step.outcome(spec)).collect_vec();
    step.limits.iter().try_for_each(|limit| limit.admit(&outcomes))?;
    Ok(step)
}

fn points(
    registry: &Registry,
    entry: &Entry,
    given: Given,
    options: &StepOptions,
    conditions: &Conditions,
    kinds: &[&Kind],
) -> Result<Vec<Spec>> {
    let launched_ranks = Launcher::detect().map(|launcher| launcher.size);
    let (messages, reps) = (Counts::each(&options.messages), Counts::each(&options.reps));
    let (ranks, mut points) = (Counts::each(&options.ranks), vec![]);
    for (index, &transport) in kinds.iter().enumerate() {
        let context = Context { transport, launched_ranks };
        let (mut variants, loads) =
            ((entry.variants)(given.own, &context)?, conditions.loads(registry, &context)?);
        if !loads.is_empty() {
            let loaded = iproduct!(loads, &variants)
                .map(|((name, load), it)| it.clone().beside(&name, load));
            variants = loaded.collect();
        }
        for (variant, settings) in variants.iter().flat_map(|it| given.multiply(transport, it)) {
            let sizes = variant.size.map_or_else(
                || options.sizes.iter().flat_map(|it| it.0.clone()).collect(),
                |size| vec![size],
            );
            for (&first, &each, &samples, size) in iproduct!(&ranks, &messages, &reps, sizes) {
                // The amount of work tells points apart only when it is swept.
                let variant = first
                    .map_or(variant.clone(), |ranks| variant.clone().on_first(ranks))
                    .param("verify", (options.verify == Verify::All).then_some("all"))
                    .bytes("huge_pages", options.huge_pages)
                    .param("messages", each.filter(|_| messages.len() > 1))
                    .param("reps", samples.filter(|_| reps.len() > 1));
                let [messages, reps] = [each, samples].map(|count| count.map(|count| count as u64));
                let settings = settings.clone();
                let backing = options.huge_pages.map_or(Backing::Heap, Backing::Huge);
                points.push(Spec {
                    transport: index,
                    variant,
                    settings,
                    backing,
                    size,
                    messages,
                    reps,
                });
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

pub(super) fn unknown_pattern(name: &str, known: impl IntoIterator<Item = String>) -> Error {
    let likeness = |known: &String| strsim::jaro_winkler(name, known);
    let nearest =
        known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
    refused!(
        "there is no pattern '{name}'; the nearest is '{nearest}', and `rankbench list` shows all"
    )
}
