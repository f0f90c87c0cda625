use rankbench_report::record::{Figure, Osu, OsuLayout, Outcome, Suspect};
use rankbench_report::{html, junit, limits, osu};

use crate::fixture::{MARKUP, point, record, skipped, with_figure, with_param};
use crate::{assert_holds, assert_refused};

#[test]
fn junit_has_a_case_for_each_verdict_and_keeps_names_as_text() {
    let results = vec![point("ping-pong", 8, 1e-6), point("ping-pong", 16, 3e-6)];
    let mut record = record(2, [results, vec![skipped("write", "no device")]].concat());
    record.checks = limits::check(&record, 0, &["latency < 2 us".parse().unwrap()]).unwrap();
    record.suspects.push(Suspect {
        hosts: vec![format!("{MARKUP}\0")],
        reason: "slow".into(),
        ..Suspect::default()
    });
    (record.complete, record.error) = (false, Some("rank 1 hung".into()));

    let xml = junit::render(&record).unwrap();
    let document = roxmltree::Document::parse(&xml).unwrap();
    let all = |tag: &str, attribute: &str| -> Vec<_> {
        let nodes = document.descendants().filter(|node| node.has_tag_name(tag));
        nodes.filter_map(|node| node.attribute(attribute)).collect()
    };
    let counts = ["tests", "failures", "errors"].map(|count| all("testsuite", count)[0]);
    assert_eq!(counts, ["5", "2", "1"]);
    assert_holds(all("error", "message")[0], "rank 1 hung");
    assert_holds(all("failure", "message")[0], "3.000 us");
    assert_eq!(all("skipped", "message"), ["no device"]);
    assert!(all("testcase", "name").contains(&MARKUP));
}

#[test]
fn osu_has_its_titles_and_columns() {
    let like = |title: &str, layout, mut outcome: Outcome| {
        outcome.description.osu = Some(Osu { title: title.into(), layout });
        outcome
    };
    let allreduce = with_figure(point("allreduce", 4, 9e-6), &Figure::RANK_MEAN, 7e-6);
    let both_ways = with_param(point("bandwidth", 1 << 20, 1e-4), "bidirectional", true);
    let results = vec![
        like("MPI Latency", OsuLayout::Latency, point("ping-pong", 8, 1.1e-7)),
        like("MPI Bi-Directional Bandwidth", OsuLayout::Bandwidth, both_ways),
        like("MPI Latency", OsuLayout::Latency, point("ping-pong", 4096, 2e-6)),
        like("MPI Allreduce Latency", OsuLayout::Collective, allreduce),
        like("MPI Barrier Latency", OsuLayout::Barrier, point("barrier", 0, 5e-7)),
        point("write", 8, 1e-6),
    ];
    let expected = "\
# OSU MPI Latency Test v7.4
# Measured by rankbench 0.1.0: ping-pong latency on mpi (threads=1)
# Size            Latency (us)
8                         0.11
4096                      2.00

# OSU MPI Bi-Directional Bandwidth Test v7.4
# Measured by rankbench 0.1.0: bandwidth rate on mpi (bidirectional=true threads=1)
# Size        Bandwidth (MB/s)
1048576               10485.76

# OSU MPI Allreduce Latency Test v7.4
# Measured by rankbench 0.1.0: allreduce latency on mpi (threads=1)
# Size         Avg Latency(us)
4                         7.00

# OSU MPI Barrier Latency Test v7.4
# Measured by rankbench 0.1.0: barrier latency on mpi (threads=1)
# Avg Latency(us)
             0.50

# Measured by rankbench 0.1.0: write rate on mpi (threads=1)
# Size                    MB/s          Messages/s
8                         8.00          1000000.00
";
    assert_eq!(osu::render(&record(2, results)).unwrap(), expected);
}

#[test]
fn osu_prints_no_figure_for_a_skipped_point() {
    let mut record = record(2, vec![skipped("write", "no device\n8 1.0")]);
    assert_refused(osu::render(&record), "no figures");
    record.results.push(point("fan-in", 1, 1e-6));
    let text = osu::render(&record).unwrap();
    assert_holds(&text, "# Skipped size 8: no device");
    assert!(!text.lines().any(|line| line.starts_with('8')), "{text}");
}

#[test]
fn only_a_lasting_jump_in_every_round_is_marked_as_a_step() {
    let steps = |times: [f64; 5], fastest_round: f64| {
        let curve = (0..).zip(times).map(|(power, seconds)| {
            let mut outcome = point("ping-pong", 8 << power, seconds);
            outcome.round_medians.push(seconds.min(fastest_round));
            outcome
        });
        let page = html::render(&[("run".into(), record(2, curve.collect()))]).unwrap();
        page.matches("× the time at").count()
    };
    assert_eq!(steps([1.0, 1.0, 4.0, 4.0, 5.0], 9.0), 1);
    assert_eq!(steps([1.0, 1.0, 4.0, 4.0, 5.0], 1.0), 0);
    assert_eq!(steps([1.0, 1.0, 4.0, 1.0, 1.0], 9.0), 0);
    assert_eq!(steps([4.0, 4.0, 1.0, 4.0, 4.0], 9.0), 0);
    assert_eq!(steps([1.0, 1.0, 1.0, 1.0, 3.0], 9.0), 0);
    assert_eq!(steps([1.0, 1.0, 1.0, 1.0, 8.0], 9.0), 1);
    assert_eq!(steps([1.0, 2.0, 4.0, 8.0, 16.0], 99.0), 0);
}
