//! Suites, limits and the commands that read records, through the command line.

mod support;

use itertools::Itertools;
use rankbench::transport::Capability;
use support::{PROJECT, Scratch, launch, mpirun, spied};

const PLAN: &str = "[[step]]\npattern = 'ping-pong'\nsizes = 8\nreps = 6\nlimits = { latency = '< 1 s' }\n\n\
                    [[step]]\npattern = 'bandwidth'\nsizes = '16,32'\nreps = 6\n";

#[test]
fn only_rank_0_needs_the_plan_and_a_missed_limit_gives_3() {
    let scratch = Scratch::new();
    scratch.write("plan.toml", &format!("{PLAN}limits = {{ bandwidth = '> 900 TB/s' }}\n"));
    let suite = "rankbench suite plan.toml --json r.json --junit r.xml --html r.html";
    let ran = scratch.run(&format!("{} {suite} : -np 1 -wdir / {suite}", mpirun(1))).exited(3);
    let record = scratch.record("r.json");
    ran.prints(&["FAIL", &record.ranks[0].host]);
    assert_eq!(record.checks.iter().map(|check| check.passed).collect_vec(), [true, false, false]);
    assert_eq!(scratch.text("r.xml").matches("<failure").count(), 2);
    assert!(record.complete && scratch.text("r.html").contains("ping-pong"));
}

#[test]
fn the_whole_plan_is_checked_before_anything_runs() {
    let scratch = Scratch::new();
    for (last, phrases) in [
        ("sizes = '2G'", ["line 12", "beyond MPI's limit"]),
        ("threads = 2", ["line 12", "--thread-level multiple"]),
        ("threds = 2", ["line 14", "--threads"]),
    ] {
        scratch.write("plan.toml", &format!("{PLAN}\n[[step]]\npattern = 'ping-pong'\n{last}\n"));
        assert!(
            !scratch
                .launch(2, "suite plan.toml --json r.json")
                .failed_with(2, &phrases)
                .stdout
                .contains("median")
        );
        assert!(!scratch.path("r.json").exists());
    }
}

#[test]
fn an_interrupted_suite_is_resumed() {
    let (scratch, spy) = (Scratch::new(), spied("SPY_FAULT=hang SPY_SIZE=32"));
    scratch.write("plan.toml", PLAN);
    scratch
        .run(&format!("{} {spy} rankbench suite plan.toml --timeout 1s --json r.json", mpirun(2)))
        .exited(1);
    let before = scratch.record("r.json");
    scratch.launch(3, "suite plan.toml --resume r.json").failed_with(2, &["ranks or hosts"]);
    scratch.launch(2, "suite plan.toml --resume r.json").exited(0);
    let after = scratch.record("r.json");
    assert_eq!((before.complete, before.results.len(), after.complete), (false, 2, true));
    assert_eq!((&after.results[0], &after.checks), (&before.results[0], &before.checks));
    assert_eq!(
        after.results.iter().map(|it| (it.size, it.samples)).collect_vec(),
        [(8, 6), (16, 6), (32, 6)]
    );
}

#[test]
fn a_dry_run_lists_the_points_without_a_launcher() {
    Scratch::new()
        .run("rankbench suite Quick --dry-run")
        .exited(0)
        .prints(&["bandwidth on mpi, 4 MiB", "In all: 69 points, at most"]);
}

#[test]
fn a_dry_run_refuses_what_no_job_could_run() {
    let dry_run = |arguments| Scratch::new().run(&format!("rankbench {arguments} --dry-run"));
    for (arguments, phrase) in [
        ("ping-pong --sizes 8,2G", "beyond MPI's limit"),
        ("scatter-gather --sizes 128M --chunks 32", "beyond MPI's limit"),
        ("cas --sizes 16", "8 bytes"),
        ("ping-pong --interval 2s", "goes with --duration"),
        ("ping-pong --duration 1m --reps 3", "without a pause"),
        ("ping-pong --duration 1m --interval 1ms", "50ms or more"),
        ("bisection --duration 1m", "use soak"),
        (
            "ping-pong --load outcast",
            "any of none, incast, alltoall, put-incast, get-broadcast, all",
        ),
        ("ping-pong --load-share 50%", "go with --load"),
        ("ping-pong --load incast --load-share 100%", "under 100%"),
        ("ping-pong --load get-broadcast --transport tcp", "which tcp lacks"),
        ("ping-pong --limit 'impact < 2'", "matches no result"),
        ("bandwidth --histogram", "is of a latency"),
        ("allreduce --sizes 3", "multiple of 4"),
        ("write --region 1K --sizes 4K", "--region 4096"),
    ] {
        dry_run(arguments).failed_with(2, &[phrase]);
    }
    dry_run("fan-in --receivers 5000 --receiver-mode processes").exited(0);
    dry_run("all-pairs --per-host").exited(0);
    dry_run("suite soak --duration 2H").exited(0).prints(&["at most 7200 s"]);
    dry_run("barrier --load ' Put_Incast, all-to-all'")
        .exited(0)
        .prints(&["(load=none)", "3 points"]);
}

#[test]
fn a_plan_with_too_many_points_is_refused_in_little_memory() {
    let scratch = Scratch::new();
    scratch
        .write("plan.toml", &"[[step]]\npattern = 'ping-pong'\nsizes = '1..4096+1'\n".repeat(3000));
    scratch
        .run("ulimit -v 2000000; rankbench suite plan.toml --dry-run")
        .failed_with(2, &["line 73", "over 100000 points"]);
}

#[test]
fn the_help_describes_every_command() {
    let registry = rankbench::patterns::built_in();
    let lines = registry.patterns().map(|it| format!("{} {}", it.name, it.summary)).collect_vec();
    let help = Scratch::new().run("rankbench --help").exited(0);
    help.prints(&lines.iter().map(String::as_str).collect_vec())
        .prints(&["suite Run a built-in suite"]);
}

#[test]
fn built_in_suites_run_and_skip_what_cannot() {
    for (name, level) in [
        ("quick", "single"),
        ("acceptance", "single"),
        ("threads", "multiple"),
        ("rdma", "single"),
        ("zero-copy", "single"),
    ] {
        let record = launch(2, &format!("suite {name} --json -")).record();
        assert_eq!(record.run.thread_level, level);
        assert!(record.results.iter().all(|it| it.skipped.is_some() != it.time.is_some()));
        assert!(
            name == "rdma" || record.results.iter().filter(|it| it.verified).count() > 8,
            "{name}"
        );
    }
    launch(2, "suite acceptance").exited(0).prints(&["Skipped 2 points: diagnose needs two hosts"]);
}

#[test]
fn the_sample_of_format_1_opens_whole() {
    let (scratch, sample) = (Scratch::new(), format!("{PROJECT}/tests/samples/record-1.json"));
    let record = rankbench::report::load::record(sample.as_ref()).unwrap();
    let saved: serde_json::Value =
        serde_json::from_str(&std::fs::read_to_string(&sample).unwrap()).unwrap();
    // Loading adds the descriptions, and a collective's algorithm bandwidth as a figure.
    let mut loaded = serde_json::to_value(&record).unwrap();
    assert_eq!(loaded.as_object_mut().unwrap().remove("is_described"), Some(true.into()));
    for outcome in loaded["results"].as_array_mut().unwrap() {
        outcome.as_object_mut().unwrap().remove("description");
    }
    let derived = loaded["results"][4]["figures"].as_object_mut().unwrap();
    let derived = derived.remove("algorithm_bytes_per_second");
    assert_eq!(derived.as_ref(), Some(&saved["results"][4]["bytes_per_second"]));
    assert_eq!(loaded, saved);
    scratch.run(&format!("rankbench show '{sample}' --markdown")).exited(0).prints(&[
        "## ping-pong on mpi",
        "| size |",
        "Suspect: node3 sends",
    ]);
    scratch
        .run(&format!("rankbench show '{sample}' --osu"))
        .exited(0)
        .prints(&["# OSU MPI Latency Test"]);
    scratch
        .run(&format!(
            "rankbench compare '{sample}' '{sample}' && rankbench report '{sample}' -o r.html"
        ))
        .exited(0);
}

#[test]
fn a_regression_gives_3_and_a_bad_record_2() {
    let scratch = Scratch::new();
    let mut record =
        rankbench::report::load::record(format!("{PROJECT}/tests/samples/record-1.json").as_ref())
            .unwrap();
    scratch.write("old.json", &serde_json::to_string(&record).unwrap());
    record.ranks[0].host = "=cmd()".into();
    for outcome in &mut record.results {
        outcome
            .round_medians
            .iter_mut()
            .chain(outcome.time.as_mut().map(|time| &mut time.median))
            .for_each(|time| *time *= 20.0);
        outcome.slowest_rank = Some(0);
    }
    scratch.write("new.json", &serde_json::to_string(&record).unwrap());
    scratch.run("rankbench compare old.json new.json").exited(3).prints(&["slower"]);
    scratch.run("rankbench show new.json --csv").exited(0).prints(&[",'=cmd(),"]);
    scratch.run("rankbench report old.json -o old.json").failed_with(2, &["would be lost"]);
    scratch
        .run("head -c 300 old.json >cut.json; rankbench show cut.json")
        .failed_with(2, &["cut.json"]);
}

#[test]
fn completions_and_the_manual_page_know_the_patterns() {
    let scratch = Scratch::new();
    scratch
        .run("rankbench completions bash | tee script && bash -n script")
        .exited(0)
        .prints(&["scatter-gather", "--receiver-mode"]);
    scratch
        .run("rankbench man && rankbench man pages && cat pages/rankbench-probe.1")
        .exited(0)
        .prints(&[".TH rankbench 1", "mprobe"]);
}

#[test]
fn every_pattern_runs_on_128_ranks() {
    let registry = rankbench::patterns::built_in();
    let patterns = registry.patterns().filter(|about| about.needs != Capability::Registration);
    // These need two hosts; all-pairs runs the same survey.
    let patterns = patterns.filter(|about| !["diagnose", "soak"].contains(&about.name));
    let step = |name| {
        let options = match name {
            "barrier" | "cas" | "fetch-add" => "",
            "all-pairs" => "sizes = '4K'\nrounds = 8",
            "bisection" => "sizes = '4K'\npairings = 3",
            "scatter-gather" => "sizes = 128\nchunks = 4\nregion = '8M'",
            _ => "sizes = '4K'",
        };
        format!("[[step]]\npattern = '{name}'\nmessages = 8\nreps = 2\n{options}\n")
    };
    let (scratch, names) = (Scratch::new(), patterns.map(|about| about.name).collect_vec());
    scratch.write("plan.toml", &names.iter().copied().map(step).collect::<String>());
    let ran = scratch.launch(128, "suite plan.toml --thread-level multiple --json r.json");
    // On so crowded a machine, a link can really stay slower than another.
    assert!([0, 3].contains(&ran.status), "{}", ran.stderr);
    let record = scratch.record("r.json");
    assert!(record.results.iter().map(|it| &it.pattern).dedup().eq(&names));
    assert!(record.results.iter().all(|it| it.verified && it.per_rank.len() == 128));
}
