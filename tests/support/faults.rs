//! Things that go wrong in mid-run, on any transport.

use std::path::Path;

use super::{Ran, Scratch, UNSHARE, mpirun, wait_until};

/// Starts a run that would take hours, does `harm` to it once it has results, and checks what is
/// left. `harm` is a shell command that finds the process ids in the files `launcher`, `0` and `1`.
pub fn interrupt(arguments: &str, harm: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.write("rank", "echo $$ >${OMPI_COMM_WORLD_RANK:-$PMI_RANK}; exec \"$@\"");
    let arguments = format!("{arguments} --sizes 8,16 --reps 100000000 --json r.json");
    let segments = || {
        std::fs::read_dir("/dev/shm")
            .unwrap()
            .filter(|it| it.as_ref().unwrap().file_name().to_string_lossy().starts_with("psm2"))
            .count()
    };
    let before = segments();
    let job = scratch
        .start(&format!("echo $$ >launcher; exec {} bash rank rankbench {arguments}", mpirun(2)));
    wait_until("the first results", || scratch.path("r.json").exists());
    assert!(super::shell(harm).current_dir(scratch.path("")).status().unwrap().success());
    let ran = job.finish();
    let record = scratch.record("r.json");
    assert!(ran.status != 0 && ran.status != 124, "{ran:?}");
    assert!(!record.complete && record.results[0].samples > 0 && record.results[0].verified);
    for rank in ["0", "1"] {
        let status = Path::new("/proc").join(scratch.text(rank).trim()).join("status");
        wait_until("the ranks to end", || {
            std::fs::read_to_string(&status).map_or(true, |text| text.contains("zombie"))
        });
    }
    assert_eq!(
        std::fs::read_dir(scratch.path("")).unwrap().count(),
        5,
        "no file but the record is left"
    );
    assert_eq!(segments(), before);
    ran
}

/// A rank that is killed or stopped, and a launcher that is told to end.
pub fn signals(transport: &str) {
    let arguments = format!("ping-pong --transport {transport} --timeout 2s");
    let killed = interrupt(&arguments, "kill -KILL $(cat 1)");
    assert!((killed.stdout + &killed.stderr).contains("Killed"), "the launcher names the cause");
    // How long depends on whether the other rank was waiting for a message or at a barrier.
    interrupt(&arguments, "kill -STOP $(cat 1)")
        .failed_with(1, &["rank 0 on", &format!("ping-pong on {transport}, 8 B"), "stalled for"]);
    interrupt(&arguments, "kill -STOP $(cat 0)").failed_with(1, &["rank 1 on", "stalled for"]);
    for signal in ["TERM", "INT"] {
        let ran = interrupt(&arguments, &format!("kill -{signal} $(cat launcher)"));
        assert!(ran.stderr.contains("rankbench: stopped: SIG"), "{ran:?}");
    }
}

/// A full disk, a closed pipe and too little memory.
pub fn resources(transport: &str) {
    let (scratch, launch) = (Scratch::new(), mpirun(2));
    let sweep = format!("rankbench ping-pong --transport {transport} --reps 2");

    let closed =
        format!("{launch} bash -c 'exec > >(true); wait $!; exec {sweep} --sizes 8 --json r.json'");
    scratch.run(&closed).failed_with(1, &["cannot write standard output", "Broken pipe"]);
    assert_eq!(scratch.record("r.json").results.len(), 1);

    let large = format!("rankbench bandwidth --transport {transport} --sizes 4M --window 480");
    let limited = format!("{launch} bash -c 'ulimit -v 1800000; exec {large}'");
    scratch.run(&limited).failed_with(2, &["memory"]);

    // One page holds the record of the first point, and a second that of a draft, but not of all.
    let full = format!(
        "mount -t tmpfs -o size=8k full disk && {{ {launch} {sweep} --json disk/r.json; s=$?; cp -r disk kept; exit $s; }}"
    );
    scratch.write("full", &full);
    let ran = scratch.run(&format!("mkdir disk; {UNSHARE} true || exit 125; {UNSHARE} bash full"));
    if ran.status == 125 {
        return super::cannot_run("a mount namespace, for a full disk");
    }
    ran.failed_with(1, &["cannot write disk/r.json", "No space left"]);
    assert!(!scratch.record("kept/r.json").complete);
    assert_eq!(std::fs::read_dir(scratch.path("kept")).unwrap().count(), 1);
}
