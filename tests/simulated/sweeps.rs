//! A sweep's figures, its calibration, and when it stops.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use rand::RngExt;
use rankbench::Error;
use rankbench::record::Outcome;
use rankbench::transport::simulation::Passage;

use crate::support::assert_near;
use crate::{Fabric, LATENCY, Message, RATE, last, registry, run, run_on};

fn resolved(outcome: &Outcome, name: &str) -> u64 {
    outcome.resolved[name].as_u64().unwrap()
}

#[test]
fn a_slow_link_has_a_tail_and_its_histogram_shows_the_late_messages() {
    let mut count = 0;
    let every_tenth_is_late = move |message: Message| {
        count += u32::from(message.from == 0 && message.len > 0);
        message.at(1e12, if message.from == 0 && count % 10 == 0 { 1.3e-3 } else { 300e-6 })
    };
    let model = Fabric(|from| from, every_tenth_is_late);
    let (record, _) = run_on(2, model, registry, "ping-pong --sizes 8,1K").unwrap();
    for outcome in record.results {
        let (tail, bins) = (outcome.tail.unwrap(), outcome.histogram);
        assert!(outcome.time.unwrap().ci95.is_some());
        assert_near(Some(tail.p99), 800e-6, [0.99, 1.02]);
        for (seconds, share) in [(300.5e-6, 0.9), (800.5e-6, 0.1)] {
            let bin = bins.iter().find(|bin| (bin.from..bin.to).contains(&seconds));
            assert_near(
                bin.map(|it| it.operations as f64),
                share * tail.operations as f64,
                [0.8, 1.2],
            );
        }
    }
}

#[test]
fn a_slow_link_that_changes_its_speed_still_has_a_tail() {
    let lacks_tail = |&seed: &u64| {
        let (mut random, mut latency, mut until) = (rand_mt::Mt64::new(seed), 0.0, 0.0);
        let changing = move |it: Message| {
            if it.time > until {
                latency = [10e-6, 30e-6, 100e-6, 400e-6][random.random_range(0..4)];
                until = it.time + random.random_range(0.001..0.03);
            }
            it.at(1e12, latency)
        };
        run(2, "ping-pong --sizes 1..16+1", changing).0.results.iter().any(|it| it.tail.is_none())
    };
    assert_eq!((0..4).filter(lacks_tail).collect_vec(), [0; 0]);
}

#[test]
fn latency_is_half_a_round_trip_with_its_interval_and_tail() {
    let (record, seconds) = run(2, "ping-pong --sizes 8,100", |it| it.at(RATE, 2e-6));
    for outcome in &record.results {
        let (truth, time) = (2e-6 + outcome.size as f64 / RATE, outcome.time.unwrap());
        let ([low, high], tail) = (time.ci95.unwrap(), outcome.tail.unwrap());
        for figure in [time.median, time.mean, low, high, tail.p50, tail.p99] {
            assert_near(Some(figure), truth, [0.99, 1.01]);
        }
        assert!(outcome.verified && !outcome.has_flag("imprecise") && !outcome.has_flag("stalls"));
    }
    assert!((0.15..0.3).contains(&seconds), "{seconds}");
}

#[test]
fn pairs_give_the_mean_latency_and_the_sum_of_their_rates() {
    let uneven =
        |it: Message| if it.from % 2 == 1 { it.at(RATE / 4.0, 3.0 * LATENCY) } else { it.plain() };
    let latency = last(4, "ping-pong --sizes 0", uneven);
    assert_near(Some(latency.time.unwrap().median), 2.0 * LATENCY, [0.999, 1.001]);
    assert_eq!(latency.slowest_rank, Some(1));
    let rate = last(4, "bandwidth --sizes 4K", uneven);
    assert_near(rate.sustained_bytes_per_second, 1.25 * RATE, [0.96, 1.0]);
}

#[test]
fn unequal_senders_get_their_cables_shares() {
    let outcome = last(4, "fan-in --sizes 4K", |it| {
        it.at(if it.from == 3 { RATE / 4.0 } else { RATE }, LATENCY)
    });
    assert_near(outcome.sustained_bytes_per_second, 2.25 * RATE, [0.96, 1.0]);
    assert_near(outcome.per_rank[3].share, 1.0 / 9.0, [0.97, 1.03]);
    assert_near(outcome.figures.get("fairness").copied(), 81.0 / 99.0, [0.99, 1.01]);
}

#[test]
fn the_window_follows_the_delay_upwards_and_a_given_one_stays() {
    let far =
        |options: &str| last(2, &format!("bandwidth --sizes 4K{options}"), |it| it.at(RATE, 5e-3));
    assert_near(far("").bytes_per_second, RATE, [0.97, 1.0]);
    let (given, window) = (far(" --window 16"), 16.0 * 4096.0);
    assert_near(given.bytes_per_second, window / (window / RATE + 10e-3), [0.99, 1.01]);
    assert_eq!(resolved(&given, "window"), 16);
    assert_eq!(resolved(&far(" --messages 5 --reps 1"), "window"), 5);
}

/// Dead for the second half of every tenth of a second.
fn half_dead(it: Message) -> Option<Passage> {
    let wait = Some(0.1 - it.time % 0.1).filter(|&wait| wait <= 0.05).unwrap_or(0.0);
    Some(Passage { busy: wait + it.len as f64 / (10.0 * RATE), latency: 1e-6 })
}

#[test]
fn a_link_that_is_dead_half_the_time_reads_half_and_fails_its_limit() {
    for pattern in ["bandwidth", "all-pairs"] {
        let (record, _) =
            run(2, &format!("{pattern} --sizes 16K --limit bandwidth>70MB/s"), half_dead);
        let outcome = record.results.last().unwrap();
        assert_near(outcome.bytes_per_second, 10.0 * RATE, [0.98, 1.0]);
        let links = outcome.links.iter().map(|link| link.sustained_bytes_per_second);
        for sustained in links.chain([outcome.sustained_bytes_per_second]) {
            assert_near(sustained, 5.0 * RATE, [0.8, 1.25]);
        }
        assert!(outcome.has_flag("stalls") && !record.checks[0].passed, "{pattern}");
    }
    assert!(last(2, "ping-pong --sizes 16K --max-time 1s", half_dead).has_flag("stalls"));
}

#[test]
fn a_judged_point_is_watched_and_a_miss_is_measured_again() {
    let (record, _) = run(2, "bandwidth --sizes 4K,8K,16K --limit rate>1", Message::plain);
    assert!(record.results.iter().all(|it| it.timed_seconds.unwrap() >= 0.5));
    let slow_until = |end: f64| {
        let spell = move |it: Message| {
            it.at(if (0.2..end).contains(&it.time) { RATE / 10.0 } else { RATE }, LATENCY)
        };
        let check =
            run(2, "bandwidth --sizes 4K --limit bandwidth>9MB/s", spell).0.checks.remove(0);
        (check.passed, check.first_worst.is_some())
    };
    assert_eq!([0.0, 0.5, 1e9].map(slow_until), [(true, false), (true, true), (false, true)]);
}

#[test]
fn a_slow_first_contact_does_not_shorten_the_batches() {
    let batch = |delay: f64| {
        let mut met = std::collections::HashSet::new();
        let connecting =
            move |it: Message| it.at(RATE, if met.insert((it.from, it.to)) { delay } else { 5e-6 });
        let outcome = run(3, "all-pairs --sizes 1K --serial", connecting).0.results.remove(0);
        assert!(outcome.links.iter().all(|link| link.time < 6e-6), "{:?}", outcome.links);
        resolved(&outcome, "batch")
    };
    assert_eq!(batch(25e-3), batch(5e-6));
}

#[test]
fn a_link_that_slows_down_ends_its_point_after_one_more_batch() {
    for pattern in ["ping-pong", "bandwidth"] {
        let slowed = |it: Message| {
            Some(Passage { busy: if it.time < 0.02 { 2e-6 } else { 2e-3 }, latency: 1e-6 })
        };
        let (record, seconds) = run(2, &format!("{pattern} --sizes 8 --max-time 50ms"), slowed);
        let batch = resolved(&record.results[0], "batch") as f64
            * if pattern == "ping-pong" { 4e-3 } else { 2e-3 };
        assert!(seconds < 0.06 + 1.1 * batch, "{pattern}: {seconds} s, with a batch of {batch} s");
    }
}

/// Latency that moves to a new level every few milliseconds, around a median of `LATENCY`.
fn drifting(seed: u64, deviation: f64) -> impl FnMut(Message) -> Option<Passage> {
    move |it| {
        let mut random =
            rand_mt::Mt64::new(rankbench::seed::derive([seed, (it.time / 5e-3) as u64]));
        it.at(
            RATE,
            LATENCY * (deviation * random.sample::<f64, _>(rand_distr::StandardNormal)).exp(),
        )
    }
}

#[test]
fn a_noisy_point_goes_on_until_it_is_precise_or_its_time_is_up() {
    let (steady, short) = run(2, "ping-pong --sizes 0 --max-time 2s", Message::plain);
    let (noisy, long) =
        run(2, "ping-pong --sizes 0 --max-time 2s --precision 0.1%", drifting(1, 0.2));
    assert!(short < 0.3 && (1.9..2.1).contains(&long), "{short} and {long} s");
    assert_eq!([steady, noisy].map(|it| it.results[0].has_flag("imprecise")), [false, true]);
}

#[test]
fn the_interval_covers_the_truth() {
    let covers = |&seed: &u64| {
        let [low, high] =
            last(2, "ping-pong --sizes 0", drifting(seed, 0.05)).time.unwrap().ci95.unwrap();
        assert!(high / low < 1.3);
        (low..=high).contains(&LATENCY)
    };
    let covered = (0..40).filter(covers).count();
    assert!(covered >= 37, "{covered} of 40");
}

#[test]
fn a_pattern_runs_on_the_first_ranks() {
    let senders = Arc::new(AtomicU64::new(0));
    let seen = senders.clone();
    let (record, _) = run(7, "bandwidth --sizes 4K --ranks 2,4", move |it| {
        seen.fetch_or(1 << it.from, Relaxed);
        it.plain()
    });
    for (outcome, ranks) in record.results.iter().zip_eq([2, 4]) {
        assert_near(outcome.bytes_per_second, RATE * ranks as f64 / 2.0, [0.98, 1.0]);
        let idle = outcome.per_rank.iter().filter(|it| it.role == "idle").map(|it| it.rank);
        assert!(outcome.params["ranks"] == ranks && idle.eq(ranks..7));
    }
    assert_eq!(senders.load(Relaxed), 0b1111);
    let too_many = run_on(3, Fabric(|from| from, Message::plain), registry, "ping-pong --ranks 4");
    assert!(matches!(too_many, Err(Error::Refused(why)) if why.contains("first 4 ranks")));
}
