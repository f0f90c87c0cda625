//! Benchmarks for cluster interconnects: named communication patterns over MPI, RDMA verbs and
//! PSM2, with statistics for each rank and for the job.
//!
//! To add a pattern, implement [`pattern::Pattern`], add it to [`patterns::built_in`] with
//! [`pattern::Registry::with`], and hand that to [`cli::main`]. `examples/ring.rs` does so.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

// Lets `patterns/` name the library as an outside crate does.
extern crate self as rankbench;

pub mod cli;
mod error;
mod harness;
pub mod host;
pub mod kernel;
pub mod memory;
pub mod options;
pub mod pattern;
#[path = "../patterns/mod.rs"]
pub mod patterns;
pub mod record;
pub mod report;
pub mod schedule;
pub mod stats;
pub mod transport;
pub mod units;

pub use clap;
pub use error::{EXIT_VERDICT, Error, Result};

#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}
