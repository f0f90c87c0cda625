//! Every pattern through the real launcher, and what it prints and records.

mod support;

use itertools::Itertools;
use rankbench::record::Outcome;
use support::{Scratch, across_hosts, campaign, example, launch, measure, mpirun};

#[test]
fn the_default_sweep_has_an_interval_on_every_point() {
    let scratch = Scratch::new();
    let ran = scratch.launch(2, "ping-pong --json r.json --csv r.csv").exited(0);
    let ran = ran.prints(&[
        "half a round trip",
        "thread level single",
        "1 pair within one host",
        "4 MiB",
    ]);
    assert!(ran.stdout.lines().all(|line| line.chars().count() <= 100));
    assert_eq!(scratch.run("rankbench show r.json").stdout, ran.stdout);
    assert_eq!(scratch.run("rankbench show r.json --csv").stdout, scratch.text("r.csv"));
    let record = scratch.record("r.json");
    assert!(record.results.iter().map(|it| it.size).eq((0..=22).map(|power| 1 << power)));
    for outcome in &record.results {
        let time = outcome.time.unwrap();
        let [low, high] = time.ci95.unwrap();
        assert!([time.min, low, time.median, high, time.max].is_sorted());
        assert!(
            (outcome.bytes_per_second.unwrap() * time.median / outcome.size as f64 - 1.0).abs()
                < 1e-9
        );
        assert!(
            outcome.verified && outcome.has_flag("same-host") && outcome.round_medians.len() >= 6
        );
    }
    assert!(record.ranks.iter().all(|rank| !rank.cpus.is_empty() && !rank.host.is_empty()));
}

#[test]
fn a_histogram_is_printed_at_any_size_and_again_from_the_record() {
    let scratch = Scratch::new();
    let ran = scratch.launch(2, "read --measure latency --sizes 1M --histogram --json r.json");
    let printed =
        ran.exited(0).prints(&["Histogram of read on mpi, 1 MiB", "100.00", "███"]).stdout;
    assert!(scratch.record("r.json").results[0].tail.is_some());
    assert_eq!(scratch.run("rankbench show r.json --histogram").stdout, printed);
    scratch.launch(2, "read --histogram").failed_with(2, &["--measure latency"]);
}

#[test]
fn small_operations_each_have_a_cache_line() {
    let record = measure(2, "write --sizes 8 --window 128 --messages 200 --reps 1");
    assert_eq!(record.results[0].resolved["region"], 128 * 64);
}

#[test]
fn few_samples_give_no_interval_and_few_operations_no_tail() {
    let record = measure(2, "ping-pong --sizes 8 --messages 10,300 --reps 5");
    assert!(
        record.results.iter().all(|it| it.time.unwrap().ci95.is_none() && it.has_flag("imprecise"))
    );
    assert_eq!(
        record.results.iter().map(|it| (it.messages, it.tail.is_some())).collect_vec(),
        [(100, false), (3000, true)]
    );
}

#[test]
fn the_spare_rank_idles_and_the_header_says_so() {
    launch(5, "ping-pong --sizes 8 --messages 10 --reps 2 --per-rank").exited(0).prints(&[
        "the spare rank 4 idles",
        "ping 2 20",
        "pong 0 20",
        "idle 0",
    ]);
}

#[test]
fn threads_raise_the_level_and_too_many_are_flagged() {
    let threads = std::thread::available_parallelism().unwrap().get().min(256);
    let record = measure(
        2,
        &format!("ping-pong --sizes 8 --threads {} --messages 10 --reps 2", threads.max(2)),
    );
    assert_eq!(record.run.thread_level, "multiple");
    assert!(record.results[0].has_flag("oversubscribed"));
}

#[test]
fn shares_add_up_however_the_senders_divide() {
    for (ranks, receivers, senders) in [
        (2, "--receivers 3", 1),
        (6, "--receivers 2", 5),
        (7, "--receivers 3 --receiver-mode processes", 4),
    ] {
        for pattern in ["fan-in", "fan-out"] {
            let outcome =
                measure(ranks, &format!("{pattern} {receivers} --sizes 8 --messages 600 --reps 3"))
                    .results
                    .remove(0);
            let shares = outcome.per_rank.iter().filter_map(|rank| rank.share).collect_vec();
            assert_eq!(shares.len(), senders);
            assert!((shares.iter().sum::<f64>() - 1.0).abs() < 1e-9);
            assert!((1.0 / senders as f64..=1.0 + 1e-9).contains(&outcome.figures["fairness"]));
        }
    }
}

#[test]
fn every_way_to_probe_accounts_for_every_message() {
    let all = "probe --match any,source,tag,exact --strategy mprobe,locked,bounded --bound 1K --size-dist fixed,zipf \
               --sizes 9000 --receivers 2 --receiver-mode threads,processes --messages 70 --reps 1";
    for (measure_, waiting) in
        ["rate", "latency"].into_iter().cartesian_product(["", "--nonblocking"])
    {
        let record = measure(5, &format!("{all} --measure {measure_} {waiting}"));
        assert_eq!(record.results.len(), 48);
        for outcome in record.results {
            let each_step = match (measure_, outcome.params["receiver_mode"] == "threads") {
                ("rate", true) | ("latency", false) => 4,
                ("rate", false) => 3,
                _ => 8,
            };
            assert_eq!(outcome.messages, 70 * each_step, "{}", outcome.label());
        }
    }
}

#[test]
fn drawn_sizes_follow_the_seed() {
    let mean_size = |seed| {
        let outcome =
            measure(2, &format!("probe --size-dist uniform --sizes 1000 --reps 1 --seed {seed}"))
                .results
                .remove(0);
        (outcome.bytes_per_second.unwrap() / outcome.messages_per_second.unwrap() * 256.0).round()
            / 256.0
    };
    let [first, again, other] = [1, 1, 2].map(mean_size);
    assert!(
        first == again && first != other && (430.0..570.0).contains(&first),
        "{first} {again} {other}"
    );
}

#[test]
fn swaps_all_succeed_unless_they_are_contended() {
    let record = measure(3, "cas --contention none,all --messages 500 --reps 2");
    let [alone, contended] = [0, 1].map(|index| record.results[index].figures["successes"]);
    assert_eq!(alone, 2000.0);
    assert!(contended > 0.0 && contended < 2000.0);
}

#[test]
fn a_file_is_lent_and_only_an_existing_one_stays() {
    let scratch = Scratch::new();
    let arguments = "--sizes 8 --memory file:region --persist none,target --messages 9 --reps 1";
    for pattern in ["write", "cas"] {
        let record = scratch.launch(2, &format!("{pattern} {arguments} --json -")).record();
        assert!(record.results.iter().all(|it| it.verified && it.resolved["mapping"] == "file"));
    }
    assert!(!scratch.path("region").exists());
    scratch.write("region", "precious");
    scratch
        .launch(2, &format!("write {arguments}"))
        .failed_with(2, &["region exists", "--overwrite"]);
    assert_eq!(scratch.text("region"), "precious");
    scratch.launch(2, &format!("write {arguments} --overwrite")).exited(0).prints(&["not durable"]);
    assert!(scratch.path("region").metadata().unwrap().len() >= 4096);
}

#[test]
fn scatter_gather_ends_with_its_answer() {
    let ran =
        launch(3, "scatter-gather --chunks 1,32 --deltas 2 --region 8M --messages 128 --reps 6")
            .exited(0);
    ran.prints(&[
        "derived datatype",
        "build copy post wait",
        "Records of 128 B on mpi: ",
        "Records of 1 KiB on mpi: ",
    ]);
}

#[test]
fn collectives_give_algorithm_and_bus_bandwidth() {
    for (pattern, bytes, bus) in
        [("allreduce", 400.0, 1.5), ("allgather", 1600.0, 0.75), ("broadcast", 400.0, 1.0)]
    {
        let outcome =
            measure(4, &format!("{pattern} --sizes 400 --messages 2 --reps 1")).results.remove(0);
        let (time, algorithm) = (outcome.time.unwrap().median, outcome.bytes_per_second.unwrap());
        assert!((algorithm * time / bytes - 1.0).abs() < 1e-9);
        assert!((outcome.figures["bus_bytes_per_second"] / algorithm - bus).abs() < 1e-9);
        assert!(outcome.figures["rank_mean_seconds"] <= time);
        assert_eq!(outcome.per_rank[outcome.slowest_rank.unwrap()].time.unwrap().median, time);
    }
}

#[test]
fn counters_cover_the_timed_samples_and_missing_ones_say_why() {
    let outcome = measure(2, "ping-pong --sizes 8 --messages 20000 --reps 3 --flush-cache --counters task-clock,page-faults,no-such/event=1/").results.remove(0);
    let counter =
        |name: &str| outcome.counters.iter().find(|it| it.name.starts_with(name)).unwrap();
    assert!(counter("no-such").total.is_none() && counter("no-such").unavailable.is_some());
    let Some(faults) = counter("page-faults").total else {
        return support::cannot_run("perf events are not permitted");
    };
    // Evicting the caches and warming up take CPU time too; two ranks cannot use more than two CPUs.
    let cpus = counter("task-clock").per_second.unwrap()
        / if counter("task-clock").unit.as_deref() == Some("s") { 1.0 } else { 1e9 };
    assert!(cpus > 0.05 && cpus < 2.1 && faults < 200.0, "{:?}", outcome.counters);
}

#[test]
fn options_as_people_type_them_mean_the_same() {
    let points = |arguments| measure(2, arguments).results.iter().map(Outcome::label).collect_vec();
    let typed =
        "Fan_In --SIZES ' 8, 1kb' --Receiver-Mode=THREADS --transport ' MPI' --reps $'1\\r'";
    assert_eq!(points(typed), points("fan-in --sizes 8,1K --reps 1"));
}

#[test]
fn a_hostfile_spreads_ranks_across_hosts() {
    let command = format!(
        "{} rankbench bandwidth --sizes 8,64K --pairing across-hosts --json r.json && {0} rankbench doctor",
        across_hosts(4)
    );
    let scratch = Scratch::new();
    let Some(ran) = scratch.on_hosts(4, &command) else { return };
    ran.exited(0).prints(&[
        "4 ranks on 4 hosts (node1, node2, node3, node4); 2 pairs across hosts",
        "(4 hosts, 4 ranks)",
    ]);
    assert!(
        scratch.record("r.json").results.iter().all(|it| it.verified && !it.has_flag("same-host"))
    );
}

#[test]
fn the_example_adds_its_ring_to_the_built_in_patterns() {
    let (scratch, ring) = (Scratch::new(), example("ring").display().to_string());
    scratch.run(&format!("'{ring}' list")).exited(0).prints(&["ping-pong", "ring"]);
    let record = scratch
        .run(&format!(
            "{} '{ring}' ring --stride 1,2 --sizes 70000 --messages 5 --reps 2 --json -",
            mpirun(4)
        ))
        .record();
    assert_eq!(
        record.results.iter().map(|it| (it.verified, it.messages)).collect_vec(),
        [(true, 40); 2]
    );
}

#[test]
fn an_outside_figure_reaches_every_report_and_takes_a_limit() {
    let (scratch, counter) = (Scratch::new(), example("counter").display().to_string());
    let run = |ranks, limit: &str| {
        let outputs = "--json r.json --csv r.csv --html r.html";
        scratch.run(&format!(
            "{} '{counter}' counter --limit '{limit}' --reps 6 {outputs}",
            mpirun(ranks)
        ))
    };
    // Alone, every attempt succeeds.
    run(2, "attempts < 1.01").exited(0).prints(&["attempts", " 1.000", "1 check passed"]);
    let outcome = scratch.record("r.json").results.remove(0);
    assert_eq!((outcome.figures["attempts_per_increment"], outcome.verified), (1.0, true));
    assert!(scratch.text("r.csv").lines().next().unwrap().contains(",attempts_per_increment"));
    assert!(scratch.text("r.html").contains(">attempts"));
    run(3, "attempts_per_increment <= 1").exited(3).prints(&["FAIL"]);
    run(2, "attempts < 2 us").failed_with(2, &["attempts"]);
}

#[test]
fn figures_from_the_engine_a_driver_and_a_pattern_take_limits() {
    let cases = [
        ("fan-in", "fairness > 1.1"),
        ("allreduce", "rank mean < 1 ns"),
        ("allreduce", "bus > 1 TB/s"),
        ("bisection --pairings 2", "mean pair > 1 TB/s"),
    ];
    for (pattern, limit) in cases {
        launch(3, &format!("{pattern} --sizes 8 --reps 1 --limit '{limit}'"))
            .exited(3)
            .prints(&["1 of 1 check failed"]);
    }
}

#[test]
fn mpi_tcp_and_the_simulated_network_keep_the_contracts() {
    let (scratch, program) = (Scratch::new(), example("conformance").display().to_string());
    let on_mpi = scratch.run(&format!("{} '{program}' mpi", mpirun(2))).exited(0);
    on_mpi.prints(&[
        "Silence holds Order holds",
        "Atomics holds Records holds Sum holds Lacking holds",
    ]);
    let on_tcp = scratch.run(&format!("{} '{program}' tcp", mpirun(2))).exited(0);
    on_tcp.prints(&["Silence holds Order holds Unsized(Bounded) holds Lacking holds"]);
    scratch
        .run(&format!("'{program}' simulated"))
        .exited(0)
        .prints(&["Unsized(Locked) holds Lacking holds"]);
}

#[test]
fn the_first_ranks_run_as_a_job_of_their_own() {
    for pattern in ["allgather", "write", "all-pairs", "fan-in"] {
        let record =
            measure(5, &format!("{pattern} --ranks 2..4+1 --sizes 8 --messages 10 --reps 2"));
        for outcome in &record.results {
            let active = outcome.per_rank.iter().filter(|it| it.role != "idle").map(|it| it.rank);
            assert!(
                active.eq(0..outcome.params["ranks"].as_u64().unwrap() as usize),
                "{outcome:?}"
            );
        }
        assert_eq!(record.results.iter().map(|it| &it.params["ranks"]).dedup().count(), 3);
    }
    launch(2, "barrier --ranks 3").failed_with(2, &["first 3 ranks", "has 2"]);
}

#[test]
fn random_combinations_finish_verified_with_counts_that_add_up() {
    for (ranks, steps) in [(2, 120), (3, 80), (4, 40), (5, 30), (6, 20), (7, 20)] {
        campaign::run("mpi", ranks, steps);
        campaign::run("tcp", ranks, steps / 3);
    }
}

#[test]
fn a_point_whose_time_is_up_at_once_still_gets_a_verified_sample() {
    let registry = rankbench::patterns::built_in();
    let others = ["registration", "diagnose", "all-pairs", "bisection", "soak"];
    for about in registry.patterns().filter(|about| !others.contains(&about.name)) {
        let rest = if about.name == "scatter-gather" { "--chunks 2 --region 1M" } else { "" };
        let record = measure(2, &format!("{} {rest} --max-time 1us", about.name));
        assert!(record.results.iter().all(|outcome| outcome.samples > 0), "{}", about.name);
    }
}
