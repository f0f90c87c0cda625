//! From each rank's summary to a point's figures, at rank 0. Pure; no raw sample comes here.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::host::counters::{self, Reading};
use crate::kernel::Details;
use crate::pattern::Part;
use crate::record::{Counter, Outcome, RankOutcome, Time, figure, flag};
use crate::stats::{self, TailCounts};

/// A rank's part, as far as the record tells of it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Role {
    pub name: String,
    pub peers: Vec<usize>,
    pub keeps_time: bool,
    pub competes: bool,
}

/// What passes find besides samples. Those of threads, ranks and visits add up.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Findings {
    pub readings: Vec<Reading>,
    tail: TailCounts,
    phase_nanos: [u64; 4],
    phase_messages: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct RankReport {
    pub role: Role,
    pub messages: u64,
    pub time: Option<Time>,
    pub findings: Findings,
}

impl Findings {
    pub fn add_details(&mut self, details: &Details, messages: u64) {
        self.merge(match *details {
            Details::Steps(ref steps) => Self { tail: steps.counts(), ..Self::default() },
            Details::Phases(phase_nanos) => {
                Self { phase_nanos, phase_messages: messages, ..Self::default() }
            }
        });
    }

    fn merge(&mut self, other: Self) {
        counters::merge(&mut self.readings, other.readings);
        self.tail.merge(other.tail);
        self.phase_nanos.iter_mut().zip(other.phase_nanos).for_each(|(sum, nanos)| *sum += nanos);
        self.phase_messages += other.phase_messages;
    }

    /// Adds the tail, the phases and the counters to a point whose samples took `seconds`.
    pub fn describe(&self, outcome: &mut Outcome, legs: u64, seconds: f64) {
        outcome.tail = self.tail.summary(legs);
        if self.phase_messages > 0 {
            let each =
                self.phase_nanos.map(|nanos| nanos as f64 / 1e9 / self.phase_messages as f64);
            outcome.figures.extend(figure::PHASES.map(String::from).into_iter().zip(each));
        }
        let counter = |reading: &Reading| {
            let total = reading.total.as_ref().ok().copied();
            Counter {
                name: reading.name.clone(),
                unit: reading.unit.clone(),
                total,
                per_message: total.map(|total| total / outcome.messages as f64),
                per_second: total.map(|total| total / seconds),
                unavailable: reading.total.clone().err(),
            }
        };
        outcome.counters = self.readings.iter().map(counter).collect();
    }
}

/// Fills in `per_rank`, the slowest rank, the shares, and whether ranks that talk share a host.
pub(super) fn ranks(
    outcome: &mut Outcome,
    reports: Vec<RankReport>,
    hosts: &[u32],
    findings: &mut Findings,
) {
    let medians = |keep: fn(&Role) -> bool| {
        let kept = reports.iter().enumerate().filter(move |(_, report)| keep(&report.role));
        kept.filter_map(|(rank, report)| Some((rank, report.time?.median))).collect_vec()
    };
    // Where ranks compete, the one that they compete for has all their messages, and is no rival.
    let rivals = medians(|role| role.competes);
    let compared = if rivals.is_empty() { medians(|_| true) } else { rivals.clone() };
    outcome.slowest_rank = compared
        .iter()
        .filter(|_| compared.len() > 1)
        .max_by(|a, b| a.1.total_cmp(&b.1))
        .map(|it| it.0);
    let rates = rivals.iter().map(|(_, median)| 1.0 / median).collect_vec();
    let all_rates: f64 = rates.iter().sum();
    if !rates.is_empty() {
        outcome.figures.insert(figure::FAIRNESS.into(), stats::fairness(&rates));
    }

    let active = reports.iter().positions(|report| report.role.name != Part::IDLE).collect_vec();
    let shares_host = match reports.iter().all(|report| report.role.peers.is_empty()) {
        true => !active.iter().map(|&rank| hosts[rank]).all_unique(),
        false => active
            .iter()
            .any(|&rank| reports[rank].role.peers.iter().any(|&peer| hosts[peer] == hosts[rank])),
    };
    outcome.flags.extend(shares_host.then(|| flag::SAME_HOST.into()));

    let times = reports.iter().map(|report| report.time).collect_vec();
    let entry =
        |(rank, RankReport { role, messages, time, findings: own }): (usize, RankReport)| {
            findings.merge(own);
            let share = time.filter(|_| role.competes).map(|time| 1.0 / time.median / all_rates);
            // A conversation has one time, which the rank that starts it keeps.
            let time = match role.peers[..] {
                [peer] if !role.keeps_time && messages > 0 => times[peer],
                _ => time,
            };
            RankOutcome { rank, role: role.name, peers: role.peers, messages, time, share }
        };
    outcome.per_rank = reports.into_iter().enumerate().map(entry).collect();
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(peers: Vec<usize>, median: f64, competes: bool) -> RankReport {
        let mut steps = stats::Recorder::default();
        (1..=100).for_each(|nanos| steps.record(nanos * 10));
        let mut findings = Findings::default();
        findings.add_details(&Details::Steps(steps), 100);
        let time = Some(Time { median, ..Time::default() });
        RankReport {
            role: Role { name: "sender".into(), peers, keeps_time: true, competes },
            messages: 1,
            time,
            findings,
        }
    }

    #[test]
    fn shares_are_among_the_competitors() {
        let reports = vec![
            report(vec![1, 2], 0.5, false),
            report(vec![0], 1.0, true),
            report(vec![0], 3.0, true),
        ];
        let mut outcome = Outcome::default();
        ranks(&mut outcome, reports, &[0, 1, 1], &mut Findings::default());
        assert_eq!(
            outcome.per_rank.iter().map(|it| it.share).collect_vec(),
            [None, Some(0.75), Some(0.25)]
        );
        assert!((outcome.figures[figure::FAIRNESS] - 0.8).abs() < 1e-12);
        assert_eq!((outcome.slowest_rank, outcome.flags.len()), (Some(2), 0));
    }

    #[test]
    fn ten_thousand_ranks_reduce_through_their_wire_form() {
        let hosts = (0..10_000).collect_vec();
        let sent = (0..10_000).map(|rank| {
            report(vec![(rank + 5000) % 10_000], if rank == 777 { 2.0 } else { 1.0 }, false)
        });
        let bytes = sent.map(|report| postcard::to_stdvec(&report).unwrap()).collect_vec();
        assert!(bytes.iter().all(|bytes| bytes.len() < 512));
        let (mut outcome, mut findings) = (Outcome::default(), Findings::default());
        ranks(
            &mut outcome,
            bytes.iter().map(|it| postcard::from_bytes(it).unwrap()).collect(),
            &hosts,
            &mut findings,
        );
        findings.describe(&mut outcome, 1, 1.0);
        assert_eq!(
            (outcome.slowest_rank, outcome.tail.unwrap().operations),
            (Some(777), 1_000_000)
        );
    }
}
