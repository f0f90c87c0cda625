//! Verbs under the profiles of real adapters in `tests/support/adapter.c`.

use itertools::Itertools;
use rankbench::record::{Outcome, plain};

use crate::support::{Ran, Scratch, mpirun};
use crate::{example, under};

/// Each with the inline size and the queue pairs that it should get, and whether it has atomics.
const PROFILES: [(&str, u64, u64, bool); 6] = [
    ("connectx-3", 236, 1, true),
    ("connectx-7", 236, 2, true),
    ("e810", 96, 1, false),
    ("broadcom", 96, 1, true),
    ("hisilicon", 32, 1, true),
    ("omni-path", 0, 1, true),
];

/// Threads with several peers, receives without a payload, and sizes around every inline limit.
const STEPS: [&str; 4] = [
    "pattern = 'fan-in'\nsizes = '33,97'",
    "pattern = 'write'\nsizes = 33\nimmediate = true\npersist = 'read'",
    "pattern = 'probe'\nsizes = 9000\nsize-dist = 'uniform'",
    "pattern = 'scatter-gather'\nsizes = 64\nchunks = 6\nmode = 'zero-copy'\nregion = '1M'",
];

/// `settings` start with a profile's name.
fn run(settings: &str, arguments: &str) -> Ran {
    let under = under(settings);
    Scratch::new().run(&format!("{} {under} rankbench {arguments}", mpirun(2)))
}

/// A plan of brief steps on verbs.
fn plan(scratch: &Scratch, steps: &[&str]) -> &'static str {
    let brief = "[[step]]\ntransport = 'verbs'\nmessages = 40\nreps = 1\nwindow = 16";
    scratch.write("plan.toml", &steps.iter().map(|step| format!("{brief}\n{step}\n")).join(""));
    "suite plan.toml --json -"
}

fn traced<'a>(ran: &'a Ran, start: &'a str) -> impl Iterator<Item = &'a str> {
    ran.stderr.lines().filter_map(move |line| line.strip_prefix("adapter: ")?.strip_prefix(start))
}

fn chosen(outcome: &Outcome, name: &str) -> String {
    outcome.resolved.get(name).map(plain).unwrap_or_default()
}

pub fn profiles() {
    for (name, inline, queue_pairs, has_atomics) in PROFILES {
        let (scratch, under) = (Scratch::new(), under(name));
        let conform = format!("{} {under} '{}' verbs", mpirun(2), example("conformance"));
        let ran = scratch.run(&conform).exited(0).prints(&["Immediates holds", "Lacking holds"]);
        assert_eq!(ran.stdout.contains("Atomics holds"), has_atomics, "{name}");
        let suite = plan(&scratch, &STEPS);
        let results =
            scratch.run(&format!("{} {under} rankbench {suite}", mpirun(3))).record().results;
        assert!(results.len() == 5 && results.iter().all(|it| it.verified), "{name}");
        let resolved = ["inline", "queue_pairs"].map(|name| results[0].resolved[name].as_u64());
        assert_eq!(resolved, [Some(inline), Some(queue_pairs)], "{name}");
    }
}

pub fn limits() {
    let verbs = "--transport verbs --sizes 8 --reps 1";
    run("e810", &format!("ping-pong {verbs} --inline 128"))
        .failed_with(2, &["rank 0 on", "128 bytes inline", "smaller --inline"]);
    run("hisilicon", &format!("ping-pong {verbs} --inline 64"))
        .failed_with(2, &["grants 32 bytes inline", "smaller --inline"]);
    // Soft-RoCE takes a retry count of 7 for no limit, so only a lower one ends this.
    run("broadcom DEAF=1", &format!("read {verbs} --qp-timeout 10 --retry-count 1"))
        .failed_with(1, &["retry counter exceeded", "does not answer"]);
    // A broken device is in the way only of those who need it.
    run("e810 MUTE=1", &format!("ping-pong {verbs} --device rxe1")).exited(0);
    // It is within max_qp_wr, and refused before the first window is measured.
    let scratch = Scratch::new();
    let windows = format!("bandwidth {verbs} --queue-pairs 1 --window 64,10000 --json r.json");
    scratch
        .run(&format!("{} {} rankbench {windows}", mpirun(2), under("connectx-7")))
        .failed_with(2, &["10024 requests", "smaller --window"]);
    assert!(!scratch.path("r.json").exists());
}

/// Rank 1 has `other` settings too.
fn unlike(settings: &str, other: &str, arguments: &str) -> Ran {
    let ping_pong =
        "rankbench ping-pong --transport verbs --sizes 8 --messages 9 --reps 1 --json -";
    let [first, second] = ["", other].map(|more| under(&format!("{settings} {more}")));
    let ranks = format!("{first} {ping_pong} {arguments} : -np 1 {second} {ping_pong} {arguments}");
    Scratch::new().run(&format!("{} {ranks}", mpirun(1)))
}

pub fn subnets_and_partitions() {
    let used = |ran: Ran, name| ran.record().results.iter().map(|it| chosen(it, name)).join(" ");
    assert_eq!(used(unlike("connectx-3", "CROSSED=1", ""), "address"), "LID 1");
    unlike("connectx-3", "CROSSED=1", "--device rxe0:1")
        .failed_with(2, &["different networks", "0xfe80000000000001", "--device"]);

    let tenants = "connectx-7 PKEYS=7fff,8003,8004,8005";
    assert_eq!(used(unlike(tenants, "PKEYS=7fff,8005", ""), "pkey"), "0x8005");
    assert_eq!(used(unlike(tenants, "", "--pkey 0X8004,5"), "pkey"), "0x8004 0x8005");
    unlike(tenants, "PKEYS=7fff", "").failed_with(2, &["share no partition", "0x8003"]);
}

/// What reaches the library of the options and the defaults.
pub fn requests() {
    let traced_step = |profile: &str, step: &str| {
        let scratch = Scratch::new();
        let (under, suite) = (under(&format!("{profile} TRACE=1")), plan(&scratch, &[step]));
        scratch.run(&format!("{} {under} rankbench {suite}", mpirun(2))).exited(0)
    };
    let distinct = |ran: &Ran, start| traced(ran, start).unique().sorted().join("; ");

    let options = "queue-pairs = 4\nqp-timeout = 18\nretry-count = 3\noutstanding-reads = 2";
    let ran = traced_step("hisilicon", &format!("pattern = 'read'\nsizes = 5000\n{options}"));
    assert_eq!(distinct(&ran, "timeout "), "18, 3 retries, 2 reads");
    assert_eq!(distinct(&ran, "registers "), "local, relaxed; remote, relaxed");
    let bytes =
        traced(&ran, "queue pair in a thread domain carried ").map(|it| it.parse().unwrap());
    let reads = bytes.map(|bytes: u64| bytes / 5000).filter(|&reads| reads > 0).collect_vec();
    let is_even = |four: &[u64]| four.iter().all(|reads| reads.abs_diff(four[0]) <= 1);
    assert!(reads.len() >= 4 && reads.len() % 4 == 0 && reads.chunks(4).all(is_even), "{reads:?}");
    let labels = traced(&ran, "connects with label ").map(|it| it.parse::<u32>().unwrap() % 256);
    assert_eq!(labels.unique().sorted().collect_vec(), [0, 1, 2, 3]);

    let ran = traced_step("broadcom", "pattern = 'write'\nsizes = 8\npersist = 'read'");
    assert_eq!(distinct(&ran, "registers "), "local, strict; remote, strict");
}

pub fn paging() {
    let write = "write --transport verbs --sizes 4K --region 64K --messages 9 --reps 1 \
                 --memory file:/dev/shm/region --json -";
    let ran = run(&format!("connectx-7 TRACE=1 PIN_ERROR={}", libc::EFAULT), write);
    assert_eq!(traced(&ran, "prefetches ").unique().collect_vec(), ["65536"]);
    assert_eq!(chosen(&ran.record().results[0], "paging"), "on demand, prefetched");
    run(&format!("connectx-7 PIN_ERROR={}", libc::ENOMEM), write)
        .failed_with(2, &["cannot register memory"]);
}

pub fn load_on_another_level() {
    let options = "--sizes 8 --duration 500ms --load put-incast,incast,alltoall --service-level 1 --load-service-level 5";
    let launch = format!("{} --tag-output {}", mpirun(4), under("broadcom TRACE=1"));
    let scratch = Scratch::new();
    let ran = scratch
        .run(&format!("{launch} rankbench ping-pong --transport verbs {options} --json r.json"))
        .exited(0);
    let loaded = scratch.record("r.json").results.split_off(1);
    assert!(
        loaded.iter().all(|it| it.figures["load_bytes_per_second"] > 0.0 && !it.series.is_empty())
    );
    for rank in &loaded[2].per_rank {
        let own =
            ran.stderr.lines().filter(|line| line.contains(&format!(",{}]<stderr>", rank.rank)));
        let levels =
            own.filter_map(|line| line.split_once("adapter: level ")).map(|it| it.1).unique();
        assert_eq!(levels.collect_vec(), [if rank.role == "load" { "5" } else { "1" }]);
    }
}
