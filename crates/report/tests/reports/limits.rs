use proptest::prelude::*;
use rankbench_report::limits::{self, Limit};
use rankbench_report::record::{Check, Outcome, Tail};

use crate::fixture::{all_pairs, everything, point, record, skipped, with_ranks};
use crate::{assert_fits, assert_holds, assert_refused};

fn checks(limit: &str, results: &[Outcome]) -> rankbench_report::Result<Vec<Check>> {
    limits::check(&record(6, results.to_vec()), 0, &[limit.parse()?])
}

fn only(limit: &str, outcome: &Outcome) -> Check {
    checks(limit, std::slice::from_ref(outcome)).unwrap().remove(0)
}

#[test]
fn units_have_their_scale() {
    // 2 µs; 10^9 bytes and 10^6 messages a second.
    let (latency, rate) = (point("ping-pong", 8, 2e-6), point("bandwidth", 1000, 1e-6));
    let times = "2000 ns,2us,2 µs,2 μs,0.002 MS,2e-6 s";
    let bandwidths = "1 GB/s,1000MB/s,8 Gbit/s,8 gbit/s,8 Gb/s,8Gbps,976562.5 KiB/s,1e9 bytes/s";
    let rates = "1e6,1M,1 M/s,1Mmsg/s,1000 k msg/s,1 Mops,1_000_000 messages a second,1 million/s";
    for (metric, outcome, equals) in
        [("latency", &latency, times), ("bandwidth", &rate, bandwidths), ("rate", &rate, rates)]
    {
        for equal in equals.split(',') {
            let passes = |sign| only(&format!("{metric} {sign} {equal}"), outcome).passed;
            assert_eq!(["<", "<=", ">=", ">"].map(passes), [false, true, true, false], "{equal}");
        }
    }
}

#[test]
fn spellings_agree() {
    let limit = Limit::new("latency", "< 2 us").unwrap();
    assert_eq!(limit.to_string(), "latency < 2 us");
    let applies = |pattern| limit.applies_to(&point(pattern, 8, 1e-6));
    assert_eq!(["ping-pong", "bandwidth"].map(applies), [true, false]);
    for text in ["latency=<2us", " LATENCY  <2.0  us ", "Latency = < 2 us"] {
        assert_eq!(text.parse(), Ok(limit.clone()));
    }
}

#[test]
fn mistakes_are_refused_with_the_fix() {
    for (text, fix) in [
        ("bandwidth > 90 gb/s", "bits or bytes"),
        ("bandwidth > 90 mbps", "bits or bytes"),
        ("bandwidth > 90 GB", "MB/s"),
        ("rate > 1 MB/s", "msg/s"),
        ("latency < 2", "unit of time"),
        ("latency < 1,5 us", "commas"),
        ("latency < -1 us", "zero or more"),
        ("latency < nan us", "number"),
        ("latency = 2 us", "needs <"),
        ("latency", "in quotes"),
        ("< 2 us", "needs a metric"),
    ] {
        assert_refused(text.parse::<Limit>(), fix);
    }
}

#[test]
fn one_slow_pair_fails_a_good_headline() {
    let ranks: [(_, &[_], _); 4] =
        [(0, &[1], 1e-6), (1, &[0], 1e-6), (2, &[3], 4e-6), (3, &[2], 4e-6)];
    let outcome = with_ranks(point("bandwidth", 1000, 8e-7), &ranks);
    let check = only("bandwidth > 500 MB/s", &outcome);
    assert_eq!((check.passed, check.worst.as_str()), (false, "250.0 MB/s"));
    assert_eq!(check.hosts, ["node2", "node3"]);
    assert!(only("bandwidth > 200 MB/s", &outcome).passed);
}

#[test]
fn a_bidirectional_pair_counts_its_slower_direction_twice() {
    let mut outcome = point("bandwidth", 1000, 5e-7);
    outcome.description.both_ways = true;
    let even = with_ranks(outcome.clone(), &[(0, &[1], 1e-6), (1, &[0], 1e-6)]);
    assert_eq!(only("bandwidth > 1.5 GB/s", &even).worst, "2.000 GB/s");
    let uneven = with_ranks(outcome, &[(0, &[1], 5.5e-7), (1, &[0], 1e-5)]);
    let check = only("bandwidth > 1.5 GB/s", &uneven);
    assert_eq!((check.passed, &*check.worst, &*check.hosts[0]), (false, "0.2000 GB/s", "node1"));
}

#[test]
fn rates_are_judged_as_sustained() {
    let steady = with_ranks(point("bandwidth", 1000, 1e-6), &[(0, &[1], 1e-6), (1, &[0], 1e-6)]);
    let (mut job, mut rank, [_, mut link]) = (steady.clone(), steady, all_pairs(2));
    job.sustained_messages_per_second = Some(5.3e5);
    rank.per_rank[0].sustained_messages_per_second = Some(5.3e5);
    link.links[1].sustained_bytes_per_second = Some(5.3e8);
    for outcome in [job, rank, link] {
        assert_eq!(only("bandwidth > 980 MB/s", &outcome).worst, "530.0 MB/s");
    }
}

#[test]
fn ranks_that_share_a_peer_have_a_latency_but_no_rate_of_their_own() {
    let senders: [(_, &[_], _); 2] = [(1, &[0], 2e-6), (2, &[0], 2e-6)];
    assert!(only("rate > 0.9M", &with_ranks(point("fan-in", 8, 1e-6), &senders)).passed);
    assert!(!only("latency < 1.5us", &with_ranks(point("ping-pong", 8, 1e-6), &senders)).passed);
}

#[test]
fn the_host_in_most_failing_links_is_named_first() {
    for limit in ["latency < 2 us", "bandwidth > 5 GB/s"] {
        let found = checks(limit, &all_pairs(6)).unwrap();
        assert_eq!((found.len(), found[0].passed, &*found[0].hosts[0]), (1, false, "node2"));
    }
}

#[test]
fn what_was_not_measured_never_passes() {
    let untailed = point("ping-pong", 8, 1e-6);
    assert_refused(checks("rate > 1M", std::slice::from_ref(&untailed)), "matches no result");
    assert_refused(checks("p99 < 1 s", std::slice::from_ref(&untailed)), "too few");
    assert_refused(checks("rate > 1M", &[skipped("write", "no device")]), "no device");
    assert_refused(
        checks("latency < 1 s", &[Outcome { step: 1, ..untailed.clone() }]),
        "no result",
    );
    let tailed = Outcome { tail: Some(Tail { p99: 1e-5, ..Tail::default() }), ..untailed.clone() };
    let found = checks("p99 < 1 s", &[tailed, untailed]).unwrap();
    assert_eq!([found[0].passed, found[1].passed], [true, false]);
}

#[test]
fn the_table_names_hosts_and_counts_failures() {
    let mut record = everything(40, 1.0);
    assert_eq!(limits::table(&record), "");
    record.checks = limits::check(&record, 0, &["latency < 2 us".parse().unwrap()]).unwrap();
    let table = limits::table(&record);
    assert_fits(&table);
    assert_holds(&table, "pass latency < 2 us 0.1108 us ping-pong");
    assert_holds(&table, "node2, node0");
    assert_holds(&table, "12 of 24 checks failed.");
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn what_parses_prints_as_itself(
        text in "(latency|p99.9|rate|bandwidth) ?=?[<>≤]=? ?[0-9.e_]{1,4} ?(us|[kMgµ]?i?[bB]?(it)?/?s|\\PC{0,2})",
    ) {
        if let Ok(limit) = text.parse::<Limit>() {
            prop_assert_eq!(limit.to_string().parse(), Ok(limit));
        }
    }
}
