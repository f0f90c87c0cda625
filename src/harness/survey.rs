//! Measures one pairing after another, and keeps a figure for each link.

use itertools::Itertools;

use super::Bench;
use super::calibrate::LONG;
use super::crew::Pass;
use super::reduce::{Findings, Role};
use super::session::Session;
use super::track::Track;
use crate::pattern::Visit;
use crate::record::{LinkOutcome, Measure, figure};
use crate::schedule::{Partner, Survey, suspects};
use crate::stats::{self, Series};
use crate::transport::mpi::Scope;
use crate::{Result, record};

/// Samples of each link, unless `--reps` says otherwise. Their median is its figure.
const SAMPLES: u64 = 3;

/// What rank 0 has found so far.
#[derive(Default)]
struct Found {
    /// All links; for a bisection, those of the worst pairing.
    links: Vec<LinkOutcome>,
    worst_pairing: f64,
    /// The sum and the count of the pairs' bandwidths.
    bandwidths: (f64, usize),
}

pub(super) fn run(bench: &Bench, track: &mut Track) -> Result<Vec<record::Suspect>> {
    let (site, variant) = (bench.site, &track.spec.variant);
    let Some(survey) = variant.survey else { return Ok(vec![]) };
    let is_matrix = matches!(survey, Survey::AllPairs { .. });
    let directions = if is_matrix && variant.measure() == Measure::Rate { 2 } else { 1 };
    let (count, rounds) = survey.rounds(&site.world, site.seed)?;
    let (mut found, mut published) = (Found::default(), None);
    for (number, round) in rounds.enumerate() {
        bench.progress(|| {
            format!(
                "{}, round {} of {count}",
                crate::options::name_of(&variant.measure()),
                number + 1
            )
        });
        let partner = Partner::among(round, site.world.rank);
        for is_reversed in (0..directions).map(|direction| direction == 1) {
            let partner = partner.map(|it| Partner { leads: it.leads != is_reversed, ..it });
            let (pairing, links) = measure(track, partner)?;
            found.add(links, (!is_matrix).then_some(pairing));
            if !is_matrix {
                track.headlines.push(pairing);
            }
        }
        // Rank 0 copies all links each time, so a large survey reports less and less often.
        let now = bench.clock.get();
        if published.is_none_or(|then: f64| now - then > (now / 20.0).max(1.0)) {
            published = Some(now);
            publish(track, &found, is_matrix)?;
        }
    }
    let suspects = if is_matrix { inquire(track, &mut found.links)? } else { vec![] };
    publish(track, &found, is_matrix).map(|()| suspects)
}

/// Verifies one pairing, then times it in `work`. The window and the batch were chosen on other
/// links, so a pair cuts them down if its own would make a sample long.
fn visit<T>(
    track: &mut Track,
    partner: Option<Partner>,
    work: impl FnOnce(&mut Track, &mut Session) -> Result<T>,
) -> Result<T> {
    if track.batch == 0 {
        track.choose_window(partner)?;
        track.visit(track.timed_visit(partner), |track, session| track.choose_batch(session))?;
    }
    let (spec, control, chosen) =
        (track.spec, track.bench.site.control, (track.window, track.batch, track.warm_up));
    let window = spec.variant.window.unwrap_or(track.window.min(2));
    let checked = track.verify(Visit { window, ..track.timed_visit(partner) })?;
    let step = match (spec.variant.survey, partner) {
        // A bisection's pairs must all do the same work.
        (Some(Survey::AllPairs { .. }), Some(Partner { rank, .. })) => {
            let own = checked.own.unwrap_or(0.0) * spec.variant.legs() as f64;
            own.max(control.exchange(&[rank], |_| own)[0])
        }
        _ => checked.span,
    };
    let fitting = ((LONG / 2.0 / step) as u64).max(1);
    if spec.variant.window.is_none() {
        track.window = track.window.min(fitting as usize);
    }
    if spec.messages.is_none() {
        track.batch = track.batch.min(fitting.next_multiple_of(track.window as u64));
    }
    (track.warm_up, track.step_seconds) = (track.warm_up.min(fitting.div_ceil(4)), checked.span);
    let result = track.visit(track.timed_visit(partner), work);
    (track.window, track.batch, track.warm_up) = chosen;
    result
}

/// Gives a pairing's headline and, at rank 0, its links.
fn measure(track: &mut Track, partner: Option<Partner>) -> Result<(f64, Vec<LinkOutcome>)> {
    let (mut headlines, mut own) = (Series::new(1024), Series::new(1024));
    visit(track, partner, |track, session| {
        let wanted = track.spec.reps.unwrap_or(SAMPLES);
        while headlines.count() < wanted {
            let samples = track.sample(session, (wanted - headlines.count()).min(256) as usize)?;
            headlines.extend(samples.iter().map(|sample| sample.headline));
            own.extend(samples.iter().filter_map(|sample| sample.own));
        }
        Ok(())
    })?;
    let link = partner.filter(|partner| partner.leads).zip(own.summary()).map(|(partner, time)| {
        LinkOutcome {
            from: track.bench.site.world.rank,
            to: partner.rank,
            time: time.median,
            bytes_per_second: track.bytes_per_message() / time.median,
        }
    });
    let links = track.bench.site.control.gather(Scope::Job, &link).into_iter().flatten().collect();
    Ok((headlines.summary().map_or(0.0, |time| time.median), links))
}

impl Found {
    fn add(&mut self, links: Vec<LinkOutcome>, pairing: Option<f64>) {
        self.bandwidths.0 += links.iter().map(|link| link.bytes_per_second).sum::<f64>();
        self.bandwidths.1 += links.len();
        match pairing {
            None => self.links.extend(links),
            Some(time) if time > self.worst_pairing => {
                (self.worst_pairing, self.links) = (time, links)
            }
            Some(_) => {}
        }
    }
}

/// Rank 0 judges the links, and calls out each one that it wants measured on its own.
fn inquire(track: &mut Track, links: &mut [LinkOutcome]) -> Result<Vec<record::Suspect>> {
    let (site, measure) = (track.bench.site, track.spec.variant.measure());
    let control = site.control;
    let mut alone = |pair: [usize; 2]| {
        track.bench.progress(|| "measuring suspects again".into());
        let partner = Partner::among([pair], site.world.rank);
        let times = visit(track, partner, |track, session| {
            let pass =
                Pass { warm_up: track.warm_up, ..Pass::untimed(track.batch, SAMPLES as usize) };
            session.pass(pass, &mut Findings::default())
        })?;
        Ok(stats::median(&times.iter().map(|sample| sample.headline).collect_vec()).unwrap_or(0.0))
    };
    let Some(journal) = &site.journal else {
        while let Some(pair) = control.broadcast(0, || None) {
            alone(pair)?;
        }
        return Ok(vec![]);
    };
    let ranks = journal.read(|record| record.ranks.clone());
    let suspects = suspects::judge(links, &ranks, measure, |from, to| {
        control.broadcast(0, || Some([from, to]));
        alone([from, to])
    })?;
    control.broadcast(0, || None::<[usize; 2]>);
    Ok(suspects)
}

fn publish(track: &mut Track, found: &Found, is_matrix: bool) -> Result<()> {
    if is_matrix {
        track.headlines = Series::new(found.links.len());
        track.headlines.extend(found.links.iter().map(|link| link.time));
    }
    if track.role.name != crate::pattern::Part::IDLE {
        track.role = Role { name: "member".into(), keeps_time: true, ..Role::default() };
    }
    track.publish(|outcome| {
        outcome.links = found
            .links
            .iter()
            .copied()
            .sorted_unstable_by_key(|link| (link.from, link.to))
            .collect();
        // A rank's time here mixes its partners', so it singles nobody out.
        outcome.slowest_rank = None;
        if !is_matrix {
            let (sum, count) = found.bandwidths;
            outcome.figures.insert(figure::PAIR_BYTES_PER_SECOND.into(), sum / count as f64);
        }
    })
}
