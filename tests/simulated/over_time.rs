//! Timed runs, and `soak`.

use itertools::Itertools;
use rankbench::record::{Outcome, Record};
use rankbench::transport::simulation::Passage;

use crate::support::planted::blamed;
use crate::support::{Scratch, assert_near};
use crate::{LATENCY, Message, RATE, run};

/// From these seconds of the job on, for two seconds.
const SPELLS: [f64; 2] = [5.3, 25.3];

fn is_spell(time: f64) -> bool {
    SPELLS.iter().any(|start| (*start..start + 2.0).contains(&time))
}

/// What node1 sends is ten times slower in the spells.
fn flaky(it: Message) -> Option<Passage> {
    it.at(if it.from == 1 && is_spell(it.time) { RATE / 10.0 } else { RATE }, LATENCY)
}

#[track_caller]
fn assert_spells(outcome: &Outcome, hosts: &[&str]) {
    for (spell, start) in outcome.spells.iter().zip_eq(SPELLS) {
        let errors = [spell.offset - start, spell.offset + spell.seconds - start - 2.0];
        assert!(errors.iter().all(|it| it.abs() <= 0.5) && spell.hosts == hosts, "{spell:?}");
        assert_near(Some(spell.share), 0.1, [0.9, 1.2]);
    }
    assert!(outcome.has_flag("spells") && outcome.spell_count == Some(2));
}

#[test]
fn a_steady_pair_runs_for_its_time_without_a_pause() {
    let command = "bandwidth --sizes 64K --duration 10s --interval 500ms --limit bandwidth>9.8MB/s";
    let (Record { mut results, checks, .. }, seconds) = run(2, command, Message::plain);
    let outcome = results.remove(0);
    assert!(checks[0].passed && outcome.spell_count == Some(0) && (10.0..10.5).contains(&seconds));
    for (interval, number) in outcome.series.iter().zip_eq(0..20) {
        assert!((interval.offset - 0.5 * f64::from(number)).abs() < 0.05, "{interval:?}");
        assert_near(interval.speed.bytes_per_second, RATE, [0.99, 1.0]);
    }
    let lasted = outcome.series.iter().map(|it| it.seconds).sum::<f64>();
    assert_near(Some(outcome.messages as f64 * 65536.0 / lasted), RATE, [0.99, 1.0]);
    assert!(outcome.time.unwrap().ci95.is_some() && outcome.verified_messages >= Some(20));
}

#[test]
fn a_flaky_pair_fails_its_limit_and_the_other_loses_nothing() {
    let (record, _) = run(4, "bandwidth --sizes 64K --duration 30s --limit bandwidth>5MB/s", flaky);
    let (outcome, check) = (&record.results[0], &record.checks[0]);
    assert_spells(outcome, &["node1", "node3"]);
    assert!(!check.passed && check.hosts == ["node1", "node3"], "{check:?}");
    assert_near(
        outcome.per_rank[0].worst_interval.as_ref().unwrap().speed.bytes_per_second,
        RATE,
        [0.98, 1.0],
    );
    let lowest = outcome.series.iter().filter_map(|it| it.speed.bytes_per_second).reduce(f64::min);
    assert_near(lowest, 1.1 * RATE, [0.9, 1.1]);
}

#[test]
fn one_late_message_is_the_maximum_however_quick_the_others_are() {
    for (latency, duration) in [(2e-6, 0.2), (1e-3, 2.0)] {
        let mut is_due = true;
        let one_is_late = move |it: Message| {
            let is_late = it.from == 1 && it.time > duration / 2.0 && std::mem::take(&mut is_due);
            it.at(1e15, if is_late { latency + 8e-3 } else { latency })
        };
        let limits = format!("--limit max<3ms --limit p99<{}s", 1.1 * latency);
        let command = format!("ping-pong --sizes 8 --duration {duration}s {limits}");
        let (record, _) = run(4, &command, one_is_late);
        assert_eq!(record.checks.iter().map(|it| it.passed).collect_vec(), [false, true]);
        assert_eq!(record.checks[0].hosts, ["node1", "node3"]);
        assert_near(
            record.results[0].series.iter().filter_map(|it| Some(it.tail?.max)).reduce(f64::max),
            latency + 4e-3,
            [0.99, 1.01],
        );
    }
}

#[test]
fn soak_blames_the_host_and_not_its_partners() {
    for hosts in [3, 4, 9] {
        let (record, _) =
            run(hosts, "soak --sizes 64K --duration 30s --limit bandwidth>5MB/s", flaky);
        assert_eq!(record.suspects.iter().map(|it| &it.hosts).collect_vec(), [&["node1"]]);
        assert_spells(&record.results[0], &["node1"]);
        assert!(!record.checks[0].passed && record.checks[0].hosts == ["node1"]);
    }
    let (record, _) = run(4, "suite soak --duration 5s", Message::plain);
    assert!(
        record.suspects.is_empty()
            && record.results[0].series.len() == 5
            && record.results[0].verified
    );
    assert_near(record.results[0].sustained_bytes_per_second, RATE, [0.97, 1.0]);
}

#[test]
fn soak_blames_an_uplink_if_it_knows_the_leaves_and_else_no_host() {
    let scratch = Scratch::new();
    let leaves =
        (0..3).map(|it| format!("SwitchName=s{it} Nodes=node[{}-{}]\n", 4 * it, 4 * it + 3));
    scratch.write("t.conf", &leaves.collect::<String>());
    let uplink = |it: Message| {
        let is_slow = it.from / 4 == 1 && it.to / 4 != 1 && is_spell(it.time);
        it.at(if is_slow { RATE / 10.0 } else { RATE }, LATENCY)
    };
    let soak = |options: &str| {
        blamed(&run(12, &format!("soak --sizes 64K --duration 9s{options}"), uplink).0)
    };
    assert_eq!(
        soak(&format!(" --topology {}", scratch.path("t.conf").display())),
        ["group node[4-7] out"]
    );
    assert_eq!(soak(""), ["group node[0-11] both"]);
}

#[test]
fn soak_goes_on_while_a_host_is_dead_and_takes_it_back() {
    let dead = |it: Message| {
        it.plain().filter(|_| !([it.from, it.to].contains(&2) && (3.0..30.0).contains(&it.time)))
    };
    let (record, _) = run(5, "soak --sizes 256K --duration 70s --interval 2s --timeout 4s", dead);
    assert_eq!(blamed(&record), ["host node2 both"]);
    let outcome = &record.results[0];
    let alive_at = |offset: f64| {
        let interval = outcome.series.iter().rfind(|it| it.offset <= offset).unwrap();
        interval.hosts.iter().map(|it| it.unwrap() > 30.0).collect_vec()
    };
    assert_eq!([alive_at(45.0), alive_at(70.0)], [[true, true, false, true, true], [true; 5]]);
}
