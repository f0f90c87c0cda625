//! What `diagnose` and `all-pairs` read, and whom they blame.

use itertools::Itertools;
use rand::RngExt;

use crate::support::assert_near;
use crate::{LATENCY, Message, RATE, last, run};

#[test]
fn a_very_slow_link_is_named_where_most_are_slower_than_the_best() {
    let (record, _) = run(6, "all-pairs --sizes 16K --window 8", |it| match (it.from, it.to) {
        (1, 4) => it.at(RATE / 20.0, LATENCY),
        (from, to) if from / 3 != to / 3 => it.at(RATE * 0.7, LATENCY),
        _ => it.plain(),
    });
    let blamed = record.suspects.iter().map(|it| it.hosts.clone()).collect_vec();
    assert_eq!(blamed, [[1, 4].map(|rank| record.host(rank).to_owned())], "{:?}", record.suspects);
}

#[test]
fn a_host_that_is_let_off_does_not_hide_its_very_slow_link() {
    let (record, _) = run(4, "all-pairs --sizes 16K --window 8", |it| match (it.from, it.to) {
        (1, 3) => it.at(RATE / 20.0, LATENCY),
        (1, _) => it.at(RATE * 0.95, LATENCY),
        _ => it.plain(),
    });
    let blamed = record.suspects.iter().map(|it| it.hosts.clone()).collect_vec();
    assert_eq!(blamed, [[1, 3].map(|rank| record.host(rank).to_owned())], "{:?}", record.suspects);
}

#[test]
fn a_receiver_that_was_held_up_does_not_read_above_its_cable() {
    let mut random = rand_mt::Mt64::new(1);
    let held_up = move |it: Message| {
        it.at(RATE, if it.len > 1000 && random.random_ratio(1, 25) { 8e-3 } else { LATENCY })
    };
    let hosts = last(24, "diagnose", held_up).diagnosis.unwrap().hosts;
    let best = hosts.iter().filter_map(|it| it.bytes_per_second).reduce(f64::max);
    assert_near(best, RATE, [0.97, 1.005]);
}
