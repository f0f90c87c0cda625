//! Who talks to whom, and when. Pure functions of the job's shape.

mod fan;
mod pairs;
mod tournament;

pub use fan::{Direction, Fan, HubMode, Spoke};
pub use pairs::Pairing;
pub use tournament::Tournament;

pub use crate::world::{Partner, Share};
