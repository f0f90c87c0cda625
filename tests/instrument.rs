//! Is the instrument right? Its figures against an interposer's counts and against known links.

mod support;

use rankbench::record::Record;
use support::{Scratch, across_hosts, mpirun, spied};

fn launch_spied(scratch: &Scratch, ranks: usize, settings: &str, arguments: &str) -> support::Ran {
    let spy = spied(settings);
    scratch.run(&format!("{} {spy} rankbench {arguments}", mpirun(ranks)))
}

#[test]
fn reported_counts_equal_the_calls_really_made() {
    let cases = [
        (2, "ping-pong --sizes 24", 24),
        (5, "ping-pong --sizes 24 --threads 2 --messages 400 --reps 3", 24),
        (4, "bandwidth --sizes 3000 --window 7 --messages 100 --reps 3 --bidirectional", 3000),
        (4, "fan-in --sizes 24 --receivers 2 --messages 100 --reps 3", 24),
        (4, "fan-out --sizes 24 --messages 100 --reps 3", 24),
        (
            3,
            "probe --sizes 24 --strategy mprobe,locked,bounded --receivers 2 --messages 100 --reps 3",
            24,
        ),
        (2, "write --sizes 24 --signal-every 5 --window 12 --messages 101 --reps 3", 24),
        (3, "fetch-add --messages 101 --reps 3", 8),
        (3, "allreduce --sizes 24 --messages 5 --reps 3", 24),
        (2, "scatter-gather --sizes 10 --chunks 3 --region 1M --messages 100 --reps 3", 30),
        (3, "all-pairs --sizes 24 --latency-size 24 --rounds 1 --messages 500", 24),
    ];
    for (ranks, arguments, size) in cases {
        let scratch = Scratch::new();
        let record =
            launch_spied(&scratch, ranks, "SPY_COUNTS=counts", &format!("{arguments} --json -"))
                .record();
        let reported: u64 = record
            .results
            .iter()
            .map(|it| it.messages + it.resolved["untimed_messages"].as_u64().unwrap())
            .sum();
        let column = |index| {
            scratch
                .text("counts")
                .lines()
                .map(|line| line.split(' ').nth(index).unwrap().parse::<u64>().unwrap())
                .sum::<u64>()
        };
        assert_eq!([column(0), column(1)], [reported, reported * size], "{arguments}");
    }
}

#[test]
fn one_spoiled_message_fails_the_run() {
    let cases = [
        ("SPY_FAULT=corrupt", "ping-pong --sizes 1"),
        ("SPY_FAULT=corrupt SPY_RANK=1 SPY_SKIP=1", "ping-pong --sizes 1M"),
        ("SPY_FAULT=corrupt SPY_SKIP=100", "bandwidth --sizes 8"),
        ("SPY_FAULT=short SPY_SKIP=3", "bandwidth --sizes 3000"),
        ("SPY_FAULT=short", "bandwidth --sizes 1"),
        ("SPY_FAULT=repeat SPY_SKIP=3", "bandwidth --sizes 8"),
        ("SPY_FAULT=repeat SPY_SKIP=128", "bandwidth --sizes 8"),
        ("SPY_FAULT=corrupt SPY_RANK=1 SPY_SKIP=9", "probe --sizes 100 --receivers 2"),
        ("SPY_FAULT=corrupt SPY_RANK=1", "write --sizes 100 --window 200 --region 1M"),
        ("SPY_FAULT=corrupt SPY_RANK=1", "read --sizes 100"),
        ("SPY_FAULT=corrupt SPY_RANK=1 SPY_SKIP=200", "fetch-add"),
        ("SPY_FAULT=corrupt", "scatter-gather --sizes 128 --chunks 4 --region 1M --mode copy-out"),
        ("SPY_FAULT=corrupt", "scatter-gather --sizes 128 --chunks 4 --region 1M --mode zero-copy"),
        ("SPY_FAULT=corrupt SPY_RANK=1", "allreduce --sizes 4K"),
        ("SPY_FAULT=corrupt", "allgather --sizes 3"),
        ("SPY_FAULT=hollow-barrier", "barrier"),
    ];
    for (fault, arguments) in cases {
        let scratch = Scratch::new();
        let ran = launch_spied(&scratch, 2, fault, &format!("{arguments} --reps 1"))
            .failed_with(1, &["verification failed"]);
        assert!(!ran.stdout.contains("median"), "no figure may come of it");
    }
}

#[test]
fn a_lost_message_fails_the_run() {
    let ran = launch_spied(
        &Scratch::new(),
        2,
        "SPY_FAULT=lose SPY_SKIP=3",
        "bandwidth --sizes 8 --timeout 1s",
    );
    ran.failed_with(1, &["bandwidth on mpi, 8 B", "waiting for rank 1", "lost"]);
}

fn shaped(host: &str, megabits: u32) -> String {
    format!("on {host} tc qdisc add dev eth0 root tbf rate {megabits}mbit burst 64kb latency 20ms")
}

#[test]
fn a_shaped_link_reads_its_payload_rate() {
    let scratch = Scratch::new();
    let command = format!(
        "{} && {} rankbench bandwidth --sizes 16K,256K,1M --json -",
        shaped("node1", 200),
        across_hosts(2)
    );
    let Some(ran) = scratch.on_hosts(2, &command) else { return };
    for outcome in ran.record().results {
        let ratio = outcome.bytes_per_second.unwrap() / (200e6 / 8.0 * 1448.0 / 1514.0);
        assert!(
            (0.97..1.03).contains(&ratio),
            "{ratio} of the payload rate at {} bytes",
            outcome.size
        );
    }
}

fn all_pairs(shaping: &str) -> Option<(support::Ran, Record)> {
    let scratch = Scratch::new();
    let ran = scratch.on_hosts(
        5,
        &format!("{shaping} && {} rankbench all-pairs --json r.json", across_hosts(5)),
    )?;
    assert!(scratch.path("r.json").exists(), "{}", ran.stderr);
    Some((ran, scratch.record("r.json")))
}

#[test]
fn a_slow_host_is_named() {
    let Some((ran, record)) = all_pairs(&shaped("node3", 200)) else { return };
    ran.exited(3).prints(&["node3 sends at 0.", "the median to all 4 peers"]);
    assert_eq!(record.suspects.iter().map(|it| it.hosts.join(" ")).collect::<Vec<_>>(), ["node3"]);
    assert_eq!(record.results.iter().map(|it| it.links.len()).collect::<Vec<_>>(), [10, 20]);
    assert!(record.complete);
}

#[test]
fn one_slow_link_is_told_from_a_slow_host() {
    let only_to_node4 = "on node2 'tc qdisc add dev eth0 root handle 1: htb &&
        tc class add dev eth0 parent 1: classid 1:1 htb rate 200mbit quantum 1514 &&
        tc filter add dev eth0 parent 1: u32 match ip dst $(getent ahostsv4 node4 | head -n 1 | cut -d \" \" -f 1) flowid 1:1'";
    let Some((ran, record)) = all_pairs(only_to_node4) else { return };
    ran.exited(3).prints(&["the link from node2 to node4 runs at 0."]);
    assert_eq!(
        record.suspects.iter().map(|it| it.hosts.join(" ")).collect::<Vec<_>>(),
        ["node2 node4"]
    );
}

#[test]
fn a_healthy_cluster_gets_no_verdict() {
    let Some((ran, _)) = all_pairs("true") else { return };
    ran.exited(0).prints(&["No suspects"]);
}
