//! No output costs the user a file, and none leaves a verdict that is not this run's.

mod support;

use support::{PROJECT, Scratch, mpirun};

const QUICK: &str = "ping-pong --sizes 8 --messages 10 --reps 1";

/// A folder with a plan, and with the sample record under each of these names.
fn with_records(names: &[&str]) -> (Scratch, String) {
    let scratch = Scratch::new();
    let sample = std::fs::read_to_string(format!("{PROJECT}/tests/samples/record-1.json")).unwrap();
    scratch.run("mkdir old new d").exited(0);
    scratch.write("p.toml", "[[step]]\npattern = 'ping-pong'\nsizes = 8\nreps = 1\n");
    names.iter().for_each(|name| scratch.write(name, &sample));
    (scratch, sample)
}

#[test]
fn no_output_replaces_an_input_another_output_or_a_record() {
    let names = ["a.json", "b.json", "old/1.json", "new/1.json"];
    let (scratch, sample) = with_records(&names);
    let launch = format!("{} rankbench", mpirun(2));
    scratch.run("ln -s y link; ln a.json hard; head -c 300 a.json >cut").exited(0);
    let (plan, cut) = (scratch.text("p.toml"), scratch.text("cut"));
    for command in [
        "rankbench report -o *.json".into(),
        "rankbench report a.json -o cut".into(),
        "rankbench report a.json -o hard".into(),
        "rankbench report a.json -o /dev/stdout >>a.json".into(),
        "rankbench compare old new --json new/1.json".into(),
        "rankbench compare old new --json b.json".into(),
        format!("{launch} suite p.toml --resume a.json --json n.json --csv a.json"),
        format!("{launch} suite p.toml --junit d/../p.toml"),
        format!("{launch} {QUICK} --json y --csv d/../y"),
        format!("{launch} {QUICK} --json y --html link"),
        format!("{launch} {QUICK} --junit b.json"),
    ] {
        scratch.run(&command).failed_with(2, &["would be lost"]);
    }
    scratch.launch(2, "suite p.toml --no-such-option --junit p.toml").exited(2);
    scratch
        .launch(2, &format!("{QUICK} --json - --csv /dev/stdout"))
        .failed_with(2, &["the same file"]);
    assert!(names.iter().all(|name| scratch.text(name) == sample));
    assert_eq!((scratch.text("p.toml"), scratch.text("cut")), (plan, cut));
    assert!(!scratch.path("y").exists());
}

#[test]
fn a_descriptor_is_written_to_and_not_replaced() {
    let (scratch, _) = with_records(&["a.json"]);
    for output in [
        "/dev/fd/1 >>log",
        "/dev/stdout >>log",
        "log >>log",
        "/dev/fd/3 3>>log",
        "/dev/stderr 2>>log",
    ] {
        scratch.write("log", "precious\n");
        scratch.run(&format!("rankbench report a.json -o {output}")).exited(0);
        assert!(scratch.text("log").starts_with("precious\n<!DOCTYPE"), "{output}");
    }
    for name in ["/dev/stdout", "/dev/fd/1"] {
        let arguments = format!("{QUICK} --json {name} --csv /dev/null --html /dev/null");
        assert_eq!(scratch.launch(2, &arguments).record().results.len(), 1);
    }
}

#[test]
fn a_dangling_link_is_followed_and_a_pipe_needs_a_reader() {
    let (scratch, _) = with_records(&[]);
    scratch.run("ln -s d/real.json link; mkfifo pipe").exited(0);
    scratch.launch(2, &format!("{QUICK} --json link")).exited(0);
    assert!(scratch.path("link").is_symlink() && scratch.record("d/real.json").complete);
    scratch
        .launch(2, &format!("{QUICK} --json pipe --timeout 1s"))
        .failed_with(2, &["nothing reads that pipe"]);
    scratch
        .run(&format!("cat pipe >got & {} rankbench {QUICK} --json pipe && wait", mpirun(2)))
        .exited(0);
    assert!(scratch.record("got").complete);
}

#[test]
fn the_junit_file_holds_the_error_of_a_run_that_fails_or_is_refused() {
    let scratch = Scratch::new();
    scratch.launch(2, &format!("{QUICK} --junit green.xml")).exited(0);
    assert!(!scratch.text("green.xml").contains("<error"));
    for (ranks, spy, arguments, error) in [
        (2, "", "ping-pong --sizes 2G", "beyond MPI"),
        (2, "", "ping-pong --sizes lots", "is not a size"),
        (1, "", "pingpong", "no pattern"),
        (1, "", QUICK, "at least 2 ranks"),
        (2, "", "suite absent.toml", "cannot read the plan"),
        (2, "", "ping-pong --json no/folder/r.json", "cannot write"),
        (2, "SPY_FAULT=corrupt", QUICK, "verification failed"),
        (2, "SPY_FAULT=error", QUICK, "MPI_"),
        (2, "SPY_FAULT=other-library", QUICK, "was built with"),
        // Rank 0 does not hear of this one, and may be killed.
        (2, "SPY_FAULT=error SPY_RANK=1", QUICK, "incomplete"),
    ] {
        scratch.write("r.xml", &scratch.text("green.xml"));
        assert_ne!(
            scratch.launch_spied(ranks, spy, &format!("{arguments} --junit=r.xml")).status,
            0
        );
        let xml = scratch.text("r.xml");
        assert!(xml.contains("<error") && xml.contains(error), "{arguments}: {xml}");
    }
    scratch.run("rankbench ping-pong --sizes 2G --dry-run --junit green.xml").exited(2);
    assert!(!scratch.text("green.xml").contains("<error"));
}

#[test]
fn a_run_that_fails_before_its_first_sample_has_a_record_beside_an_earlier_one() {
    let (scratch, sample) = with_records(&["old/1.json"]);
    let fail =
        |spy, name| scratch.launch_spied(2, spy, &format!("{QUICK} --timeout 1s --json {name}"));
    fail("SPY_FAULT=corrupt", "new/1.json").failed_with(1, &["The record is in new/1.json"]);
    assert!(scratch.record("new/1.json").error.unwrap().contains("verification failed"));
    for (spy, error) in
        [("SPY_FAULT=corrupt", "verification failed"), ("SPY_FAULT=hang SPY_RANK=1", "stalled")]
    {
        fail(spy, "old/1.json").failed_with(1, &["The record is in old/1.failed.json"]);
        assert!(scratch.record("old/1.failed.json").error.unwrap().contains(error));
    }
    scratch.run("rm old/1.failed.json").exited(0);
    fail("SPY_FAULT=error SPY_RANK=1", "old/1.json").exited(1);
    assert!(!scratch.record("old/1.failed.json").complete);
    assert_eq!(scratch.text("old/1.json"), sample);
    scratch.run("rankbench compare old old").exited(0).prints(&["Launches: 1 old, 1 new"]);
}

#[test]
fn a_last_save_that_fails_is_reported() {
    let scratch = Scratch::new();
    let arguments = "ping-pong --sizes 8,32 --reps 1 --timeout 1s --html /dev/full";
    scratch
        .launch_spied(2, "SPY_FAULT=hang SPY_SIZE=32", arguments)
        .failed_with(1, &["stalled", "The last save failed too", "/dev/full"]);
}
