//! From the threads' laps to samples that are the same on every rank.

use itertools::Itertools;

use super::crew::{Lap, Log, Pass};
use super::reduce::Role;
use super::{Bench, Spec};
use crate::host::clock;
use crate::pattern::{Headline, Part};
use crate::transport::Tally;
use crate::transport::mpi::Scope;
use crate::{Error, Result, failed};

/// One batch, over the whole job. Times are in seconds.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub headline: f64,
    /// The mean over the threads that keep time, per operation.
    pub mean: f64,
    /// From the common start to the last end.
    pub span: f64,
    pub tally: Tally,
    /// This rank's own, per message; none if it keeps no time or had no message.
    pub own: Option<f64>,
    pub own_messages: u64,
}

/// A batch as it is reduced. By maximum: the span, the slowest thread's time per step, and the
/// clock. By sum: the timekeepers' times per step, their count, and the tally.
type Words = ([u64; 3], [u64; 2 + Tally::WORDS]);

/// Sums are exact in integers, and so the same on every rank.
const PICOS_PER_NANO: u64 = 1000;

/// Combines the threads' laps, then the ranks', for all batches at once.
pub(super) fn reduce(
    bench: &Bench,
    spec: &Spec,
    role: &Role,
    logs: &[Log],
    pass: Pass,
) -> Result<Vec<Sample>> {
    let (control, variant) = (bench.site.control, &spec.variant);
    let batches = (0..logs[0].laps.len())
        .map(|batch| logs.iter().map(|log| log.laps[batch]).collect_vec())
        .collect_vec();
    let is_working = role.name != Part::IDLE;
    // Ranks that share CPUs may run one after the other, so they go by their machine's first start.
    const LATEST: u64 = i64::MAX as u64;
    let first_start = |laps: &Vec<Lap>| {
        laps.iter().filter(|_| is_working).map(|lap| LATEST - lap.start).max().unwrap_or(0)
    };
    let mut starts = batches.iter().map(first_start).collect_vec();
    control.max(Scope::Machine, &mut starts);

    let (mut maxima, mut sums) = (vec![], vec![]);
    for (laps, start) in batches.iter().zip(starts) {
        let end = laps.iter().filter(|_| is_working).map(|lap| lap.end).max().unwrap_or(0);
        let timers = laps.iter().filter(|_| role.keeps_time);
        let picos = timers
            .map(|lap| {
                (u128::from(lap.busy) * u128::from(PICOS_PER_NANO) / u128::from(pass.count)) as u64
            })
            .collect_vec();
        let tally = laps.iter().fold(Tally::default(), |mut sum, lap| {
            sum += lap.tally;
            sum
        });
        maxima.push([
            end.saturating_sub(LATEST - start),
            picos.iter().copied().max().unwrap_or(0),
            bench.elapsed(),
        ]);
        let [a, b, c, d, e] = tally.words();
        sums.push([picos.iter().sum(), picos.len() as u64, a, b, c, d, e]);
    }
    let own = maxima.iter().copied().zip(sums.iter().copied()).collect_vec();
    control.max(Scope::Job, maxima.as_flattened_mut());
    control.sum(Scope::Job, sums.as_flattened_mut());
    bench.clock.set(maxima.last().map_or(0.0, |&[.., elapsed]| clock::seconds(elapsed)));

    let per_leg = |picos: u64, timers: u64| picos as f64 / 1e12 / (timers * variant.legs()) as f64;
    let sample = |(all, own): (Words, Words)| {
        let ([span, slowest, _], [picos, timers, tally @ ..]) = all;
        let ([own_span, ..], [own_picos, own_timers, own_tally @ ..]) = own;
        let (tally, own_tally, span) =
            (balanced(Tally::of(tally))?, Tally::of(own_tally), clock::seconds(span));
        if timers == 0 {
            return Err(failed!("no rank of the pattern keeps time"));
        }
        let own_messages = if own_tally.sent > 0 { own_tally.sent } else { own_tally.received };
        let (mean, own_mean) = (per_leg(picos, timers), per_leg(own_picos, own_timers));
        let (headline, own) = match variant.headline {
            Headline::Latency { .. } => (mean, own_mean),
            Headline::SlowestRank => (per_leg(slowest, 1), own_mean),
            Headline::Rate => {
                (span / tally.sent as f64, clock::seconds(own_span) / own_messages as f64)
            }
        };
        let own = (own_timers > 0 && own_messages > 0).then_some(own);
        Ok(Sample { headline, mean, span, tally, own, own_messages })
    };
    let samples = maxima.into_iter().zip(sums).zip(own).map(sample).collect::<Result<_>>();
    samples.map_err(|error: Error| error.at(bench.step.outcome(spec).label()))
}

/// Every pass, timed or not, must have received what it sent.
fn balanced(tally: Tally) -> Result<Tally> {
    let Tally { sent, sent_bytes, received, received_bytes, .. } = tally;
    if sent == 0 {
        return Err(failed!("the pattern sent no message"));
    }
    if (sent, sent_bytes) != (received, received_bytes) {
        return Err(failed!(
            "verification failed: {sent} messages of {sent_bytes} bytes in all were sent, but \
             {received} of {received_bytes} bytes were received"
        ));
    }
    Ok(tally)
}
