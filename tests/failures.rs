//! Each failure gives one message for the whole job, with cause and fix, and the right status.

mod support;

use support::{
    BINARY, IS_OPEN_MPI, MPIRUN, Scratch, UNSHARE, across_hosts, example, faults, launch, mpirun,
    spied,
};

#[test]
fn a_request_that_cannot_run_is_refused() {
    let post_list =
        if cfg!(feature = "verbs") { "--post-list is an option of verbs" } else { "--post-list" };
    let cases: &[(usize, &str, &[&str])] = &[
        (3, "pingpong", &["no pattern 'pingpong'", "nearest is 'ping-pong'"]),
        (3, "ping-pong --sizes 4M..1", &["runs backward", "write 1..4M"]),
        (2, "ping-pong --sizes 8,lots", &["'lots' is not a size"]),
        (2, "ping-pong --sizes 8,2G", &["2 GiB is beyond MPI's limit"]),
        (2, "ping-pong --sizes 4294967304", &["beyond MPI's limit"]),
        (2, "bandwidth --sizes 1G --window 60000", &["of memory on", "smaller --sizes"]),
        (1, "ping-pong", &["at least 2 ranks", "mpirun -np 2"]),
        (3, "fan-in --receivers 3 --receiver-mode processes", &["3 receivers", "at least 4 ranks"]),
        (2, "ping-pong --threads 2 --thread-level single", &["--thread-level multiple"]),
        (2, "ping-pong --json no/such/folder/r.json", &["cannot write no/such/folder/r.json"]),
        (2, "ping-pong --json r --csv ./r", &["the same file"]),
        (2, "ping-pong --threads 1..200+1 --sizes 1..200+1", &["over 4096 points"]),
        (2, "ping-pong --pairing across-hosts", &["cannot be met", "--map-by node"]),
        (2, "ping-pong --mq-stats", &["add --transport psm2"]),
        (2, "bandwidth --post-list 4", &[post_list]),
        (2, "bandwidth --signal-every 4", &["--signal-every has no meaning here on mpi"]),
        (2, "allreduce --transport psm2", &["lacks collectives", "--transport mpi"]),
        (2, "ping-pong --sizes 1,000", &["would be two", "write 1000"]),
        (2, "barrier --verify all", &["no data to check"]),
        (2, "cas --sizes 16", &["8 bytes"]),
        (2, "write --region 1K --sizes 4K", &["give --region 4096 or more"]),
        (
            2,
            "write --sizes 8 --memory huge:1G --region 1T",
            &["no 1 GiB huge pages", "nr_hugepages"],
        ),
        (2, "ping-pong --limit 'bandwidth > 1 MB/s'", &["matches no result"]),
    ];
    for (ranks, arguments, phrases) in cases {
        assert_eq!(
            launch(*ranks, arguments).failed_with(2, phrases).stdout.matches("median").count(),
            0
        );
    }
}

#[test]
fn a_missing_adapter_is_named_with_its_host() {
    if std::path::Path::new("/sys/class/infiniband")
        .read_dir()
        .is_ok_and(|mut devices| devices.next().is_some())
    {
        return support::cannot_run("this host has an adapter");
    }
    launch(2, "ping-pong --transport psm2").failed_with(2, &["rank 0 on", "PSM2"]);
    let expected = if cfg!(feature = "verbs") {
        "there is no RDMA device"
    } else {
        "verbs needs the Cargo feature"
    };
    launch(2, "ping-pong --transport mpi,verbs").failed_with(2, &[expected]);
}

#[test]
fn a_refused_or_failed_start_leaves_existing_files_alone() {
    let (scratch, spy) = (Scratch::new(), spied("SPY_FAULT=corrupt"));
    ["r.json", "r.csv"].into_iter().for_each(|name| scratch.write(name, "precious"));
    scratch.launch(2, "ping-pong --sizes 2G --json r.json --csv r.csv").exited(2);
    scratch
        .run(&format!("{} {spy} rankbench ping-pong --json r.json --csv r.csv", mpirun(2)))
        .exited(1);
    assert_eq!([scratch.text("r.json"), scratch.text("r.csv")], ["precious"; 2]);
}

#[test]
fn ranks_that_differ_are_refused() {
    let (scratch, other) = (Scratch::new(), example("outside"));
    let mixed = |second: &str| {
        scratch.run(&format!("{} rankbench ping-pong --sizes 8 : -np 2 {second}", mpirun(1)))
    };
    mixed("rankbench ping-pong --sizes 16")
        .failed_with(2, &["rank 1 on", "different options", "--sizes 16"]);
    mixed("rankbench nonsense").failed_with(2, &["different options"]);
    mixed(&format!("'{}' ping-pong --sizes 8", other.display()))
        .failed_with(2, &["different build"]);
}

#[test]
fn the_wrong_launcher_is_found_out() {
    let other = if *IS_OPEN_MPI { "mpirun.mpich" } else { "mpirun.openmpi --oversubscribe" };
    let ran = Scratch::new().run(&format!("{other} -np 3 '{BINARY}' ping-pong"));
    if ran.status == 127 {
        return support::cannot_run("it needs a second MPI");
    }
    ran.failed_with(2, &["3 copies", "alone", "wrong launcher"]);
}

#[test]
fn a_missing_thread_level_is_refused() {
    let command =
        format!("{} {} rankbench ping-pong --threads 2", mpirun(2), spied("SPY_FAULT=no-threads"));
    Scratch::new().run(&command).failed_with(2, &["MPI_THREAD_MULTIPLE", "use processes"]);
}

#[test]
fn a_binding_narrower_than_the_threads_is_refused() {
    // With a boot id of its own, each rank has this machine's CPUs to itself.
    let scratch = Scratch::new();
    scratch.write("alone", "id=$(mktemp -p .); echo $$ >$id; mount --bind $id /proc/sys/kernel/random/boot_id && exec \"$@\"");
    if scratch.run(&format!("[ $(nproc) -gt 1 ] && {UNSHARE} bash alone true")).status != 0 {
        return support::cannot_run("it needs two CPUs and a mount namespace");
    }
    let launch = |binding| {
        scratch.run(&format!("{UNSHARE} {} --bind-to {binding} unshare --mount bash alone rankbench ping-pong --threads 2 --sizes 8 --messages 1 --reps 1", mpirun(2)))
    };
    launch("hwthread").failed_with(2, &["has 2 threads", "1 CPU", "--bind-to none"]);
    assert!(!launch("none").exited(0).stdout.contains("oversubscribed"));
}

#[test]
fn a_panic_or_an_error_on_one_rank_ends_the_job() {
    let (scratch, outside, spy) =
        (Scratch::new(), example("outside"), spied("SPY_FAULT=error SPY_RANK=2"));
    scratch
        .run(&format!("RUST_BACKTRACE=1 {} '{}' panic", mpirun(2), outside.display()))
        .failed_with(1, &["rank 1 on", "the kernel gave up"]);
    scratch
        .run(&format!("{} {spy} rankbench ping-pong", mpirun(4)))
        .failed_with(1, &["rank 2 on", "failed"]);
}

#[test]
fn a_stall_names_the_point_and_the_peer_and_keeps_the_earlier_points() {
    for (stuck, phrases) in
        [(2, ["rank 0 on", "waiting for rank 2 on "]), (3, ["rank 1 on", "waiting for rank 3 on "])]
    {
        let (scratch, spy) =
            (Scratch::new(), spied(&format!("SPY_FAULT=hang SPY_SIZE=32 SPY_RANK={stuck}")));
        let ran = scratch.run(&format!(
            "{} {spy} rankbench ping-pong --sizes 8..64 --timeout 1s --json r.json",
            mpirun(4)
        ));
        ran.failed_with(1, &["ping-pong on mpi, 32 B", phrases[0], phrases[1]]);
        let record = scratch.record("r.json");
        assert_eq!(
            (record.complete, record.results.iter().map(|it| it.size).collect()),
            (false, vec![8, 16])
        );
    }
}

#[test]
fn a_rank_that_idles_through_a_long_sample_is_no_stall() {
    let ran = launch(3, "ping-pong --sizes 4M --messages 8000 --reps 1 --timeout 1s");
    ran.exited(0).prints(&["the spare rank 2 idles"]);
}

#[test]
fn signals_end_the_job_and_keep_what_was_measured() {
    faults::signals("mpi");
    faults::interrupt("ping-pong --transport tcp --timeout 2s", "kill -STOP $(cat 1)")
        .failed_with(1, &["rank 0 on", "ping-pong on tcp, 8 B", "stalled for"]);
}

/// If it did not, Open MPI would kill rank 0 before that has saved and spoken.
#[test]
fn a_rank_that_is_signalled_first_waits_for_rank_0() {
    let harm = "kill -TERM $(cat 1); sleep 0.2; kill -0 $(cat 1) && kill -TERM $(cat 0)";
    let ran = faults::interrupt("ping-pong", harm);
    assert!(ran.stderr.contains("rankbench: stopped: SIGTERM"), "{ran:?}");
}

#[test]
fn a_lack_of_disk_reader_or_memory_is_named() {
    faults::resources("mpi");
}

#[test]
fn a_cut_link_ends_the_job() {
    let scratch = Scratch::new();
    // The launcher's own connection to the host is cut too, so it gets the link back to clean up.
    let cut = "until [ -e r.json ]; do sleep 0.1; done; on node2 ip link set eth0 down; sleep 4; on node2 ip link set eth0 up";
    let command = format!(
        "({cut}) & {} rankbench ping-pong --sizes 8 --reps 100000000 --timeout 2s --json r.json",
        across_hosts(2)
    );
    let Some(ran) = scratch.on_hosts(2, &command) else { return };
    assert!(
        ran.status != 0
            && ran.stderr.contains("rank 0 on node1")
            && ran.stderr.contains("a link is down"),
        "{} {ran:?}",
        *MPIRUN
    );
    assert!(!scratch.record("r.json").complete);
}
