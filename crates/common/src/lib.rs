//! What rankbench's crates share: errors, option values, units and seeds.

#![forbid(unsafe_code)]

mod error;
pub mod options;
pub mod seed;
pub mod units;

pub use error::{EXIT_VERDICT, Error, LinkError, Result, say};
