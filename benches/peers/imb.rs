//! Against the Intel MPI Benchmarks' `IMB-MPI1`, which `$IMB` names, at its default sizes.

use itertools::Itertools;

use crate::Bench;
use crate::agreement::{agreement, row};

/// Its name, ours, and the sizes. It leaves out reductions of under four bytes.
const PING_PONG: [[&str; 3]; 1] = [["PingPong", "ping-pong", "0..4M"]];
const COLLECTIVES: [[&str; 3]; 6] = [
    ["Allreduce", "allreduce", "0,4..4M"],
    ["Bcast", "broadcast", "0..4M"],
    ["Alltoall", "alltoall", "0..4M"],
    ["Allgather", "allgather", "0..4M"],
    ["Reduce", "reduce", "0,4..4M"],
    ["Barrier", "barrier", "0"],
];

pub fn run(bench: &Bench) {
    let (program, mpirun) =
        (std::env::var("IMB").expect("IMB, the path of IMB-MPI1"), bench.mpirun(2, 1));
    for (race, tests) in [("PingPong", &PING_PONG[..]), ("six collectives", &COLLECTIVES)] {
        let step = |[_, pattern, sizes]: &[&str; 3]| {
            format!("[[step]]\npattern = '{pattern}'\nsizes = '{sizes}'\n")
        };
        bench.scratch.write("plan.toml", &tests.iter().map(step).join(""));
        let ours = format!("{mpirun} rankbench suite plan.toml");
        let theirs = format!("{mpirun} '{program}' {}", tests.iter().map(|test| test[0]).join(" "));
        bench.race(&format!("wall time: {race}"), || bench.wall(&ours), || bench.wall(&theirs));
        if !bench.filter.is_empty() {
            continue;
        }
        let launch = |_| {
            (
                bench.scratch.run(&format!("{ours} --json -")).record(),
                bench.scratch.run(&theirs).exited(0).stdout,
            )
        };
        let launches = (0..bench.runs).map(launch).collect_vec();
        for (step, [name, ..]) in tests.iter().enumerate().filter(|(_, test)| test[0] != "Barrier")
        {
            let of_step = launches.iter().map(|(record, tables)| {
                let results = record.results.chunk_by(|a, b| a.step == b.step).nth(step).unwrap();
                (results, tables.split_once(&format!("# Benchmarking {name} ")).unwrap().1)
            });
            // After the size and the repetitions comes the time, or the least and the greatest.
            let column = if tests.len() == 1 { 2 } else { 3 };
            let time = |table: &str, size| Some(row(table, size)?[column] / 1e6);
            agreement(name, &of_step.collect_vec(), |it| Some(it.time?.median), time);
        }
    }
}
