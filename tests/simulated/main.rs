//! The engine in one process, on a simulated network and clock, against known answers.

mod load;
mod outside;
mod over_time;
#[path = "../support/mod.rs"]
mod support;
mod surveys;
mod sweeps;

use itertools::Itertools;
use outside::Survivor;
use rankbench::Result;
use rankbench::pattern::Registry;
use rankbench::record::{Outcome, Record};
use rankbench::transport::simulation::{self, Model, Passage};

/// Bytes a second, and seconds.
const RATE: f64 = 10e6;
const LATENCY: f64 = 50e-6;

/// A message that gets onto its cable.
#[derive(Clone, Copy)]
struct Message {
    from: usize,
    to: usize,
    len: usize,
    time: f64,
}

impl Message {
    fn at(self, rate: f64, latency: f64) -> Option<Passage> {
        Some(Passage { busy: self.len as f64 / rate, latency })
    }

    fn plain(self) -> Option<Passage> {
        self.at(RATE, LATENCY)
    }
}

/// The cable that each sender uses, and what becomes of a message.
struct Fabric<F>(fn(usize) -> usize, F);

impl<F: FnMut(Message) -> Option<Passage> + Send + 'static> Model for Fabric<F> {
    fn cable(&self, from: usize, _: usize) -> usize {
        self.0(from)
    }

    fn passage(&mut self, from: usize, to: usize, len: usize, time: f64) -> Option<Passage> {
        self.1(Message { from, to, len, time })
    }
}

fn registry() -> Registry {
    rankbench::patterns::built_in().with::<Survivor>().only_on(&simulation::KIND)
}

/// The record, and the seconds that the job took.
fn run_on(
    ranks: usize,
    model: impl Model,
    registry: fn() -> Registry,
    command: &str,
) -> Result<(Record, f64)> {
    let words = ["rankbench"].into_iter().chain(command.split(' ')).collect_vec();
    let run = |control| {
        let record = rankbench::cli::measure_on(&control, &registry(), &words)?;
        Ok((record.unwrap_or_default(), control.now() as f64 / 1e9))
    };
    simulation::run(ranks, model, run).remove(0)
}

/// Each host has a cable of its own.
fn run(
    ranks: usize,
    command: &str,
    passage: impl FnMut(Message) -> Option<Passage> + Send + 'static,
) -> (Record, f64) {
    run_on(ranks, Fabric(|from| from, passage), registry, command).unwrap()
}

fn last(
    ranks: usize,
    command: &str,
    passage: impl FnMut(Message) -> Option<Passage> + Send + 'static,
) -> Outcome {
    run(ranks, command, passage).0.results.pop().unwrap()
}
