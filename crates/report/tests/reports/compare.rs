use rankbench_report::compare::{Comparison, Verdict, compare};
use rankbench_report::record::{Outcome, Record, flag};

use crate::fixture::{everything, point, record, skipped};
use crate::{assert_fits, assert_holds, assert_refused};

/// Launches of one point on one host, in microseconds.
fn launches(size: u64, times: &[f64]) -> Vec<Record> {
    let launch = |(seed, time): (u64, &f64)| {
        let flags = vec![flag::SAME_HOST.into()];
        let mut launch =
            record(2, vec![Outcome { flags, ..point("ping-pong", size, time * 1e-6) }]);
        launch.run.seed = seed;
        launch
    };
    (0..).zip(times).map(launch).collect()
}

fn compared(size: u64, old: &[f64], new: &[f64]) -> Comparison {
    compare(&launches(size, old), &launches(size, new), 0.05).unwrap()
}

#[test]
fn the_interval_is_students() {
    let logs = |logs: [f64; 3]| logs.map(f64::exp);
    let comparison = compared(8, &logs([0.0, 0.01, 0.02]), &logs([0.2, 0.21, 0.22]));
    let reach = 2.776_445 * 0.01 * (2.0f64 / 3.0).sqrt();
    let [low, high] = comparison.points[0].interval.map(f64::ln);
    assert!((low - 0.2 + reach).abs() < 1e-6 && (high - 0.2 - reach).abs() < 1e-6, "{low} {high}");
}

#[test]
fn verdicts() {
    use Verdict::*;
    let (quiet, mixed) = ([1.0, 1.01, 0.99, 1.0, 1.02], [1.0, 1.01, 0.99, 3.3, 3.31]);
    let times = |launches: [f64; 5], factor: f64| launches.map(|time| time * factor);
    for (old, new, verdict) in [
        (quiet, times(quiet, 1.01), Same),
        (quiet, times(quiet, 1.05), CannotTell),
        (quiet, times(quiet, 1.2), Slower),
        (quiet, times(quiet, 0.8), Faster),
        (quiet, [0.8, 0.9, 1.0, 1.1, 1.3], CannotTell),
        (mixed, [1.0, 3.3, 3.31, 3.29, 3.3], Same),
        (mixed, times(mixed, 1.2), Slower),
        (mixed, times(mixed, 3.0), Slower),
        (mixed, times(quiet, 1.2), Slower),
        (mixed, times(quiet, 3.3), CannotTell),
    ] {
        let comparison = compared(8, &old, &new);
        assert_eq!(comparison.points[0].verdict, verdict, "{old:?} {new:?}\n{comparison}");
        assert_eq!(comparison.regressed(), verdict == Slower);
        assert_eq!(comparison.launches_needed.is_some(), verdict == CannotTell);
    }
}

#[test]
fn a_speed_seen_in_old_rounds_is_no_regression() {
    let (mut old, new) = (launches(8, &[1.0; 5]), launches(8, &[3.3; 5]));
    assert!(compare(&old, &new, 0.05).unwrap().regressed());
    old.iter_mut().for_each(|launch| launch.results[0].round_medians[0] = 3.3e-6);
    assert!(!compare(&old, &new, 0.05).unwrap().regressed());
}

/// Five launches of one point, whose rounds take these times the usual.
fn with_rounds(rounds: &[f64]) -> Vec<Record> {
    let mut launches = launches(8, &[1.0, 1.001, 0.999, 1.002, 0.998]);
    for outcome in launches.iter_mut().map(|launch| &mut launch.results[0]) {
        outcome.round_medians = rounds.iter().map(|it| it * outcome.round_medians[0]).collect();
    }
    launches
}

#[test]
fn every_round_counts_and_noise_is_no_gain() {
    let verdict = |old: &[f64], new: &[f64]| {
        compare(&with_rounds(old), &with_rounds(new), 0.05).unwrap().points[0].verdict
    };
    let noisy = [0.8, 0.9, 1.0, 1.0, 1.11, 1.25];
    assert_eq!(verdict(&[1.0; 6], &[1.0, 1.2, 1.2, 1.2, 1.2, 1.2]), Verdict::Slower);
    assert_eq!(verdict(&[1.0; 6], &[1.0, 1.0, 1.0, 1.0, 1.5, 1.5]), Verdict::Slower);
    assert_eq!(verdict(&[1.0; 6], &noisy), Verdict::Same);
    let [seldom, often] = [[1.0, 1.0, 1.0, 1.0, 2.0, 2.0], [1.0, 2.0, 2.0, 2.0, 2.0, 2.0]];
    assert_eq!(verdict(&seldom, &seldom.map(|time| 1.2 * time)), Verdict::Slower);
    assert_ne!(verdict(&seldom, &often), Verdict::Same);
    assert_eq!(verdict(&[&noisy[..], &noisy, &[0.7, 1.43]].concat(), &noisy), Verdict::Same);
}

#[test]
fn stalls_that_spare_the_median_are_a_regression() {
    let sustaining = |share: f64| {
        let mut launches = with_rounds(&[1.0; 6]);
        for outcome in launches.iter_mut().map(|launch| &mut launch.results[0]) {
            outcome.sustained_messages_per_second =
                outcome.messages_per_second.map(|it| it * share);
        }
        launches
    };
    let comparison = compare(&sustaining(1.0), &sustaining(0.53), 0.05).unwrap();
    assert!(comparison.regressed() && (comparison.points[0].ratio * 0.53 - 1.0).abs() < 1e-6);
}

#[test]
fn single_launches_show_only_gross_changes() {
    assert!(compared(8, &[0.11], &[1.1]).regressed());
    assert!(compared(4 << 20, &[400.0], &[1200.0]).regressed());
    for new in [0.11, 0.36] {
        let comparison = compared(8, &[0.11], &[new]);
        assert_eq!(comparison.points[0].verdict, Verdict::CannotTell);
        assert_holds(comparison, "More launches are needed");
    }
}

#[test]
fn an_unproven_slowdown_is_still_named() {
    assert_holds(compared(8, &[0.11], &[0.22]), "Possibly slower: 1 point, the worst 2.00 times");
}

#[test]
fn launches_that_were_not_interleaved_are_pointed_out() {
    let (old, mut new) = (launches(8, &[1.0; 5]), launches(8, &[1.2; 5]));
    assert!(!compare(&old, &new, 0.05).unwrap().one_after_the_other);
    new.iter_mut().for_each(|launch| launch.run.started = "2027-02-01T00:00:00Z".into());
    assert_holds(compare(&old, &new, 0.05).unwrap(), "launch old and new in turn");
}

#[test]
fn copies_of_a_record_are_one_launch() {
    let [old, new] = [1.0, 1.2].map(|time| vec![launches(8, &[time]).remove(0); 5]);
    let comparison = compare(&old, &new, 0.05).unwrap();
    assert_eq!((comparison.launches, comparison.regressed()), ([1, 1], false));
}

#[test]
fn differences_and_doubts_are_listed() {
    let (mut old, mut new) = (everything(40, 1.0), everything(40, 1.0));
    old.results.push(point("write", 8, 1e-6));
    new.results.push(skipped("write", "no device"));
    (new.complete, new.results[0].verified) = (false, false);
    (new.run.mpi, new.run.thread_level) = ("MPICH 4".into(), "multiple".into());
    (new.ranks[39].host, new.ranks[39].cpus) = ("spare".into(), vec![4]);
    let text = compare(&[old], &[new], 0.05).unwrap().to_string();
    assert_fits(&text);
    for part in [
        "MPI library Open MPI v4.1.4 MPICH 4",
        "thread level single multiple",
        "hosts node39 spare",
        "binding rank 39 on CPU 0-1 rank 39 on CPU 4",
        "Only on the old side, 1 point: write",
        "new side: the run is incomplete",
        "new side: 1 result not verified",
    ] {
        assert_holds(&text, part);
    }
}

#[test]
fn nothing_to_compare_is_no_pass() {
    assert_refused(
        compare(&launches(8, &[1.0]), &launches(16, &[1.0]), 0.05),
        "no point in common",
    );
    assert_refused(compare(&[], &[], 0.05), "no point in common");
    assert_refused(compare(&[], &[], f64::NAN), "tolerance");
}
