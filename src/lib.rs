//! Benchmarks for cluster interconnects.

mod error;
pub mod host;
pub mod record;
pub mod report;
pub mod units;

pub use error::{EXIT_VERDICT, Error, Result};
