//! Timed runs and load on test hosts. `scripts/bench soak` and `load` repeat them at full length.

mod support;

use itertools::Itertools;
use rankbench::record::Figure;
use support::planted::{blamed, run};
use support::{Scratch, across_hosts, assert_near, payload};

const FOUR: (&str, usize) = ("--cable 100", 4);

/// Does `harm` in the background once the record has its first interval.
fn meanwhile(harm: &str) -> String {
    format!("(until grep -qs series r.json; do sleep 0.05; done; {harm}) &\ntrue")
}

#[test]
fn soak_names_a_flaky_host_and_the_time_of_its_spell() {
    let (scratch, harm) = (
        Scratch::new(),
        "sleep 1; date +%s.%N >began; cable node3 out 10; sleep 2; cable node3 out 100",
    );
    let Some((ran, record)) = run(&scratch, FOUR, &meanwhile(harm), "suite soak --duration 7s")
    else {
        return;
    };
    let [blamed] = &blamed(&record)[..] else { panic!("{ran:?}") };
    assert!(blamed.starts_with("host node3"), "{ran:?}");
    let ran = ran.exited(3).prints(&["Spell at", "node3 sends as little as", "--exclude=node3"]);
    assert_eq!(ran.stderr.matches("; worst ").count(), record.results[0].series.len());
    let spell = record.results[0].spells.iter().min_by(|a, b| a.share.total_cmp(&b.share)).unwrap();
    let start = humantime::parse_rfc3339(&spell.start)
        .unwrap()
        .duration_since(std::time::UNIX_EPOCH)
        .unwrap();
    let late = start.as_secs_f64() - scratch.text("began").trim().parse::<f64>().unwrap();
    assert!(
        spell.hosts == ["node3"] && late.abs() < 1.5 && spell.share < 0.3,
        "{spell:?}, {late} s late"
    );
}

#[test]
fn a_link_that_drops_is_an_event_and_a_killed_run_keeps_its_series() {
    let scratch = Scratch::new();
    scratch.write("rank", "echo $$ >>ranks; exec \"$@\"");
    let command = format!(
        "{} bash rank rankbench bandwidth --transport tcp --sizes 64K --duration 1h --interval 500ms --json r.json 2>lines &
        until grep -qs series r.json; do sleep 0.05; done
        on node2 'ip link set eth0 down; sleep 1; ip link set eth0 up'
        until (($(grep -c worst lines) > 9)); do sleep 0.05; done; sleep 0.2; kill -KILL $(cat ranks); wait",
        across_hosts(2)
    );
    let Some(ran) = scratch.on_fabric("--cable 100", 2, &command) else { return };
    let record = scratch.record("r.json");
    let outcome = &record.results[0];
    assert!(!record.complete && outcome.verified, "{ran:?}");
    assert!(
        scratch.text("lines").matches("; worst ").count() - outcome.series.len() <= 1
            && outcome.series.len() >= 9
    );
    let event = outcome.spells.iter().find(|it| it.link_dropped).unwrap();
    assert!(
        event.hosts.contains(&"node2".into()) && event.counters[0].rises["carrier_changes"] == 2,
        "{event:?}"
    );
    let best = outcome.series.iter().filter_map(|it| it.speed.bytes_per_second).reduce(f64::max);
    assert_near(best, payload(100.0), [0.9, 1.02]);
    scratch
        .run("rankbench show r.json")
        .prints(&["A link dropped and came back", "the run is incomplete"]);
}

#[test]
fn load_on_a_thin_uplink_hurts_and_load_on_other_cables_does_not() {
    let scratch = Scratch::new();
    let loaded = |uplink: u32, arguments: &str| {
        let (fabric, launch) =
            (format!("--leaves 2 --cable 100 --uplink {uplink}"), across_hosts(4));
        let ran = scratch.on_fabric(
            &fabric,
            4,
            &format!("{launch} rankbench {arguments} --json r.json"),
        )?;
        ran.exited(0).prints(&["tail impact"]);
        scratch.record("r.json").results.pop()
    };
    let Some(latency) = loaded(50, "ping-pong --sizes 8 --load incast --load-hosts node2,node4")
    else {
        return;
    };
    // The queue holds 20 ms, and TCP keeps a part of it full. Most round trips would fall into any break.
    assert_near(latency.time.map(|it| it.median), 20e-3, [0.02, 2.0]);
    let impact = |hosts: &str| {
        let arguments = format!("bandwidth --sizes 64K --load alltoall --load-hosts {hosts}");
        loaded(100, &arguments)?.figure(&Figure::IMPACT)
    };
    assert_near(impact("node2,node4"), 2.0, [0.7, 2.5]);
    assert_near(impact("node[3-4]"), 1.0, [0.7, 1.4]);
}

#[test]
fn the_congestion_suite_runs_on_four_hosts_and_skips_the_loads_that_cannot_be_made() {
    let Some((ran, record)) = run(
        &Scratch::new(),
        ("--cable 400", 4),
        "export OMPI_MCA_osc=^pt2pt,ucx",
        "suite congestion --transport tcp",
    ) else {
        return;
    };
    ran.exited(0).prints(&["which tcp lacks"]);
    let is_weighed = |it: &&rankbench::record::Outcome| {
        [Figure::IMPACT, Figure::TAIL_IMPACT, Figure::LOAD_RATE]
            .iter()
            .all(|figure| it.figure(figure) > Some(0.0))
    };
    let weighed = record.results.iter().filter(is_weighed).filter(|it| it.transport == "tcp");
    assert_eq!(
        weighed.map(|it| it.params["load"].as_str().unwrap()).dedup().join(" "),
        "incast alltoall all"
    );
}
