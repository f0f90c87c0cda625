//! How often `diagnose` blames exactly the right part, and how soon.

use itertools::{Itertools, iproduct};
use rankbench::stats::median;

use crate::Bench;
use crate::support::fat_tree::{Score, campaign};
use crate::support::planted::{blamed, run};

const EVEN: &str = "--leaves 4 --cable 100 --uplink 200";
const RAILS: &str = "--leaves 4,3,5,4 --rails 2 --cable 100 --uplink 200";
const ONE_RAIL_FOR_MPI: &str = "export OMPI_MCA_btl_tcp_if_include=eth0";

/// The fabric, what is planted, and what must be blamed, with `@` for the first adapter's name.
const CASES: [(&str, &str, &str, &str); 14] = [
    ("nothing, shaped", EVEN, "", ""),
    ("nothing, unshaped", "--leaves 4", "", ""),
    ("a host at half rate", EVEN, "cable node3 out 50", "host node3@ out"),
    ("a host at 80%", EVEN, "cable node7 in 80", "host node7@ in"),
    ("a host at 90%", EVEN, "cable node9 out 90", "host node9@ out"),
    ("an uplink at a quarter", EVEN, "cable leaf2 out 50", "group node[5-8]@ out"),
    ("an uplink at 120 of 200", EVEN, "cable leaf3 in 120", "group node[9-12]@ in"),
    ("1% loss", EVEN, "fault lose node5 out 1", "host node5@ out"),
    ("a dead pair", EVEN, "fault cut node2 node9", "pair node[2,9]@ both"),
    ("a small MTU", EVEN, "fault mtu node6 1000", "host node6@ both"),
    ("a dead host", EVEN, "fault cut node11", "host node11 both"),
    ("two rails, uneven: nothing", RAILS, "", ""),
    ("two rails, uneven: an adapter at 90%", RAILS, "cable node6.1 in 90", "host node6 eth1 in"),
    (
        "two rails, uneven: an uplink at a quarter",
        RAILS,
        "cable leaf3.1 out 50",
        "group node[8-12] eth1 out",
    ),
];

/// The runs take turns with and without the topology, and on MPI and TCP where both see the fault.
/// A launch is timed until its record is written: Open MPI lingers after exit status 3.
pub fn planted(bench: &Bench) {
    println!(
        "{:<44} {:>8} {:>22} {:>22}",
        "planted on 16 hosts", "right", "s, with a topology", "s, without one"
    );
    for (name, fabric, fault, expected) in CASES.into_iter().filter(|it| bench.wants(it.0)) {
        let ways = iproduct!(["mpi", "tcp"], ["--topology $TOPOLOGY", ""])
            .filter(|it| fabric != RAILS || it.0 == "tcp");
        let (mut right, mut seconds) = (0, [vec![], vec![]]);
        for (number, (transport, topology)) in ways.cycle().take(bench.runs).enumerate() {
            let setup = format!("{ONE_RAIL_FOR_MPI} ORDER={number}\n{fault}\ntouch started");
            let arguments = format!("diagnose --transport {transport} {topology} --seed {number}");
            let (ran, record) =
                run(&bench.scratch, (fabric, 16), &setup, &arguments).expect("test hosts");
            let [start, end] = ["started", "r.json"]
                .map(|it| bench.scratch.path(it).metadata().unwrap().modified().unwrap());
            seconds[usize::from(topology.is_empty())]
                .push(end.duration_since(start).unwrap().as_secs_f64());
            let adapter = if transport == "tcp" { " eth0" } else { "" };
            match blamed(&record).join("; ") == expected.replace('@', adapter) {
                true => right += 1,
                false => eprintln!("{arguments}, order {number}:\n{}", ran.stdout),
            }
        }
        let [with, without] = seconds.map(|all| {
            format!(
                "{:.1}, at most {:.1}",
                median(&all).unwrap_or(0.0),
                all.iter().copied().fold(0.0, f64::max)
            )
        });
        println!("{name:<44} {:>8} {with:>22} {without:>22}", format!("{right} of {}", bench.runs));
    }
}

/// On other seeds than the tests have.
pub fn simulated(bench: &Bench) {
    const FIRST: usize = 180_000;
    println!(
        " hosts  designs  faults found  healthy hosts blamed  false alarms  rounds: sound, faulty (median, most)"
    );
    for (hosts, designs) in [(16, 400), (64, 200), (256, 60), (1024, 20), (4096, 4)] {
        let designs = designs * bench.runs;
        let Score { faults, found, healthy_blamed, false_alarms, rounds, .. } =
            campaign(hosts, FIRST..FIRST + designs);
        let rounds = rounds.map(|all| all.into_iter().sorted().collect_vec());
        let [sound, faulty] =
            rounds.map(|all| format!("{}, {}", all[designs / 2], all[designs - 1]));
        let found = format!("{found}/{faults}");
        println!(
            "{hosts:>6} {designs:>8} {found:>13} {healthy_blamed:>21} {false_alarms:>13}  {sound}; {faulty}"
        );
    }
}
