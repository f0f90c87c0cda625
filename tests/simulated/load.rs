//! Points under load.

use itertools::Itertools;
use rankbench::record::{Figure, Outcome};

use crate::support::assert_near;
use crate::{Fabric, LATENCY, Message, RATE, registry, run, run_on};

fn interval(outcome: &Outcome, figure: &Figure) -> std::ops::RangeInclusive<f64> {
    let [low, high] = outcome.figures_ci95[&*figure.key];
    low..=high
}

/// Rank 0 streams to rank 3, and rank 2 to rank 1.
const BANDWIDTH: &str =
    "bandwidth --sizes 4K --window 32 --load incast --load-hosts NODE[1-2] --limit impact<1.5";

#[test]
fn load_on_a_shared_cable_halves_the_rate_and_is_not_counted() {
    let on = |cable| run_on(4, Fabric(cable, Message::plain), registry, BANDWIDTH).unwrap().0;
    for (record, impact) in [(on(|from| from), 1.0), (on(|from| from % 2), 2.0)] {
        let [idle, loaded] = &record.results[..] else { panic!("{:?}", record.results) };
        assert!(
            idle.params["load"] == "none"
                && loaded.params["load"] == "incast"
                && idle.figures.is_empty()
        );
        assert_near(idle.sustained_bytes_per_second, RATE, [0.98, 1.0]);
        assert_near(loaded.sustained_bytes_per_second, RATE / impact, [0.97, 1.03]);
        assert_near(loaded.figure(&Figure::IMPACT), impact, [0.97, 1.03]);
        assert_near(loaded.figure(&Figure::TAIL_IMPACT), impact, [0.97, 1.03]);
        assert_near(loaded.figure(&Figure::LOAD_RATE), RATE / impact, [0.95, 1.4]);
        assert!(interval(loaded, &Figure::IMPACT).end() < &(1.1 * impact));
        assert_eq!(
            record.checks.iter().map(|it| (it.result, it.passed)).collect_vec(),
            [(1, impact < 1.5)]
        );
        let parts = loaded.per_rank.iter().map(|it| (&it.role[..], &it.peers[..])).collect_vec();
        assert_eq!(parts, [("sender", &[3][..]), ("load", &[]), ("load", &[]), ("receiver", &[0])]);
        assert_eq!(loaded.messages, loaded.per_rank[0].messages);
    }
}

#[test]
fn the_tail_impact_is_that_of_the_99th_percentile() {
    // While there is load, every twentieth round trip takes eleven times as long.
    let (mut last_load, mut count) = (f64::MIN, 0);
    let sometimes = move |it: Message| {
        last_load = if it.from == 2 { it.time } else { last_load };
        count += u32::from(it.from == 0);
        let is_late = it.from == 0 && count % 20 == 0 && it.time < last_load + 0.05;
        it.at(if it.len > 8 { RATE } else { 1e15 }, if is_late { 21.0 * LATENCY } else { LATENCY })
    };
    let (record, _) =
        run(4, "ping-pong --sizes 8 --load incast --load-hosts node1,node2", sometimes);
    for (figure, truth) in [(Figure::IMPACT, 1.5), (Figure::TAIL_IMPACT, 11.0)] {
        let found = record.results[1].figure(&figure);
        assert_near(found, truth, [0.97, 1.03]);
        assert!(interval(&record.results[1], &figure).contains(&found.unwrap()));
    }
}

#[test]
fn four_hosts_in_five_make_load_and_what_the_transport_lacks_is_refused() {
    let (record, _) = run(10, "random-ring --measure rate --sizes 16K --load all", Message::plain);
    let loaded = &record.results[1];
    assert_eq!(loaded.per_rank.iter().filter(|it| it.role == "load").count(), 8);
    // Three send in the incast, and four in the all-to-all.
    assert_near(loaded.figure(&Figure::LOAD_RATE), 7.0 * RATE, [0.9, 1.0]);
    assert_near(loaded.figures.get("rank_bytes_per_second").copied(), RATE, [0.97, 1.0]);

    for (options, phrase) in [
        ("--load put-incast", "needs remote memory"),
        ("--load incast --load-hosts node[0-1]", "has rank 0"),
        ("--load incast --load-hosts node1,node7", "node7, which is not in the job"),
        ("--load incast --load-hosts node1", "two hosts or more"),
        ("--load incast --ranks 3", "two hosts to make it"),
    ] {
        let ran = run_on(
            4,
            Fabric(|from| from, Message::plain),
            registry,
            &format!("ping-pong {options}"),
        );
        assert!(
            ran.as_ref().is_err_and(|it| it.status() == 2 && it.to_string().contains(phrase)),
            "{:?}",
            ran.err()
        );
    }
}

#[test]
fn a_driver_is_weighed_too_and_blames_nobody_for_the_load() {
    let command = "all-pairs --sizes 16K --window 8 --load incast --load-hosts node[4-5]";
    let cable = |from| if from == 5 { 1 } else { from };
    let (record, _) = run_on(6, Fabric(cable, Message::plain), registry, command).unwrap();
    let loaded = record.results.last().unwrap();
    assert!(
        record.suspects.is_empty() && loaded.figure(&Figure::TAIL_IMPACT) > Some(1.5),
        "{:?}",
        loaded.figures
    );
}
