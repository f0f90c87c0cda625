//! Measures one pairing after another, and keeps a figure for each link.

use itertools::Itertools;

use super::Bench;
use super::session::Session;
use super::track::{OwnSamples, Track};
use crate::Result;
use crate::record::{self, LinkOutcome, Outcome, figure, flag};
use crate::schedule::{Partner, suspects};
use crate::stats::{self, Series};
use crate::transport::mpi::Scope;

/// The fewest samples of each link, unless `--reps` says otherwise or they take `LONG_ENOUGH`.
const SAMPLES: u64 = 3;
const LONG_ENOUGH: f64 = 3.0;
const MOST_SAMPLES_IN_PASS: u64 = 512;

/// What has been found so far. Only rank 0 has the links.
#[derive(Default)]
struct Found {
    /// All links; for a bisection, those of the worst pairing.
    links: Vec<LinkOutcome>,
    /// A bisection's time per message in each pairing, and whether any had stalls.
    pairings: Vec<f64>,
    has_stalls: bool,
    worst_pairing: f64,
    /// The sum and the count of the links' bandwidths.
    bandwidths: (f64, usize),
}

/// One measurement of a pairing.
struct Pairing {
    /// The job's times per message, and its sustained one.
    headlines: Series,
    sustained: f64,
    /// The link on which this rank sends or starts round trips, if there is one.
    link: Option<LinkOutcome>,
}

/// Spends at least `seconds` on the whole survey.
pub(super) fn run(bench: &Bench, track: &mut Track, seconds: f64) -> Result<Vec<record::Suspect>> {
    let (site, variant) = (bench.site, &track.spec.variant);
    let Some(survey) = variant.survey else { return Ok(vec![]) };
    let is_matrix = track.spec.is_pairwise();
    let directions = if is_matrix && track.is_rate() { 2 } else { 1 };
    let (count, rounds) = survey.rounds(&site.world, site.seed)?;
    // A limit judges every link of a matrix, but of a bisection only the whole and the worst.
    let (watch, pairings) = (bench.step.watch(track.spec), (count * directions) as f64);
    let watch =
        if is_matrix { watch.max(seconds / pairings) } else { watch.max(seconds) / pairings };
    let (mut found, mut published) = (Found::default(), None);
    for (number, round) in rounds.enumerate() {
        let measured = crate::options::name_of(&variant.measure());
        bench.progress(|| format!("{measured}, round {} of {count}", number + 1));
        let partner = Partner::among(round, site.world.rank);
        for is_reversed in (0..directions).map(|direction| direction == 1) {
            let partner = partner.map(|it| Partner { leads: it.leads != is_reversed, ..it });
            let pairing = measure_until_sure(track, partner, watch)?;
            let links = site.control.gather(Scope::Job, &Wire::of(pairing.link));
            found
                .add(links.into_iter().flatten().map(Wire::link), (!is_matrix).then_some(&pairing));
        }
        // Rank 0 copies all links each time, so a large survey reports less and less often.
        let now = bench.clock.get();
        if published.is_none_or(|then: f64| now - then > (now / 20.0).max(1.0)) {
            published = Some(now);
            publish(track, &found)?;
        }
    }
    let suspects = if is_matrix { inquire(track, &mut found.links, watch)? } else { vec![] };
    publish(track, &found).map(|()| suspects)
}

/// A link with all its fields, which the record's form leaves out where they are absent.
#[derive(serde::Serialize, serde::Deserialize)]
struct Wire([usize; 2], [f64; 2], [Option<f64>; 3], Option<u32>);

impl Wire {
    fn of(link: Option<LinkOutcome>) -> Option<Self> {
        let it = link?;
        let rates = [it.best_time, it.sustained_messages_per_second, it.sustained_bytes_per_second];
        Some(Self([it.from, it.to], [it.time, it.bytes_per_second], rates, it.window))
    }

    fn link(self) -> LinkOutcome {
        let Self([from, to], [time, bytes_per_second], [best_time, messages, bytes], window) = self;
        LinkOutcome {
            from,
            to,
            time,
            bytes_per_second,
            best_time,
            sustained_messages_per_second: messages,
            sustained_bytes_per_second: bytes,
            window,
        }
    }
}

/// Measures a pairing, and once more if a link misses a limit. That link takes the second figure.
fn measure_until_sure(track: &mut Track, partner: Option<Partner>, watch: f64) -> Result<Pairing> {
    let (step, measure_) = (track.bench.step, track.spec.variant.measure());
    let first = measure(track, partner, watch, true)?;
    let limits = step.limits.iter().filter(|limit| limit.applies_to(measure_));
    let misses = first.link.is_some_and(|link| limits.clone().any(|it| !it.admits_link(&link)));
    if step.limits.is_empty() || !track.bench.site.control.any(misses, || ()) {
        return Ok(first);
    }
    let second = measure(track, partner, watch.max(step.watch(track.spec)), false)?;
    Ok(if misses || !track.spec.is_pairwise() { second } else { first })
}

/// Verifies, calibrates and times one pairing for `watch` seconds or more, and verifies it again.
/// Unless it `counts`, its messages are untimed ones in the record.
fn measure(
    track: &mut Track,
    partner: Option<Partner>,
    watch: f64,
    counts: bool,
) -> Result<Pairing> {
    let before = (track.timed, track.timed_seconds, track.own.clone());
    track.partner = partner;
    track.verify_first()?;
    track.choose_window()?;
    let pairing = track.visit(track.timed_visit(), |track, session| {
        track.choose_batch(session)?;
        sample(track, session, watch)
    })?;
    track.verify_briefly(0.0)?;
    if !counts {
        (track.timed, track.timed_seconds, track.own) = before;
    }
    Ok(pairing)
}

fn sample(track: &mut Track, session: &mut Session, watch: f64) -> Result<Pairing> {
    let (mut headlines, mut own) = (Series::new(1024), OwnSamples::new(1024));
    let (mut messages, mut seconds, mut taken) = (0, 0.0, 0);
    let each = track.pace.step_seconds * track.pace.batch as f64;
    let fewest = SAMPLES.min((LONG_ENOUGH / each).ceil() as u64);
    let is_idle = track.is_idle_in_survey();
    let wanted = track.spec.reps.unwrap_or(if is_idle {
        1
    } else {
        fewest.max((watch / each).ceil() as u64)
    });
    while track.for_any_pair(taken < wanted) {
        let count = wanted.saturating_sub(taken).min(MOST_SAMPLES_IN_PASS);
        let samples = track.sample(session, count as usize, f64::INFINITY)?;
        taken += samples.own.len() as u64;
        for sample in &samples.job {
            headlines.push(sample.headline);
            (messages, seconds) = (messages + sample.tally.sent, seconds + sample.span);
        }
        own.extend(&samples.own);
        // A rank's rate is that of what it sends, or a slow partner's would be held against it.
        if !track.is_rate() || is_sender(track, session) {
            track.own.extend(&samples.own);
        }
    }
    let (bytes, is_rate) = (track.bytes_per_message(), track.is_rate());
    let sustained = own.sustained().filter(|_| is_rate);
    let ends = track.partner.filter(|_| is_sender(track, session));
    let link = ends.zip(own.times.summary()).map(|(partner, time)| LinkOutcome {
        from: track.bench.site.world.rank,
        to: partner.rank,
        time: time.median,
        bytes_per_second: bytes / time.median,
        best_time: is_rate.then_some(time.min),
        sustained_messages_per_second: sustained,
        sustained_bytes_per_second: sustained.map(|rate| rate * bytes),
        window: is_rate.then_some(track.used_window() as u32),
    });
    Ok(Pairing { headlines, sustained: seconds / messages as f64, link })
}

fn is_sender(track: &Track, session: &Session) -> bool {
    track.partner.is_some_and(|partner| partner.leads) || session.role.timed_by.is_some()
}

impl Found {
    fn add(&mut self, links: impl Iterator<Item = LinkOutcome>, pairing: Option<&Pairing>) {
        let links = links.collect_vec();
        self.bandwidths.0 +=
            links.iter().filter_map(|link| link.sustained_bytes_per_second).sum::<f64>();
        self.bandwidths.1 += links.len();
        let Some(pairing) = pairing else { return self.links.extend(links) };
        let median = pairing.headlines.summary().map_or(0.0, |time| time.median);
        self.pairings.push(median);
        self.has_stalls |= stats::has_stalls(pairing.sustained, median);
        if pairing.sustained > self.worst_pairing {
            (self.worst_pairing, self.links) = (pairing.sustained, links);
        }
    }
}

/// Rank 0 judges the links, and calls out each one that it wants measured on its own.
fn inquire(
    track: &mut Track,
    links: &mut [LinkOutcome],
    watch: f64,
) -> Result<Vec<record::Suspect>> {
    let (site, measure_) = (track.bench.site, track.spec.variant.measure());
    let control = site.control;
    let mut alone = |pair: [usize; 2]| {
        track.bench.progress(|| "measuring suspects again".into());
        let link = measure(track, Partner::among([pair], site.world.rank), watch, false)?.link;
        let link = control.broadcast(pair[0], || Wire::of(link)).map(Wire::link);
        link.ok_or_else(|| crate::failed!("the rank that leads a pair keeps no time"))
    };
    let Some(journal) = &site.journal else {
        while let Some(pair) = control.broadcast(0, || None) {
            alone(pair)?;
        }
        return Ok(vec![]);
    };
    let ranks = journal.read(|record| record.ranks.clone());
    let suspects = suspects::judge(links, &ranks, measure_, |from, to| {
        control.broadcast(0, || Some([from, to]));
        alone([from, to])
    })?;
    control.broadcast(0, || None::<[usize; 2]>);
    Ok(suspects)
}

fn publish(track: &mut Track, found: &Found) -> Result<()> {
    let is_matrix = track.spec.is_pairwise();
    let times = match is_matrix {
        true => found.links.iter().map(|link| link.time).collect(),
        false => found.pairings.clone(),
    };
    let mut series = Series::new(times.len());
    series.extend(times);
    if track.role.name != crate::pattern::Part::IDLE {
        track.role =
            super::reduce::Role { name: "member".into(), keeps_time: true, ..Default::default() };
    }
    track.publish(series.summary(), |outcome| {
        outcome.samples = series.count();
        describe_links(outcome, found, is_matrix);
    })
}

fn describe_links(outcome: &mut Outcome, found: &Found, is_matrix: bool) {
    let links = found.links.iter();
    outcome.links = links.clone().copied().sorted_unstable_by_key(|it| (it.from, it.to)).collect();
    // A rank's time here mixes its partners', so it singles nobody out, and shows no stalls.
    outcome.slowest_rank = None;
    outcome.flags.retain(|word| word != flag::STALLS);
    if found.has_stalls || links.clone().any(|it| stats::has_stalls(it.judged_time(), it.time)) {
        outcome.flags.insert(0, flag::STALLS.into());
    }
    let windows = links.clone().filter_map(|link| link.window).sorted_unstable().collect_vec();
    outcome.resolved.extend(windows.get(windows.len() / 2).map(|&it| ("window".into(), it.into())));
    if is_matrix {
        let median = |of: fn(&LinkOutcome) -> Option<f64>| {
            stats::median(&links.clone().filter_map(of).collect_vec())
        };
        outcome.sustained_messages_per_second = median(|link| link.sustained_messages_per_second);
        outcome.sustained_bytes_per_second = median(|link| link.sustained_bytes_per_second);
    } else {
        let (sum, count) = found.bandwidths;
        outcome.figures.insert(figure::PAIR_BYTES_PER_SECOND.into(), sum / count as f64);
    }
}
