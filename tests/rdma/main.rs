//! Verbs and PSM2 on real libraries. One boot of the lab runs this same program, which then goes
//! through the scenarios. A host that has an RDMA device runs the portable ones itself too.

#![cfg(feature = "verbs")]

mod adapters;
mod memory;
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use itertools::Itertools;
use rankbench::record::Outcome;
use support::{PROJECT, Scratch, campaign, faults, launch, manual, measure, mpirun};

type Scenario = (&'static str, fn());

const ON_ANY_DEVICE: [Scenario; 6] = [
    ("verbs: contracts", || conform("verbs", "Atomics holds Records holds Lacking holds")),
    ("verbs: contracts, striped", || conform("verbs queue_pairs=3", "Atomics holds")),
    ("verbs: tails", tails),
    ("verbs: random combinations", || {
        [(2, 60), (3, 40), (5, 15)]
            .into_iter()
            .for_each(|(ranks, steps)| campaign::run("verbs", ranks, steps))
    }),
    ("verbs: signals", || faults::signals("verbs")),
    ("verbs: registration", registration),
];

const IN_THE_LAB: [Scenario; 23] = [
    ("adapters: profiles", adapters::profiles),
    ("adapters: limits", adapters::limits),
    ("adapters: subnets and partitions", adapters::subnets_and_partitions),
    ("adapters: requests", adapters::requests),
    ("adapters: paging", adapters::paging),
    ("adapters: load on another level", adapters::load_on_another_level),
    ("psm2: load", || {
        _ = measure(4, "ping-pong --transport psm2 --sizes 8 --reps 2 --load incast,alltoall")
    }),
    ("kept connections", kept_connections),
    ("bond", bond),
    ("psm2: contracts", || conform("psm2", "Unsized(Locked) holds Lacking holds")),
    ("psm2: random combinations", || {
        [(2, 40), (3, 30), (5, 10)]
            .into_iter()
            .for_each(|(ranks, steps)| campaign::run("psm2", ranks, steps))
    }),
    ("psm2: signals", || faults::signals("psm2")),
    ("resources", || ["verbs", "psm2"].into_iter().for_each(faults::resources)),
    ("side by side", side_by_side),
    ("choices", choices),
    ("refusals", refusals),
    ("memory: huge pages", memory::huge_pages),
    ("memory: files", memory::files),
    ("suite", || {
        assert_eq!(
            launch(2, "suite rdma --json -")
                .record()
                .results
                .iter()
                .filter(|it| it.skipped.is_some())
                .count(),
            0
        )
    }),
    ("manual", || {
        manual::blocks("sh lab")
            .iter()
            .for_each(|block| _ = Scratch::new().run(&manual::script(block)).exited(0))
    }),
    ("diagnose", diagnose),
    ("memory: descriptors", memory::descriptors),
    ("link down", link_down),
];

/// `$SCENARIO` picks those whose names have one of its texts.
fn run_all(scenarios: impl IntoIterator<Item = Scenario>) {
    let wanted = std::env::var("SCENARIO").unwrap_or_default();
    let has_failed = |&(name, run): &Scenario| {
        let (start, is_ok) = (std::time::Instant::now(), std::panic::catch_unwind(run).is_ok());
        eprintln!("{name}: {} in {:.0?}", if is_ok { "ok" } else { "FAILED" }, start.elapsed());
        !is_ok
    };
    let failures = scenarios
        .into_iter()
        .filter(|(name, _)| wanted.split(',').any(|text| name.contains(text)))
        .filter(has_failed)
        .map(|(name, _)| name)
        .collect_vec();
    assert!(failures.is_empty(), "{failures:?}");
}

#[test]
fn native_transports() {
    if std::env::var_os("RANKBENCH_IN_LAB").is_some() {
        return run_all(ON_ANY_DEVICE.into_iter().chain(IN_THE_LAB));
    }
    support::example("conformance");
    support::example("counter");
    let shim = format!(
        "cc -O2 -Wall -shared -fPIC -o '{}' '{PROJECT}/tests/support/adapter.c'",
        shim().display()
    );
    Scratch::new().run(&shim).exited(0);
    if std::fs::read_dir("/sys/class/infiniband").is_ok_and(|mut devices| devices.next().is_some())
    {
        run_all(ON_ANY_DEVICE);
    }
    let passed_on = ["CI", "SCENARIO", "CAMPAIGN_SEED", "CAMPAIGN_SCALE"]
        .map(|name| std::env::var(name).map(|value| format!("{name}='{value}'")));
    let own = std::env::current_exe().unwrap();
    let command = format!(
        "RANKBENCH_IN_LAB=1 {} '{}' --nocapture",
        passed_on.into_iter().flatten().join(" "),
        own.display()
    );
    let status = std::process::Command::new(format!("{PROJECT}/scripts/lab"))
        .arg(command)
        .env("LAB_SECONDS", "3000")
        .status()
        .unwrap();
    match status.code() {
        Some(125) => support::cannot_run("the lab does not start"),
        code => assert_eq!(code, Some(0)),
    }
}

/// One that was built before the lab started.
fn example(name: &str) -> String {
    std::path::Path::new(support::BINARY)
        .with_file_name("examples")
        .join(name)
        .display()
        .to_string()
}

fn shim() -> PathBuf {
    PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("adapter.so")
}

/// The start of a rank's command that puts it on an adapter's profile, with further settings.
fn under(settings: &str) -> String {
    format!("env LD_PRELOAD='{}' ADAPTER={settings}", shim().display())
}

fn conform(transport: &str, last_cases: &str) {
    let command = format!("{} '{}' {transport}", mpirun(2), example("conformance"));
    Scratch::new().run(&command).exited(0).prints(&["Silence holds Order holds", last_cases]);
}

/// More rounds make no more queue pairs, and an outside pattern's loop runs on them too.
fn kept_connections() {
    let scratch = Scratch::new();
    let queue_pairs = |reps| {
        let spy = under("e810 TRACE=1");
        let options = format!("--transport verbs --sizes 8,5000 --messages 20 --reps {reps}");
        let ran = scratch.run(&format!("{} {spy} rankbench fan-in {options}", mpirun(3))).exited(0);
        ran.stderr.matches("queue pair").count()
    };
    assert!(queue_pairs(1) > 0 && queue_pairs(6) == queue_pairs(1));
    let counter = format!(
        "{} '{}' counter --transport verbs --reps 6 --json -",
        mpirun(3),
        example("counter")
    );
    assert!(scratch.run(&counter).record().results[0].verified);
}

fn registration() {
    let record = launch(1, "registration --sizes 4K,1M --messages 10 --reps 2 --json -").record();
    assert_eq!(
        record
            .results
            .iter()
            .map(|it| (it.params["mode"].as_str().unwrap(), it.messages))
            .collect_vec(),
        [("register", 20), ("register", 20), ("pool", 20), ("pool", 20)]
    );
}

/// Ranks that have names of their own are hosts, here all with the same three adapters.
fn diagnose() {
    let scratch = Scratch::new();
    let deaf = under("broadcom DEAF=1");
    let host = "hostname h$OMPI_COMM_WORLD_RANK; [ $(hostname) != \"$1\" ] || deaf=1";
    scratch.write(
        "host",
        &format!("{host}; exec ${{deaf:+{deaf}}} rankbench diagnose --json r.json \"${{@:2}}\""),
    );
    let run = |ranks, arguments| {
        let ran = scratch
            .run(&format!("rm -f r.json; {} unshare --uts bash host {arguments}", mpirun(ranks)));
        let record = scratch.record("r.json");
        assert!(record.complete && record.results.iter().all(|it| it.verified), "{ran:?}");
        let ends = record.results[1]
            .diagnosis
            .iter()
            .flat_map(|it| &it.hosts)
            .filter(|it| it.time.is_some());
        let dead = record.suspects.iter().filter(|it| it.is_dead()).map(|it| it.reason.clone());
        (
            ends.filter_map(|it| it.adapter.clone()).counts().into_iter().sorted().collect_vec(),
            dead.collect_vec(),
        )
    };
    let ends = |name: &str, count| (name.to_owned(), count);
    assert_eq!(
        run(2, "none --transport verbs"),
        (["rxe0:1", "rxe1:1", "rxe2:1"].map(|it| ends(it, 4)).into(), vec![])
    );
    let one_is_dead = (vec![ends("rxe0:1", 4)], vec!["h1 (rxe0:1) reaches no other host".into()]);
    assert_eq!(run(3, "h1 --transport verbs --device rxe0"), one_is_dead);
    assert_eq!(run(2, "none --transport psm2"), (vec![], vec![]));
}

fn tails() {
    let ran = launch(2, "ping-pong --transport verbs --sizes 8,1K --json -").record();
    // By default only the smallest size is given the time that a slow device needs.
    let asked = launch(2, "ping-pong --transport verbs --sizes 8,1K --histogram --json -").record();
    for outcome in ran.results.into_iter().take(1).chain(asked.results) {
        let binned: u64 = outcome.histogram.iter().map(|bin| bin.operations).sum();
        assert_eq!(Some(binned), outcome.tail.map(|tail| tail.operations));
    }
}

/// A real bond of two members, under a device that reaches only itself.
fn bond() {
    let scratch = Scratch::new();
    scratch.write(
        "bond",
        "link add lab3 type bond mode balance-xor\nlink add lab4 master lab3 type dummy\n\
         link add lab5 master lab3 type dummy\nlink set lab3 up\n",
    );
    scratch.run("ip -batch bond && sleep 1 && rdma link add rxe3 type rxe netdev lab3").exited(0);
    let ran = launch(2, "bandwidth --transport verbs --device rxe3 --sizes 1M --reps 1 --json -");
    scratch.run("rdma link delete rxe3").exited(0);
    let resolved = ran.record().results.remove(0).resolved;
    assert_eq!(resolved["queue_pairs"], 4);
    assert_eq!(resolved["window"].as_u64().unwrap() % 4, 0);
}

fn side_by_side() {
    launch(2, "ping-pong --transport mpi,verbs,psm2 --sizes 8 --reps 6")
        .exited(0)
        .prints(&["mpi verbs psm2 size µs µs µs", "device rxe0:1"]);
    let outcome = measure(
        2,
        "bandwidth --transport psm2 --mq-stats --window 64 --sizes 8 --messages 640 --reps 3",
    )
    .results
    .remove(0);
    let total = |name| outcome.counters.iter().find(|it| it.name == name).unwrap().total.unwrap();
    // A window of 64 has one acknowledgement.
    assert_eq!(
        [total("sent eager"), total("received expected") + total("received unexpected")],
        [1950.0; 2]
    );
    // Open MPI uses PSM2 only where it sees an active port of that name.
    let beside = format!(
        "rdma dev set rxe2 name hfi1_0; trap 'rdma dev set hfi1_0 name rxe2' EXIT; \
         OMPI_MCA_pml=cm OMPI_MCA_mtl=psm2 {} rankbench ping-pong --transport mpi,psm2 --threads 1,2 --sizes 8 --reps 2 --json -",
        mpirun(2)
    );
    assert_eq!(
        Scratch::new().run(&beside).record().results.iter().filter(|it| it.verified).count(),
        4
    );
}

fn choices() {
    let chosen = |options: &str| {
        let resolved = measure(
            2,
            &format!("bandwidth --transport verbs --sizes 5000 --messages 20 --reps 1 {options}"),
        )
        .results
        .remove(0)
        .resolved;
        ["device", "mtu", "inline"].map(|name| rankbench::record::plain(&resolved[name])).join(" ")
    };
    assert_eq!(chosen(""), "rxe0:1 4096 236");
    assert_eq!(chosen("--device rxe0,RXE1:1"), "rxe0:1 1024 236");
    assert_eq!(chosen("--device rxe0,rxe1 --threads 2"), "rxe0:1,rxe1:1 1024 236");
    assert_eq!(
        chosen(
            "--device rxe2 --gid-index 1 --mtu 512 --inline 0 --service-level 3 --traffic-class 96"
        ),
        "rxe2:1 512 0"
    );
    let swept =
        measure(2, "bandwidth --transport verbs --mtu 512,1K --inline 0,64 --sizes 8 --reps 1");
    let is_used =
        |it: &&Outcome| ["mtu", "inline"].iter().all(|name| it.params[*name] == it.resolved[*name]);
    assert_eq!(swept.results.iter().filter(is_used).count(), 4);
    launch(2, "scatter-gather --transport verbs --chunks 32 --deltas 0,1 --region 1M --reps 1")
        .exited(0)
        .prints(&["gathers at most 32 records"]);
}

fn refusals() {
    let cases: [(&str, &[&str]); 9] = [
        ("ping-pong --pkey 0x8001", &["not in partition 0x8001", "0xffff"]),
        ("read --outstanding-reads 200", &["at most 128 reads"]),
        ("write --persist read --relaxed-ordering on", &["does not flush"]),
        ("ping-pong --device mlx5_0", &["rank 0 on", "no RDMA port 'mlx5_0'", "rxe0:1"]),
        ("ping-pong --device rxe1 --mtu 4096", &["MTU of 1024"]),
        ("ping-pong --gid-index 9", &["no GID 9"]),
        ("ping-pong --sizes 16M", &["rank 0 on", "rxe0:1's limit of 8388608 bytes"]),
        ("probe --match exact", &["does not match", "--match any"]),
        ("probe --strategy mprobe", &["nothing to probe"]),
    ];
    for (arguments, phrases) in cases {
        launch(2, &format!("{arguments} --transport verbs")).failed_with(2, phrases);
    }
    let scratch = Scratch::new();
    let limited = format!(
        "ulimit -l 1024; setpriv --bounding-set -ipc_lock {} rankbench ping-pong --transport verbs --sizes 8,4M --json r.json",
        mpirun(2)
    );
    scratch.run(&limited).failed_with(
        2,
        &["rank 0 on", "locked-memory limit is 1.00 MiB", "needs about", "ulimit -l unlimited"],
    );
    assert_eq!(scratch.record("r.json").results.len(), 1);
    let hidden = format!(
        "mount --bind /dev/null $(realpath /usr/lib/*/libpsm2.so.2) && {} rankbench ping-pong --transport psm2",
        mpirun(2)
    );
    scratch.write("hidden", &hidden);
    scratch
        .run("unshare --mount bash hidden")
        .failed_with(2, &["cannot load PSM2", "install libpsm2"]);
}

/// Last, since the link stays down.
fn link_down() {
    // A message in flight fails its completion, on either rank; with none, both ranks stall.
    let ping_pong = "ping-pong --transport verbs --device rxe0,rxe1";
    let both_ways = "write --bidirectional --transport verbs --device rxe0,rxe1";
    for arguments in [ping_pong, ping_pong, both_ways] {
        Scratch::new().run("ip link set lab1 up; sleep 1").exited(0);
        let ran = faults::interrupt(&format!("{arguments} --timeout 2s"), "ip link set lab1 down");
        assert!(!ran.stderr.contains("rankbench: stopped"), "{}", ran.stderr);
        ran.failed_with(1, &[" on verbs", "a link is down"]);
    }
    launch(2, ping_pong).failed_with(2, &["port is down"]);
}
