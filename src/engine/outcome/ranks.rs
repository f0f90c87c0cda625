//! What the ranks' own figures add to an outcome.

use itertools::Itertools;

use crate::engine::findings::{Findings, RankReport, Role};
use crate::record::{Figure, IDLE, Outcome, RankOutcome, Time, flag};
use crate::stats;

/// Fills in `per_rank`, the slowest rank, the shares, and the flags that come from ranks.
pub(super) fn ranks(
    outcome: &mut Outcome,
    reports: Vec<RankReport>,
    hosts: &[u32],
    bytes_per_message: f64,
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
    let rate = |report: &RankReport| {
        report
            .sustained
            .or(report.time.map(|time| 1.0 / time.mean))
            .filter(|_| report.role.competes)
    };
    let rates = reports.iter().filter_map(rate).collect_vec();
    let all_rates: f64 = rates.iter().sum();
    if !rates.is_empty() {
        outcome.description.figures.push(Figure::FAIRNESS);
        outcome.figures.insert(Figure::FAIRNESS.key.into(), stats::fairness(&rates));
    }

    let active = reports.iter().positions(|report| report.role.name != IDLE).collect_vec();
    let shares_host = match reports.iter().all(|report| report.role.peers.is_empty()) {
        true => !active.iter().map(|&rank| hosts[rank]).all_unique(),
        false => active
            .iter()
            .any(|&rank| reports[rank].role.peers.iter().any(|&peer| hosts[peer] == hosts[rank])),
    };
    let stalls = |report: &RankReport| {
        let mean = |time: Time| report.sustained.map_or(time.mean, f64::recip);
        report.time.is_some_and(|time| stats::has_stalls(mean(time), time.median))
    };
    let has = |word: &str| outcome.flags.iter().any(|flag| flag == word);
    let shares_cpu = !has(flag::OVERSUBSCRIBED) && reports.iter().any(|it| it.usage.was_shared());
    let flags = [
        (flag::STALLS, !has(flag::STALLS) && reports.iter().any(stalls)),
        (flag::SHARED_CPU, shares_cpu),
        (flag::SAME_HOST, shares_host),
    ];
    outcome.flags.extend(flags.into_iter().filter(|flag| flag.1).map(|(word, _)| word.into()));

    let times = reports.iter().map(|report| report.time).collect_vec();
    let entry = |(rank, report): (usize, RankReport)| {
        let share = rate(&report).map(|rate| rate / all_rates);
        let RankReport { role, messages, time, sustained, usage, findings: own } = report;
        findings.merge(own);
        // A conversation has one time, which the rank that starts it keeps.
        let time = match role.peers[..] {
            [peer] if !role.keeps_time && messages > 0 => times[peer],
            _ => time,
        };
        RankOutcome {
            rank,
            role: role.name,
            peers: role.peers,
            messages,
            time,
            share,
            sustained_messages_per_second: sustained,
            sustained_bytes_per_second: sustained.map(|rate| rate * bytes_per_message),
            involuntary_switches: Some(usage.involuntary_switches),
            worst_interval: None,
        }
    };
    outcome.per_rank = reports.into_iter().enumerate().map(entry).collect();
}

/// When one sender stalls, the others finish the sample and wait, which must not count as their
/// stall. Their own rates know no such waiting, but flatter those that share a bottleneck in turns.
/// So the sum of those is scaled by what the job reached of it in its median or its best sample,
/// and is never above that best.
pub(super) fn leave_out_idle_time(outcome: &mut Outcome, bytes_per_message: f64) {
    /// A smaller difference is noise.
    const MATERIAL: f64 = 1.03;
    let (Some(job), Some(whole)) = (outcome.time, outcome.sustained_messages_per_second) else {
        return;
    };
    let compete = outcome.per_rank.iter().any(|rank| rank.share.is_some());
    let ranks = outcome.per_rank.iter().filter(|rank| rank.share.is_some() == compete);
    let ranks = ranks.filter_map(|it| it.time.zip(it.sustained_messages_per_second)).collect_vec();
    let reached = |of: fn(&Time) -> f64| {
        of(&job).recip() / ranks.iter().map(|(time, _)| of(time).recip()).sum::<f64>()
    };
    let own: f64 = ranks.iter().map(|(_, sustained)| sustained).sum();
    let active = own * reached(|time| time.median).max(reached(|time| time.min));
    let active = active.min(job.min.recip());
    if active > MATERIAL * whole {
        outcome.sustained_messages_per_second = Some(active);
        outcome.sustained_bytes_per_second = Some(active * bytes_per_message);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::cpus::Usage;

    /// The job's sustained rate, from the times at which three senders of one message each ended.
    fn total_of(samples: &[[f64; 3]]) -> f64 {
        let summary = |times: Vec<f64>| {
            let mut series = stats::Series::new(times.len());
            series.extend(times);
            (series.summary(), series.summary().map(|time| 1.0 / time.mean))
        };
        let rank = |rank: usize| {
            let (time, sustained_messages_per_second) =
                summary(samples.iter().map(|ends| ends[rank]).collect());
            RankOutcome { time, sustained_messages_per_second, ..RankOutcome::default() }
        };
        let (time, sustained_messages_per_second) =
            summary(samples.iter().map(|&[a, b, c]| a.max(b).max(c) / 3.0).collect());
        let per_rank = (0..3).map(rank).collect();
        let mut outcome =
            Outcome { time, sustained_messages_per_second, per_rank, ..Outcome::default() };
        leave_out_idle_time(&mut outcome, 1.0);
        outcome.sustained_messages_per_second.unwrap()
    }

    #[test]
    fn a_stall_costs_the_total_only_what_it_cost_the_senders_that_it_hit() {
        let is_near =
            |samples: &[[f64; 3]], truth: f64| (total_of(samples) / truth - 1.0).abs() < 0.01;
        assert!(is_near(&[[1.0; 3], [1.0; 3], [1.0, 1.0, 4.0]], 2.5));
        assert!(is_near(&[[1.0; 3], [1.0, 4.0, 1.0], [1.0, 1.0, 4.0]], 2.0));
        assert!(is_near(&[[1.0; 3], [1.0; 3], [4.0; 3]], 1.5));

        // They share a cable, which is always full, and some get their part of it sooner.
        assert!(is_near(&[[3.0; 3], [3.0; 3], [1.0, 3.0, 3.0], [3.0, 1.0, 3.0]], 1.0));

        // A receiver serves one sender after another, and is dead for half of the time.
        let turns = [[1.0, 2.0, 3.0], [2.0, 3.0, 1.0], [3.0, 1.0, 2.0]].repeat(30);
        assert!(is_near(&turns, 1.0));
        let dead_from = |turn: f64| turns[0].map(|end| if end >= turn { end + 93.0 } else { end });
        let total = total_of(&[turns.clone(), [1.0, 2.0, 3.0].map(dead_from).into()].concat());
        assert!((0.49..0.56).contains(&total), "{total}");
    }

    fn report(peers: Vec<usize>, median: f64, competes: bool) -> RankReport {
        let mut iterations = stats::Recorder::default();
        (1..=100).for_each(|nanos| iterations.record(nanos * 10));
        let findings = Findings { tail: iterations.counts(), ..Findings::default() };
        let time = Some(Time { median, mean: median, ..Time::default() });
        RankReport {
            role: Role { name: "sender".into(), peers, keeps_time: true, competes, timed_by: None },
            messages: 1,
            time,
            sustained: Some(1.0 / median),
            usage: Usage::default(),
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
        ranks(&mut outcome, reports, &[0, 1, 1], 8.0, &mut Findings::default());
        assert_eq!(
            outcome.per_rank.iter().map(|it| it.share).collect_vec(),
            [None, Some(0.75), Some(0.25)]
        );
        assert!((outcome.figures[&*Figure::FAIRNESS.key] - 0.8).abs() < 1e-12);
        assert_eq!((outcome.slowest_rank, outcome.flags.len()), (Some(2), 0));
    }

    #[test]
    fn ten_thousand_ranks_reduce_through_their_wire_form() {
        let hosts = (0..10_000).collect_vec();
        let sent = (0..10_000).map(|rank| {
            report(vec![(rank + 5000) % 10_000], if rank == 777 { 2.0 } else { 1.0 }, false)
        });
        let bytes = sent.map(|report| postcard::to_vec(&report).unwrap()).collect_vec();
        assert!(bytes.iter().all(|bytes| bytes.len() < 512));
        let (mut outcome, mut findings) = (Outcome::default(), Findings::default());
        ranks(
            &mut outcome,
            bytes.iter().map(|it| postcard::from_bytes(it).unwrap()).collect(),
            &hosts,
            8.0,
            &mut findings,
        );
        assert_eq!(
            (outcome.slowest_rank, findings.tail.summary(1).unwrap().operations),
            (Some(777), 1_000_000)
        );
    }
}
