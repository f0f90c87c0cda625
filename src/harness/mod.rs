//! Drives patterns over transports: a checked job goes in, and a record comes out.

mod balance;
mod bench;
mod calibrate;
mod crew;
mod job;
mod journal;
mod output;
mod place;
mod plan;
mod reduce;
mod sample;
mod session;
mod site;
mod stall;
mod survey;
mod sweep;
mod track;
mod verify;
mod watchdog;

pub(crate) use bench::Bench;
pub(crate) use job::{Sampling, Spec, Step};
pub(crate) use journal::Journal;
pub(crate) use output::{Format, Output};
pub(crate) use plan::check_without_hosts;
pub(crate) use site::Site;
pub(crate) use stall::Phase;
pub(crate) use watchdog::Watchdog;
