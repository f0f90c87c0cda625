//! What the machine, the launcher and the library do to a run, and what the run does to them.

mod support;

use support::{Scratch, UNSHARE, example, mpirun, spied, wait_until};

const QUICK: &str = "ping-pong --sizes 8 --messages 10 --reps 1";

/// A scratch folder, if a job can have two CPUs and mounts of its own.
fn with_mounts() -> Option<Scratch> {
    let scratch = Scratch::new();
    if scratch.run(&format!("[ $(nproc) -gt 1 ] && {UNSHARE} true")).status != 0 {
        support::cannot_run("it needs two CPUs and a mount namespace");
        return None;
    }
    Some(scratch)
}

#[test]
fn threads_on_one_core_are_flagged() {
    let Some(scratch) = with_mounts() else { return };
    let siblings = "echo 0-9999 >list; for cpu in /sys/devices/system/cpu/cpu[0-9]*; do
        mount --bind list $cpu/topology/thread_siblings_list; done";
    scratch.write("run", &format!("{siblings}; {} rankbench {QUICK} --json r.json", mpirun(2)));
    scratch
        .run(&format!("{UNSHARE} bash run"))
        .exited(0)
        .prints(&["two busy threads are on one core"]);
    assert!(scratch.record("r.json").results[0].has_flag("shared-core"));
}

#[test]
fn a_rank_that_shares_its_cpu_with_another_job_is_flagged() {
    let Some(scratch) = with_mounts() else { return };
    let hogs = "for cpu in $(seq $(nproc)); do timeout 60 sh -c 'while :; do :; done' & done";
    let run =
        format!("{} rankbench bandwidth --sizes 1M --messages 2000 --reps 2 --json -", mpirun(2));
    let outcome =
        scratch.run(&format!("{hogs}; {run}; kill $(jobs -p)")).record().results.remove(0);
    assert!(outcome.has_flag("shared-cpu"), "{outcome:?}");
    assert!(outcome.per_rank.iter().any(|rank| rank.involuntary_switches > Some(2)));
}

#[test]
fn the_watchdog_sleeps_while_the_run_goes_well() {
    let scratch = Scratch::new();
    let arguments = "ping-pong --sizes 8 --reps 100000000 --json r.json";
    let job = scratch.start(&format!(
        "echo $$ >launcher; exec {} bash -c 'echo $$ >>ranks; exec rankbench {arguments}'",
        mpirun(2)
    ));
    wait_until("the first results", || scratch.path("r.json").exists());
    let wakes = "for rank in $(cat ranks); do grep -h ^voluntary $(grep -l watchdog /proc/$rank/task/*/status); done | awk '{ all += $2 } END { print NR, all }'";
    let counts = format!("{wakes}; sleep 2; {wakes}; kill $(cat launcher)");
    let counts = support::shell(&counts).current_dir(scratch.path("")).output().unwrap().stdout;
    job.finish();
    let counts: Vec<u64> = String::from_utf8(counts)
        .unwrap()
        .split_whitespace()
        .map(|it| it.parse().unwrap())
        .collect();
    assert!(matches!(counts[..], [2, before, 2, after] if after - before <= 6), "{counts:?}");
}

#[test]
fn what_goes_wrong_beside_the_measuring_ends_the_job() {
    let scratch = Scratch::new();
    let alone = format!("{} rankbench {QUICK}", spied("SPY_FAULT=no-spawn"));
    scratch.run(&alone).failed_with(1, &["cannot start the thread that watches", "ulimit"]);
    let unbound =
        format!("{} --bind-to none {} rankbench {QUICK}", mpirun(2), spied("SPY_FAULT=no-pinning"));
    scratch.run(&unbound).failed_with(1, &["cannot pin a thread to CPU"]);
    let long = "ping-pong --sizes 4M --messages 100000000 --reps 1 --timeout 1s";
    scratch.launch_spied(2, "SPY_FAULT=no-timer", long).failed_with(1, &["the watchdog panicked"]);
    let growing = format!("{} '{}' grow", mpirun(2), example("outside").display());
    scratch
        .run(&growing)
        .failed_with(1, &["asks for 2 threads", "for 1 when the point was checked"]);
}

#[test]
fn a_slow_finalize_is_waited_for() {
    let ran = Scratch::new().launch_spied(2, "SPY_FAULT=slow-finalize", QUICK).exited(0);
    assert_eq!(ran.stderr, "");
}

#[test]
fn another_library_than_the_one_built_against_is_refused() {
    let second = format!(
        "{} rankbench {QUICK} : -np 1 {} rankbench {QUICK}",
        mpirun(1),
        spied("SPY_FAULT=other-library")
    );
    Scratch::new()
        .run(&second)
        .failed_with(2, &["rank 1 on", "has loaded Open MPI v1.10.7", "LD_LIBRARY_PATH"]);
}

#[test]
fn a_lone_doctor_runs_in_a_shell_from_srun_and_copies_do_not() {
    let task = |number| format!("SLURM_PROCID={number} SLURM_STEP_NUM_TASKS=4 rankbench doctor");
    let ran = Scratch::new().run(&task(0)).prints(&["(1 host, 1 rank)"]);
    assert!([0, 3].contains(&ran.status));
    Scratch::new().run(&task(1)).failed_with(2, &["wrong launcher"]);
}

#[test]
fn a_window_that_shared_memory_cannot_hold_is_refused() {
    let Some(scratch) = with_mounts() else { return };
    let small = |region| {
        let run = format!("{} rankbench write --sizes 8 --region {region} --reps 1", mpirun(2));
        scratch.write("run", &format!("mount -t tmpfs -o size=64m small /dev/shm && {run}"));
        scratch.run(&format!("{UNSHARE} bash run"))
    };
    small("100M").failed_with(2, &["/dev/shm", "--shm-size"]);
    small("32M").exited(0);
}

#[test]
fn memory_is_admitted_with_room_for_the_librarys_copies() {
    let Some(scratch) = with_mounts() else { return };
    // Two ranks have 600 MiB of buffers, and the library may copy them twice.
    let run = format!("{} rankbench reduce-scatter --sizes 100M --reps 1", mpirun(2));
    let lie = "sed 's/^MemAvailable.*/MemAvailable: 1048576 kB/' /proc/meminfo >meminfo; mount --bind meminfo /proc/meminfo";
    scratch.write("run", &format!("{lie}; {run}"));
    scratch
        .run(&format!("{UNSHARE} bash run"))
        .failed_with(2, &["the library's copies need 1.76 GiB"]);
}

#[test]
fn contexts_are_shared_unless_psm2_is_measured() {
    let scratch = Scratch::new();
    let step = "[[step]]\npattern = 'ping-pong'\nsizes = 8\nreps = 1\n";
    scratch.write("mpi.toml", step);
    scratch.write("psm2.toml", &format!("{step}transport = 'psm2'\n"));
    for (arguments, value) in [
        ("suite mpi.toml", "unset"),
        ("suite rdma", "unset"),
        ("suite psm2.toml", "1"),
        ("suite mpi.toml --transport psm2", "1"),
    ] {
        scratch.launch_spied(2, "SPY_MULTI_EP=seen", arguments);
        assert_eq!(scratch.text("seen"), value, "{arguments}");
    }
}
