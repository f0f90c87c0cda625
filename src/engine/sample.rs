//! From the threads' laps to samples that are the same on every rank.

use itertools::Itertools;

use super::findings::Role;
use super::group::Group;
use super::pass::{Lap, Log};
use crate::pattern::{Headline, Part, Variant};
use crate::transport::Tally;
use crate::transport::clock;
use crate::{Result, failed};

/// One batch, over the whole group. Times are in seconds.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub headline: f64,
    /// The mean over the threads that keep time, per operation.
    pub mean: f64,
    /// From the common start to the last end, and to the end of the quickest flow.
    pub span: f64,
    pub quickest: f64,
    pub tally: Tally,
}

/// One batch of this rank.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(super) struct Own {
    /// Per message; none if the rank keeps no time or had no message.
    pub time: Option<f64>,
    pub messages: u64,
    pub seconds: f64,
}

/// What a pass gave.
pub(super) struct Samples {
    /// Where batches were not lined up, one that stands for them all.
    pub job: Vec<Sample>,
    pub own: Vec<Own>,
    /// For each batch, the seconds until each flow that this rank times had ended.
    pub flow_spans: Vec<Vec<f64>>,
    /// Of all ranks, timed or not.
    pub total: Tally,
    /// The seconds since the step started, by the rank that saw most.
    pub clock: f64,
}

/// Sums are exact in integers, and so the same on every rank.
const PICOS_PER_NANO: u128 = 1000;
/// What a time is taken from, so that the maximum finds the earliest.
const LATEST: u64 = i64::MAX as u64;

/// The threads' laps of one batch, in nanoseconds from its start.
#[derive(Default)]
struct Batch {
    span: u64,
    flow_ends: Vec<u64>,
    /// The picoseconds of an iteration, for each thread that keeps time.
    iterations: Vec<u64>,
    tally: Tally,
}

impl Batch {
    fn new(laps: &[&Lap], start: u64, role: &Role, count: u64) -> Self {
        let iteration =
            |lap: &&Lap| (u128::from(lap.busy) * PICOS_PER_NANO / u128::from(count)) as u64;
        Self {
            span: laps.iter().map(|lap| lap.end - start).max().unwrap_or(0),
            flow_ends: laps.iter().flat_map(|lap| &lap.flow_ends).map(|end| end - start).collect(),
            iterations: laps.iter().filter(|_| role.keeps_time).map(iteration).collect(),
            tally: laps.iter().map(|lap| lap.tally).sum(),
        }
    }

    /// This batch and the next as one.
    fn and(self, next: &Self) -> Self {
        let tally = [self.tally, next.tally].into_iter().sum();
        Self {
            span: self.span + next.span,
            flow_ends: vec![],
            iterations: next.iterations.clone(),
            tally,
        }
    }

    fn maxima(&self) -> [u64; 3] {
        let quickest = self.flow_ends.iter().min().map_or(0, |end| LATEST - end);
        [self.span, quickest, self.iterations.iter().copied().max().unwrap_or(0)]
    }

    fn sums(&self) -> Sums {
        sums([self.iterations.iter().sum(), self.iterations.len() as u64], self.tally)
    }
}

type Sums = [u64; 2 + Tally::WORDS];

fn sums(first: [u64; 2], tally: Tally) -> Sums {
    std::array::from_fn(|word| if word < 2 { first[word] } else { tally.words()[word - 2] })
}

/// Combines the threads' laps, then the ranks', for all batches at once. The step `started` then.
pub(super) fn reduce(
    Group { control, machine, .. }: &Group,
    variant: &Variant,
    role: &Role,
    logs: &[Log],
    count: u64,
    is_lined_up: bool,
    started: u64,
) -> Result<Samples> {
    let working = logs.iter().filter(|_| role.name != Part::IDLE);
    let laps = (0..logs[0].laps.len())
        .map(|batch| working.clone().map(|log| &log.laps[batch]).collect_vec())
        .collect_vec();
    let first_start = |laps: &Vec<&Lap>| laps.iter().map(|lap| LATEST - lap.start).max();
    let mut starts = laps.iter().map(|laps| first_start(laps).unwrap_or(0)).collect_vec();
    // Ranks that share CPUs may run one after the other, so they go by their machine's first start.
    if is_lined_up {
        machine.max(&mut starts);
    }
    let batch = |(laps, start): (&Vec<_>, u64)| Batch::new(laps, LATEST - start, role, count);
    let batches = laps.iter().zip(starts).map(batch).collect_vec();

    let as_one = [batches.iter().fold(Batch::default(), Batch::and)];
    let rows = if is_lined_up { &batches[..] } else { &as_one };
    let fault = logs.iter().find_map(|log| log.fault.clone());
    let last_maxima = [control.now() - started, fault.is_some().into(), 0];
    let mut maxima = rows.iter().map(Batch::maxima).chain([last_maxima]).collect_vec();
    let last_sums = sums([0; 2], logs.iter().map(|log| log.total).sum());
    let mut all_sums = rows.iter().map(Batch::sums).chain([last_sums]).collect_vec();
    control.max(maxima.as_flattened_mut());
    control.sum(all_sums.as_flattened_mut());
    let ([elapsed, has_fault, _], [_, _, total @ ..]) = (maxima[rows.len()], all_sums[rows.len()]);
    if has_fault > 0 {
        control.agree_here(fault.map_or(Ok(()), Err))?;
    }
    let total = balanced(Tally::of(total))?;

    let per_leg = |picos: u64, timers: u64| picos as f64 / 1e12 / (timers * variant.legs()) as f64;
    let sample = |([span, quickest, slowest], [picos, timers, tally @ ..]): ([u64; 3], Sums)| {
        if timers == 0 {
            return Err(failed!("no rank of the pattern keeps time"));
        }
        let [span, quickest] = [span, span.min(LATEST - quickest)].map(clock::seconds);
        let (tally, mean) = (Tally::of(tally), per_leg(picos, timers));
        let headline = match variant.headline {
            Headline::Latency { .. } => mean,
            Headline::SlowestRank => per_leg(slowest, 1),
            Headline::Rate => span / tally.sent as f64,
        };
        Ok(Sample { headline, mean, span, quickest, tally })
    };
    let own = |Batch { span, flow_ends, iterations, tally }: &Batch| {
        let (messages, nanos) = match role.timed_by {
            Some(_) => (tally.received, flow_ends.iter().max().unwrap_or(span)),
            None => (if tally.sent > 0 { tally.sent } else { tally.received }, span),
        };
        let seconds = clock::seconds(*nanos);
        let time = match variant.headline {
            Headline::Rate => seconds / messages as f64,
            _ => per_leg(iterations.iter().sum(), iterations.len() as u64),
        };
        Own { time: (!iterations.is_empty() && messages > 0).then_some(time), messages, seconds }
    };
    let mut own = batches.iter().map(own).collect_vec();
    // Each end has timed what arrived from the other, whose figure that is.
    if let Some(peer) = role.timed_by {
        own = control.exchange(&[peer], |_| own.clone()).remove(0);
    }
    let spans = |batch: &Batch| batch.flow_ends.iter().copied().map(clock::seconds).collect();
    Ok(Samples {
        job: maxima.into_iter().zip(all_sums).take(rows.len()).map(sample).try_collect()?,
        own,
        flow_spans: batches.iter().map(spans).collect(),
        total,
        clock: clock::seconds(elapsed),
    })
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
