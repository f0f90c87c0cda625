//! Benchmarks for cluster interconnects: named communication patterns over MPI, RDMA verbs, PSM2
//! and TCP, with statistics for each rank and for the job.
//!
//! To add a pattern, implement [`pattern::Pattern`], add it to [`patterns::built_in`] with
//! [`pattern::Registry::with`], and hand that to [`cli::main`]. `examples/ring.rs` does so with
//! messages, and `examples/counter.rs` with remote memory and a figure of its own.

#![deny(unsafe_op_in_unsafe_fn, clippy::undocumented_unsafe_blocks)]

// Lets `patterns/` name the library as an outside crate does.
extern crate self as rankbench;

pub mod cli;
pub mod diagnosis;
mod engine;
pub mod host;
pub mod kernel;
pub mod pattern;
#[path = "../patterns/mod.rs"]
pub mod patterns;
#[path = "schedule/mod.rs"]
mod schedules;
mod world;

/// Who talks to whom, and when.
pub mod schedule {
    pub use crate::kernel::Hub;
    pub use crate::schedules::*;
}

pub use clap;
pub use rankbench_common::{
    EXIT_VERDICT, Error, LinkError, Result, failed, options, refused, seed, skipped, units,
};
pub use rankbench_report::{self as report, record, stats};
pub use rankbench_transport::{self as transport, memory};
