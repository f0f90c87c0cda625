//! Drives patterns over transports: checked steps go in, and a record comes out.

mod admission;
mod balance;
mod calibrate;
mod connections;
mod driven;
mod findings;
mod group;
mod journal;
mod load;
mod measurement;
mod outcome;
mod pace;
mod pass;
mod runner;
mod sample;
mod scope;
mod stall;
mod step;
mod sweep;
mod tail;
mod threads;
mod verify;
mod visit;
mod watchdog;
mod workers;

pub(crate) use admission::check_without_hosts;
pub(crate) use group::Group;
pub(crate) use journal::Journal;
pub(crate) use runner::Runner;
pub(crate) use scope::Job;
pub(crate) use stall::{Directory, Phase};
pub(crate) use step::{Sampling, Spec, Step};
pub(crate) use watchdog::Watchdog;
