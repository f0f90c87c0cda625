//! Figures against cables whose rates and delays are known.
//!
//! These cables drop packets, and TCP now and then waits 0.2 s for one. So lower bounds are loose.

mod support;

use itertools::Itertools;
use rankbench::record::{Outcome, Record};
use support::{Ran, Scratch, across_hosts, assert_near, payload};

/// Runs rankbench with a rank on each host, after `setup`.
fn run(fabric: &str, hosts: usize, setup: &str, arguments: &str) -> Option<(Ran, Record)> {
    let scratch = Scratch::new();
    let command =
        format!("set -e; {setup}\n{} rankbench {arguments} --json r.json", across_hosts(hosts));
    let ran = scratch.on_fabric(fabric, hosts, &command)?;
    assert!(scratch.path("r.json").exists(), "{}", ran.stderr);
    Some((ran, scratch.record("r.json")))
}

/// The last point of a run that ends well. One that has truly stalled says nothing of the cable, and
/// is run again, at most twice.
fn point(fabric: &str, hosts: usize, setup: &str, arguments: &str) -> Option<Outcome> {
    let mut tries = 0;
    loop {
        let (ran, mut record) = run(fabric, hosts, setup, arguments)?;
        ran.exited(0);
        let outcome = record.results.pop()?;
        tries += 1;
        if tries == 3
            || outcome.sustained_bytes_per_second >= outcome.bytes_per_second.map(|it| 0.9 * it)
        {
            return Some(outcome);
        }
    }
}

#[test]
fn both_ways_at_once_the_host_that_sends_slowly_is_the_slow_one() {
    let arguments = "bandwidth --bidirectional --sizes 1K --per-rank --limit 'bandwidth > 2 MB/s'";
    let Some((ran, record)) = run("--cable 50", 4, "cable node2 out 5", arguments) else { return };
    ran.exited(3);
    let outcome = &record.results[0];
    let sent = |rank: usize| outcome.per_rank[rank].sustained_bytes_per_second;
    // Its cable also carries TCP's acknowledgements of the other direction.
    assert_near(sent(1), payload(5.0), [0.6, 1.05]);
    assert_near(sent(3), payload(50.0), [0.3, 1.03]);
    [0, 2].into_iter().for_each(|rank| assert_near(sent(rank), payload(50.0), [0.6, 1.03]));
    assert_eq!((outcome.slowest_rank, &*record.checks[0].hosts[0]), (Some(1), "node2"));
}

#[test]
fn writes_both_ways_fill_both_directions_of_a_cable() {
    // From its eager limit of 64 KiB on, Open MPI's directions may take turns.
    let (setup, arguments) = ("export OMPI_MCA_osc=pt2pt", "write --bidirectional --sizes 16K");
    let Some(outcome) = point("--cable 100", 2, setup, arguments) else { return };
    assert_near(outcome.bytes_per_second, 2.0 * payload(100.0), [0.7, 1.03]);
}

#[test]
fn a_bisection_both_ways_has_both_directions_at_what_their_cables_carry() {
    let arguments = "bisection --bidirectional --pairings 1 --sizes 64K";
    let Some(outcome) = point("--cable 50", 4, "cable node2 out 10", arguments) else { return };
    assert_eq!(outcome.links.iter().map(|link| link.from).collect_vec(), [0, 1, 2, 3]);
    for link in outcome.links {
        let (megabits, least) = match (link.from, link.to) {
            (1, _) => (10.0, 0.4),
            (_, 1) => (50.0, 0.15),
            _ => (50.0, 0.55),
        };
        assert_near(link.sustained_bytes_per_second, payload(megabits), [least, 1.06]);
    }
}

#[test]
fn unequal_senders_add_up_to_what_their_cables_carry() {
    let inward = "cable node1 in 1000; cable node4 out 10";
    let outward = "cable node1 out 1000; cable node4 in 10";
    for (pattern, setup) in [("fan-in", inward), ("probe", inward), ("fan-out", outward)] {
        let arguments = format!("{pattern} --sizes 32K");
        let Some(outcome) = point("--cable 40", 4, setup, &arguments) else { return };
        assert_near(outcome.sustained_bytes_per_second, payload(90.0), [0.8, 1.04]);
        assert_near(outcome.per_rank[3].share, 1.0 / 9.0, [0.5, 1.25]);
        assert_near(outcome.figures.get("fairness").copied(), 81.0 / 99.0, [0.88, 1.05]);
    }
    let Some(pairs) = point("--cable 40", 4, "cable node2 out 10", "bandwidth --sizes 32K") else {
        return;
    };
    assert_near(pairs.sustained_bytes_per_second, payload(50.0), [0.8, 1.04]);
}

#[test]
fn a_starved_sender_has_the_share_that_it_gets_while_the_other_is_active() {
    // The port gives node3 a tenth, and all of it whenever node2 rests.
    let starve = "for host in node2 node3; do on $host ip link set eth0 gso_max_segs 1; done
        nsenter --net=$HOSTS_FOLDER/switch/net tc -batch - <<RULES
        qdisc add dev node1 root handle 1: htb default 2
        class add dev node1 parent 1: classid 1:1 htb rate 100mbit quantum 1514
        class add dev node1 parent 1:1 classid 1:2 htb rate 90mbit ceil 100mbit quantum 13626
        class add dev node1 parent 1:1 classid 1:3 htb rate 10mbit ceil 100mbit quantum 1514
        filter add dev node1 parent 1: u32 match ip src $(getent ahostsv4 node3 | head -n 1 | cut -d ' ' -f 1) flowid 1:3\nRULES";
    let Some(outcome) = point("", 3, starve, "fan-in --sizes 16K") else { return };
    assert_near(outcome.sustained_bytes_per_second, payload(100.0), [0.8, 1.02]);
    assert_near(outcome.per_rank[2].share, 0.1, [0.7, 1.7]);
}

#[test]
fn a_long_link_is_filled_and_the_record_has_the_window() {
    let Some(outcome) = point("--cable 50", 2, "delay node2 20", "all-pairs") else { return };
    for link in &outcome.links {
        assert_near(link.sustained_bytes_per_second, payload(50.0), [0.8, 1.02]);
        assert!(link.window.unwrap() >= 32);
    }
    assert!(outcome.links.iter().any(|link| outcome.resolved["window"] == link.window.unwrap()));
}

#[test]
fn no_link_reads_above_its_cable() {
    for megabits in [50, 200] {
        let Some((_, record)) = run(&format!("--cable {megabits}"), 4, "", "all-pairs") else {
            return;
        };
        let (outcome, cable) = (&record.results[1], payload(megabits.into()));
        // A shaper loses the time for which the machine is held up, so only some links reach it.
        assert_near(outcome.bytes_per_second, cable, [0.75, 1.02]);
        let best = outcome.links.iter().map(|link| link.bytes_per_second).reduce(f64::max);
        assert_near(best, cable, [0.97, 1.02]);
        for link in &outcome.links {
            assert_near(link.sustained_bytes_per_second, cable, [0.1, 1.02]);
        }
    }
}

#[test]
fn tcp_takes_the_interface_that_is_named() {
    for (options, megabits) in
        [("", 100.0), ("--interface ETH1", 40.0), ("--interface 10.77.1.0/24", 40.0)]
    {
        let arguments = format!("bandwidth --transport tcp --sizes 32K {options}");
        let Some(outcome) = point("--rails 2 --cable 100", 2, "cable node1.1 out 40", &arguments)
        else {
            return;
        };
        assert_near(outcome.sustained_bytes_per_second, payload(megabits), [0.8, 1.02]);
    }
}

#[test]
fn pairs_that_cross_an_uplink_share_it() {
    let Some(outcome) = point("--leaves 2 --cable 100 --uplink 60", 4, "", "bandwidth --sizes 32K")
    else {
        return;
    };
    assert_near(outcome.sustained_bytes_per_second, payload(60.0), [0.75, 1.02]);
}

#[test]
fn hosts_with_one_name_are_told_apart() {
    let scratch = Scratch::new();
    scratch.write("renamed", "exec unshare --uts bash -c 'hostname box; exec \"$@\"' - \"$@\"");
    let launch = format!("{} bash renamed rankbench", across_hosts(4));
    let command = format!("cable node3 out 50; {launch} doctor; {launch} all-pairs --json r.json");
    let Some(ran) = scratch.on_fabric("--cable 100", 4, &command) else { return };
    ran.exited(3).prints(&["(4 hosts, 4 ranks)"]);
    let record = scratch.record("r.json");
    assert!(
        record.ranks.iter().map(|rank| &rank.host).all_unique()
            && record.host(2).starts_with("box@")
    );
    assert_eq!(record.suspects.iter().flat_map(|it| &it.hosts).collect_vec(), [record.host(2)]);
    assert!(!record.results[1].has_flag("same-host"));
}
