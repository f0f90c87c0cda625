//! rankbench's records, and all that is made of them without MPI: statistics, tables, files,
//! limits and comparisons.

#![forbid(unsafe_code)]

pub mod cli;
pub mod compare;
pub mod csv;
mod figures;
pub mod hostlist;
pub mod html;
pub mod junit;
pub mod limits;
pub mod load;
pub mod osu;
pub mod output;
mod points;
pub mod record;
pub mod series;
mod setup;
pub mod stats;
pub mod table;
pub mod text;
mod verdict;
pub mod words;

pub use rankbench_common::{Error, Result};
use rankbench_common::{failed, options, refused, units};
