//! Verdicts on test hosts with planted faults. `scripts/bench diagnose` repeats each fault alone.

mod support;

use itertools::Itertools;
use rankbench::record::{Diagnosis, Record};
use support::planted::{blamed, run};
use support::{IS_OPEN_MPI, Scratch, across_hosts, assert_near, launch, payload};

const UNEVEN: (&str, usize) = ("--leaves 4,3,5,4 --cable 100 --uplink 200", 16);
const SMALL: (&str, usize) = ("--leaves 2 --cable 100 --uplink 120", 6);

fn of_rates(record: &Record) -> &Diagnosis {
    record.results[1].diagnosis.as_ref().unwrap()
}

#[test]
fn oversubscription_that_all_leaves_share_is_no_fault() {
    let (scratch, fabric) = (Scratch::new(), ("--leaves 4 --cable 100 --uplink 200", 16));
    let arguments = "diagnose --topology $TOPOLOGY --csv r.csv --junit r.xml --html r.html";
    let Some((ran, record)) = run(&scratch, fabric, "", arguments) else { return };
    let ran = ran.exited(0).prints(&[
        "the fabric's design",
        "over eth0 on 16 hosts",
        "% or more would have shown",
    ]);
    assert!(
        ran.stdout.lines().count() <= 32
            && scratch.run("rankbench show r.json").stdout == ran.stdout
    );
    let diagnosis = of_rates(&record);
    assert_near(diagnosis.oversubscription, 2.0, [0.93, 1.2]);
    assert_eq!(diagnosis.hosts.iter().map(|it| it.label()).unique().count(), 32);
    for host in &diagnosis.hosts {
        assert_near(host.bytes_per_second, payload(100.0), [0.85, 1.03]);
        assert_near(host.loaded_bytes_per_second, payload(50.0), [0.5, 1.7]);
    }
    // Beside the two points' own: a row for each host's latency, and two for its bandwidth.
    assert_eq!(scratch.text("r.csv").lines().count(), 1 + 2 + 48);
    assert_eq!(scratch.text("r.xml").matches(" alone</system-out>").count(), 48);
    assert!(scratch.text("r.html").contains("of the slowest hosts, alone"));
}

#[test]
fn several_faults_at_once_are_each_blamed_on_their_part() {
    let faults =
        "cable node2 out 50; cable node9 in 80; cable leaf4 out 120; fault lose node6 out 2";
    let Some((ran, record)) = run(&Scratch::new(), UNEVEN, faults, "diagnose --topology $TOPOLOGY")
    else {
        return;
    };
    let expected = ["group node[13-16] out", "host node2 out", "host node6 out", "host node9 in"];
    assert_eq!(blamed(&record), expected, "{}", ran.stdout);
    ran.exited(3).prints(&[
        "the uplink of leaf4",
        "node6 loses what it sends",
        "srun --exclude='node[2,6,9,13-16]'",
    ]);
    let slow = record.suspects.iter().find(|it| it.hosts == ["node2"]).unwrap();
    let figures = slow.reason.split([' ', '×']).filter_map(|word| word.parse::<f64>().ok());
    let [own, ratio, healthy] = figures.collect_array().unwrap();
    assert_eq!(format!("{:.2}", own / healthy), format!("{ratio:.2}"));
    assert_near(Some(own * 1e6), payload(50.0), [0.85, 1.03]);
}

#[test]
fn without_a_topology_a_group_is_inferred() {
    let faults = "cable leaf1 in 50; cable node10 out 50";
    let Some((ran, record)) = run(&Scratch::new(), UNEVEN, faults, "diagnose --transport tcp")
    else {
        return;
    };
    assert_eq!(
        blamed(&record),
        ["group node[1-4] eth0 in", "host node10 eth0 out"],
        "{}",
        ran.stdout
    );
    ran.exited(3).prints(&["Without --topology"]);
}

#[test]
fn the_topology_comes_from_what_srun_exports() {
    let scratch = Scratch::new();
    scratch.write(
        "task",
        "host=$(hostname); SLURM_TOPOLOGY_ADDR=top.s$(((${host#node} + 1) / 2)).$host exec \"$@\"",
    );
    let command = format!("cable leaf2 out 60; {} bash task rankbench diagnose", across_hosts(8));
    let Some(ran) = scratch.on_fabric("--leaves 4 --cable 100 --uplink 200", 8, &command) else {
        return;
    };
    ran.exited(3).prints(&["the uplink of s2, with node[3-4], sends"]);
}

#[test]
fn every_adapter_is_tried_within_its_rail() {
    let faults =
        "export OMPI_MCA_btl_tcp_if_include=eth0; cable node2.1 in 50; fault cut node4.2 node5.2
        on node3 ip link set eth1 down; fault mtu node1.2 1000";
    let fabric = ("--rails 3 --cable 100", 5);
    let Some((ran, record)) = run(&Scratch::new(), fabric, faults, "diagnose --transport tcp")
    else {
        return;
    };
    let expected = [
        "host node1 eth2 both",
        "host node2 eth1 in",
        "host node3 eth1 both",
        "pair node[4-5] eth2 both",
    ];
    assert_eq!(blamed(&record), expected, "{}", ran.stdout);
    ran.exited(3).prints(&["node3 (eth1) is down", "eth0 on 5 hosts, eth1 on 4 hosts"]);
    assert_eq!(of_rates(&record).hosts.iter().filter(|it| it.time.is_some()).count(), 2 * (15 - 2));
}

#[test]
fn where_mpi_hides_the_adapters_each_local_rank_is_tried() {
    let scratch = Scratch::new();
    let launch = across_hosts(8) + if *IS_OPEN_MPI { " --oversubscribe" } else { "" };
    let command = format!("cable node3 out 50; {launch} rankbench diagnose --json r.json");
    let Some(ran) = scratch.on_fabric("--cable 100", 4, &command) else { return };
    ran.exited(3).prints(&["any other was not covered"]);
    let record = scratch.record("r.json");
    let hosts = &of_rates(&record).hosts;
    assert_eq!(hosts.iter().filter(|it| it.time.is_some()).count(), 16);
    for label in ["node3 local rank 0 out", "node3 local rank 1 out"] {
        let slow = hosts.iter().find(|it| it.label() == label).unwrap();
        assert_near(slow.bytes_per_second, payload(50.0), [0.5, 1.03]);
    }
    // Eight ranks crowd this machine, which may leave one rail too noisy for a verdict of its own.
    let [blamed] = &blamed(&record)[..] else { panic!("{:?}", record.suspects) };
    assert!(blamed.starts_with("host node3 local rank") && blamed.ends_with(" out"), "{blamed}");
}

/// In the order of the hostfile, the first hosts carry the job's control messages.
fn with_dead_links(faults: &str, arguments: &str) -> Option<(support::Ran, Record)> {
    let scratch = Scratch::new();
    let command =
        format!("set -e; {faults}; {} rankbench {arguments} --json r.json", across_hosts(6));
    Some((scratch.on_fabric("--cable 200", 6, &command)?, scratch.record("r.json")))
}

#[test]
fn a_dead_pair_and_a_small_mtu_are_named_and_the_rest_is_measured() {
    let Some((ran, record)) =
        with_dead_links("fault cut node1 node2; fault mtu node3 1000", "all-pairs")
    else {
        return;
    };
    assert_eq!(blamed(&record), ["host node3 both", "pair node[1-2] both"], "{ran:?}");
    ran.exited(3).prints(&["node3 passes small messages but no large ones. Compare the MTU"]);
    assert!(record.complete && record.results[1].links.len() == 5 * 4 - 2);
}

#[test]
fn a_dead_host_is_named_and_a_suite_skips_what_needs_it() {
    let Some((ran, record)) = with_dead_links("fault cut node2", "suite acceptance") else {
        return;
    };
    assert_eq!(blamed(&record), ["host node2 both"], "{ran:?}");
    ran.exited(3).prints(&["it needs every link, and some are dead", "--exclude=node2"]);
    assert!(record.complete && of_rates(&record).hosts.len() == 10 && record.host(1) == "node2");

    let Some((ran, record)) = with_dead_links("fault cut node1", "diagnose") else { return };
    ran.failed_with(1, &["node1 reaches no other host"]);
    assert_eq!(blamed(&record), ["host node1 both"]);
}

#[test]
fn a_host_that_dies_during_the_run_is_named() {
    // MPI keeps its way, and the record is first written when the greetings and the latencies are done.
    let faults = "export OMPI_MCA_btl_tcp_if_include=eth0
        (until grep -qs smallest_loss r.json; do sleep 0.05; done; fault cut node4.1) &\ntrue";
    let arguments = "diagnose --transport tcp --interface eth1 --topology $TOPOLOGY --timeout 4s";
    let Some((ran, record)) = run(&Scratch::new(), ("--rails 2 --cable 100", 6), faults, arguments)
    else {
        return;
    };
    assert_eq!(blamed(&record), ["host node4 eth1 both"], "{ran:?}");
    ran.exited(3).prints(&["node4 (eth1) has stopped carrying messages. Check its cable"]);
}

#[test]
fn limits_judge_what_ran_alone_and_name_only_the_culprit() {
    let arguments = "all-pairs --limit 'bandwidth > 80 Mbit/s'";
    let Some((ran, record)) = run(&Scratch::new(), SMALL, "cable node5 in 70", arguments) else {
        return;
    };
    assert_eq!(blamed(&record), ["host node5 in"], "{}", ran.stdout);
    assert!(ran.exited(3).stderr.contains("measuring s"), "the retests show progress");
    assert_eq!(
        (record.checks[0].passed, &record.checks[0].hosts[..]),
        (false, &["node5".into()][..])
    );
    let shared = record.results[1]
        .links
        .iter()
        .filter(|it| it.bytes_per_second < payload(65.0) && !it.is_unjudged);
    let alone = shared.map(|it| it.alone_time.map(|time| (256 << 10) as f64 / time)).collect_vec();
    assert!(!alone.is_empty(), "no link has shared the uplink");
    alone.into_iter().for_each(|rate| assert_near(rate, payload(100.0), [0.83, 1.03]));
}

#[test]
fn an_interrupted_run_keeps_the_verdicts_so_far() {
    let scratch = Scratch::new();
    let command = format!(
        "for host in 2 4 6; do cable node$host out 50; cable node$host in 50; done
        {} rankbench diagnose --limit 'bandwidth > 1 MB/s' --json r.json & job=$!
        until grep -qs reason r.json || ! kill -0 $job; do sleep 0.1; done; kill $job; wait",
        across_hosts(8)
    );
    let Some(ran) = scratch.on_fabric("--cable 100", 8, &command) else { return };
    let record = scratch.record("r.json");
    assert!(!record.complete && !record.suspects.is_empty(), "{ran:?}");
    assert!(
        record.suspects.iter().all(|it| ["node2", "node4", "node6"].contains(&&it.hosts[0][..]))
    );
}

#[test]
fn doctor_warns_of_an_address_that_hosts_share() {
    let bridge = "ip link add docker0 up type bridge && ip address add 172.17.0.1/16 dev docker0";
    let command = format!(
        "export OMPI_MCA_btl_tcp_if_include=eth0 OMPI_MCA_oob_tcp_if_include=eth0
        on node1 '{bridge}'; on node3 '{bridge}'; {0} rankbench doctor; {0} rankbench ping-pong --transport tcp --sizes 8",
        across_hosts(3)
    );
    let Some(ran) = Scratch::new().on_hosts(3, &command) else { return };
    ran.exited(0).prints(&["docker0 has 172.17.0.1, as other hosts do", "interface eth0"]);
}

#[test]
fn what_cannot_be_diagnosed_is_refused() {
    launch(2, "diagnose").failed_with(2, &["needs two hosts"]);
    launch(2, "diagnose --reps 3").failed_with(2, &["times its flows itself"]);
    launch(2, "ping-pong --transport tcp --interface none0")
        .failed_with(2, &["rank 0 on", "'none0'", "lo"]);
    let scratch = Scratch::new();
    let refused = |text: &str, options: &str, phrase| {
        scratch.write("t.conf", text);
        scratch
            .launch(2, &format!("all-pairs --topology t.conf {options}"))
            .failed_with(2, &[phrase]);
        assert_eq!(scratch.text("t.conf"), text);
    };
    refused("\nSwitchName=s1 Nodes=n[3-1]", "", "line 2");
    refused("SwitchName=s1 Nodes=elsewhere[1-3]", "", "none of the job's hosts");
    refused("SwitchName=s1 Nodes=elsewhere[1-3]", "--csv t.conf", "would be lost");
}
