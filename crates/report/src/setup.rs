//! The facts about a launch that can change its figures.

use crate::points::hosts;
use crate::record::{Rank, Record};
use crate::units::some_of;

/// One fact, as a list so that a difference far down a long one can be found.
pub struct Fact {
    pub name: &'static str,
    pub read: fn(&Record) -> Vec<String>,
}

pub const FACTS: [Fact; 6] = [
    Fact { name: "MPI library", read: |record| vec![record.run.mpi.clone()] },
    Fact { name: "thread level", read: |record| vec![record.run.thread_level.clone()] },
    Fact { name: "ranks", read: |record| vec![record.ranks.len().to_string()] },
    Fact { name: "hosts", read: hosts },
    Fact { name: "binding", read: |record| record.ranks.iter().map(binding).collect() },
    Fact { name: "rankbench", read: |record| vec![record.run.version.clone()] },
];

fn binding(rank: &Rank) -> String {
    let spans = rank.cpus.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(|span| match span {
        [first, .., last] => format!("{first}-{last}"),
        _ => some_of(span),
    });
    format!("rank {} on CPU {}", rank.rank, spans.collect::<Vec<_>>().join(","))
}
